package commands

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestBadSubmissionsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 2, MemoryMB: 1000, Config: "partitions: [{name: batch, max_time: 1h}]"})
	for options, said := range map[string]string{
		"--frobnicate":      "frobnicate",
		"--time=soon":       "time",
		"--array=5-1":       "array",
		"--partition=nope":  "nope",
		"--nodelist=node9":  "node9",
		"--constraint=fpga": "fpga",
		"--nodes=3":         "3 nodes",
		"--cpus-per-task=3": "CPUs",
		"--mem=2G":          "2G",
		"--gres=gpu:1":      "GPU",
		"--time=2:00:00":    "1h",
	} {
		c.Try("sbatch", options, "--wrap", "true").Refused(t, said)
	}
	c.Try("sbatch", c.WriteFile("plain", "echo hello\n")).Refused(t, "#!")
	c.Try("sbatch", c.WriteFile("typo", "#!/bin/sh\n#SBATCH -J fine\n#SBATCH --tyme=5\n")).Refused(t, "tyme", "line 3")
	if jobs := c.Jobs(); len(jobs) != 0 {
		t.Errorf("refused submissions left %v", jobs)
	}
}

func TestABadDocumentIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "name: good"})
	const document = "name: bad\npartitions:\n  - {name: a, maxtime: 1h}\n"
	c.Try("quorate", "config", "apply", c.WriteFile("bad.yaml", document)).Refused(t, "bad.yaml: line 3", "max_time")
	c.Try("quorate", "config", "apply", c.WriteFile("empty.yaml", "\n")).Refused(t, "empty.yaml is empty")

	// The controller checks too, since not every client is quorate.
	_, err := c.Client.ApplyConfig(t.Context(), &rpc.ApplyConfigRequest{Document: document})
	if failure := rpc.FailureOf(err); failure.GetProblem() != rpc.Problem_PROBLEM_INVALID_CONFIG || !strings.Contains(failure.Message, "line 3") {
		t.Errorf("ApplyConfig: %v", err)
	}
	if got := c.Run("quorate", "config", "get"); got != "name: good" {
		t.Errorf("the document is now %q", got)
	}
}

func TestAnOutputFileThatCannotBeOpenedFailsTheJobAndNotTheNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	for range 3 {
		id := c.Submit("-o", "/missing/out", "--wrap", "echo ran > ran")
		c.AwaitOneRun(id, "FAILED")
		harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(id)), "missing/out", "no such file")
	}
	if node := c.Node("node1"); node.Drain != nil || node.Down != nil || node.BackoffEndTime != nil || c.ReadFile("ran") != "" {
		t.Errorf("the script wrote %q, and the node is %v", c.ReadFile("ran"), node)
	}
	c.Submit("--wait", "--wrap", "true")
}
