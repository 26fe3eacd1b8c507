package commands

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestApplyingADocument(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "name: lab\npartitions:\n  - name: old\n"})
	const document = "name: lab\npartitions:\n  - name: new\n"
	file := c.WriteFile("new.yaml", document)

	harness.ExpectText(t, c.Run("quorate", "config", "apply", "--dry-run", file), "\n-  - name: old\n+  - name: new")
	harness.ExpectText(t, c.Run("quorate", "config", "get"), "name: old")
	harness.ExpectText(t, c.Run("quorate", "config", "apply", file), "\n-  - name: old\n+  - name: new\n", "Applied as revision")
	harness.ExpectText(t, c.Run("quorate", "config", "apply", file), "No change")
	harness.ExpectText(t, c.Run("quorate", "config", "get", "--json"), `"kill_wait": "30s"`)
	if got := c.Try("quorate", "config", "get").Stdout; got != document {
		t.Errorf("config get printed %q", got)
	}
	c.Submit("--wait", "-p", "new", "--wrap", "true")

	_, err := c.Client.ApplyConfig(t.Context(), &rpc.ApplyConfigRequest{Revision: new(uint64(0))})
	if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_CONFLICT {
		t.Errorf("applying over an old revision: %v", err)
	}
}
