//go:build root

package scheduling

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// The first half of toil 5452.
func TestRootANodeOnWhichEveryonesJobsDieIsDrained(t *testing.T) {
	t.Parallel()
	wrapper, _ := harness.WithUsers(t)
	c := harness.Start(t, harness.Options{Nodes: 4, CPUs: 2, Wrapper: wrapper})
	var ids []uint64
	for i := range uint32(100) {
		ids = append(ids, c.SubmitAs(harness.Alice+i%3, "--hold", "-o", "/dev/null", "--wrap", `[ "$SLURMD_NODENAME" != node1 ] && sleep 0.2`))
	}
	if _, err := c.Client.ReleaseJobs(t.Context(), &rpc.ReleaseJobsRequest{Filter: &rpc.JobFilter{Names: []string{"wrap"}}}); err != nil {
		t.Fatal(err)
	}
	failed := 0
	for _, id := range ids {
		outcome, err := c.Client.Wait(t.Context(), id)
		if err != nil {
			t.Fatal(err)
		}
		failed += int(outcome.ExitCode)
	}
	harness.ExpectText(t, c.Run("sinfo", "-h", "-R", "-o", "%N %E"), "node1 Jobs die at once")
	if drained := c.Run("sinfo", "-h", "-R", "-o", "%N"); drained != "node1" || failed > 15 {
		t.Errorf("%d jobs died, and %s is drained", failed, drained)
	}
}

func TestRootAssociationsAndPartitionsAdmitOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", `
enforce_associations: true
partitions: [{name: batch}, {name: owners, allow_groups: [qphysics]}, {name: funded, allow_accounts: [physics]}]
submit_rules: [{when: 'partition == "owners"', set: {account: '"resv-" + user'}}]
`))
	_, err := c.Client.ChangeAccounts(t.Context(), &rpc.ChangeAccountsRequest{Changes: &rpc.AccountChanges{Put: &rpc.Accounts{
		Accounts: []*rpc.Account{{Name: "physics"}, {Name: "hep", Parent: "physics"}, {Name: "other"}},
		Qos:      []*rpc.Qos{{Name: "high"}},
		Associations: []*rpc.Association{
			{User: "qalice", Account: "hep", Terms: &rpc.Terms{Qos: []string{"normal", "high"}}},
			{User: "qbob", Account: "other"},
		},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	for option, refusal := range map[string]string{
		"--account=hep": "not in account hep", "--qos=high": "only QOS normal",
		"--partition=owners": "members of qphysics", "--partition=funded": "only for accounts physics",
	} {
		c.TryAs(harness.Bob, "sbatch", option, "--wrap", "true").Refused(t, refusal)
		c.SubmitAs(harness.Alice, option, "--hold", "--wrap", "true")
	}
	c.TryAs(harness.Carol, "sbatch", "--wrap", "true").Refused(t, "has no account")

	id := c.SubmitAs(harness.Alice, "-p", "owners", "--hold", "--wrap", "true")
	if got := c.Run("squeue", "-h", "-j", fmt.Sprint(id), "-o", "%a %q"); got != "resv-qalice normal" {
		t.Errorf("the job is filed under %s", got)
	}
}
