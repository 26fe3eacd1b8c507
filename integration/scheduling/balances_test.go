package scheduling

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// Two accounts run the same three jobs, each to its time limit, so that no run is longer than another. One of the second
// account's jobs is preempted and another loses its node, and the leader dies under the third and after the last.
func TestBalancesEqualThoseOfAnUndisturbedRun(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2, CPUs: 4, Config: `
partitions: [{name: low, preempt: requeue}, {name: high, tier: 2}]
fairshare: [{name: default, half_life: 3650d}]
`})
	c.Run("sacctmgr", "-i", "add", "account", "calm,rough", "GrpTRESMins=cpu=1000")
	c.Run("sacctmgr", "-i", "add", "grant", "g", "Account=calm,rough", "Hours=100", "End=now+1days")
	submit := func(account, node, cpus string, more ...string) uint64 {
		return c.Submit(append(more, "-A", account, "-w", node, "-c", cpus, "-t", "60", "--wrap", "exec sleep 3600")...)
	}
	shorten := func(id uint64) {
		t.Helper()
		spec := &rpc.JobSpec{Resources: &rpc.Resources{TimeLimit: durationpb.New(2 * time.Second)}}
		mask := &fieldmaskpb.FieldMask{Paths: []string{"resources.time_limit"}}
		if _, err := c.Client.UpdateJob(t.Context(), &rpc.UpdateJobRequest{Job: &rpc.JobRef{Id: id}, Spec: spec, UpdateMask: mask}); err != nil {
			t.Fatal(err)
		}
	}
	runShort := func(account, node, cpus string) uint64 {
		id := submit(account, node, cpus, "--hold")
		shorten(id)
		c.Run("scontrol", "release", fmt.Sprint(id))
		return id
	}

	preempted, lost := submit("rough", "node1", "3"), submit("rough", "node2", "2")
	c.AwaitState(preempted, "RUNNING")
	c.AwaitState(lost, "RUNNING")
	// The two above have run for long enough to cost something once these have ended.
	first := []uint64{runShort("calm", "node1", "1"), runShort("rough", "node2", "1")}
	harness.Await(t, "a job to start", func() bool { return len(c.Job(first[1]).Attempts) > 0 })
	c.Dev("start", c.Dev("kill", "leader"))
	for _, id := range first {
		c.AwaitState(id, "TIMEOUT")
	}

	c.Submit("-p", "high", "-w", "node1", "-c", "4", "--wrap", harness.Gate("high"))
	c.Dev("crash", "node2")
	harness.Await(t, "the node to fall silent", func() bool { return !c.Node("node2").Responding })
	if _, err := c.Client.UpdateNodes(t.Context(), &rpc.UpdateNodesRequest{Nodes: "node2", Action: rpc.NodeAction_NODE_ACTION_OFF, Reason: "dead"}); err != nil {
		t.Fatal(err)
	}
	c.AwaitGate("high")
	for _, id := range []uint64{preempted, lost} {
		c.AwaitState(id, "PENDING")
		shorten(id)
	}
	c.Open("high")
	c.Dev("start", "node2")
	c.Run("scontrol", "update", "NodeName=node2", "State=RESUME")
	for _, id := range []uint64{runShort("calm", "node1", "3"), runShort("calm", "node2", "2"), preempted, lost} {
		c.AwaitState(id, "TIMEOUT")
	}
	if a, b := c.Job(preempted).Attempts[0].Outcome.Name(), c.Job(lost).Attempts[0].Outcome.Name(); a != "PREEMPTED" || b != "NODE_FAIL" {
		t.Fatalf("the first attempts ended as %s and %s", a, b)
	}
	c.AwaitControllers()
	c.Dev("kill", "leader")

	response, err := c.Client.ListBalances(t.Context(), &rpc.ListBalancesRequest{Limited: true})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, balance := range response.Balances {
		for _, a := range balance.Allowances {
			got = append(got, fmt.Sprint(balance.Account, " ", a.Tres, " ", a.SpentSeconds, a.CommittedSeconds, a.LeftSeconds))
		}
	}
	want := []string{"calm cpu 12 0 59988", "calm billing 12 0 359988", "rough cpu 12 0 59988", "rough billing 12 0 359988"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
