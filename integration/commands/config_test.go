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

	c.Run("scontrol", "update", "PartitionName=new", "DefMemPerCPU=100", "MaxMemPerCPU=1G", "JobDefaults=DefCpuPerGPU=2", "DenyQos=low", "Hidden=YES")
	c.Run("scontrol", "update", "PartitionName=new", "DefMemPerNode=2G", "DefMemPerGPU=50", "AllocNodes=login,login1")
	harness.ExpectText(t, c.Run("scontrol", "-o", "show", "partition", "new"),
		"AllowAccounts=ALL DenyQos=low AllocNodes=login", "Hidden=YES", "JobDefaults=DefCpuPerGPU=2,DefMemPerGPU=50 DefMemPerNode=2048 MaxMemPerCPU=1024 ")
	if hidden, all := c.Run("sinfo", "-ho", "%R"), c.Run("sinfo", "-aho", "%R"); hidden != "" || all != "new" {
		t.Errorf("sinfo lists %q, and with --all %q", hidden, all)
	}
	c.Submit("--hold", "--array=1-5", "--wrap", "true")
	c.Submit("--hold", "--wrap", "true")
	harness.ExpectText(t, c.Run("quorate", "config", "apply", "--dry-run", c.WriteFile("other.yaml", "partitions: [{name: other}]")),
		"It strands 6 waiting jobs.\n6 waiting jobs could never start: there is no partition new\n  2,3")
	mistyped := c.WriteFile("mistyped.yaml", "enforce_associations: true\npartitions: [{name: new, qos: pbacth, allow_accounts: [labb]}]")
	harness.ExpectText(t, c.Try("quorate", "config", "apply", "--dry-run", mistyped).Stderr, "there is no QOS pbacth", "there is no account labb")
	c.Run("scontrol", "update", "PartitionName=new", "AllocNodes=elsewhere")
	c.Try("sbatch", "--wrap", "true").Refused(t, "takes jobs only from elsewhere")

	_, err := c.Client.ApplyConfig(t.Context(), &rpc.ApplyConfigRequest{Revision: new(uint64(0))})
	if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_CONFLICT {
		t.Errorf("applying over an old revision: %v", err)
	}
}
