package admission

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/sched"
)

func TestRulesSeeTheSizeThatAJobWouldGet(t *testing.T) {
	for _, test := range []struct {
		when, resources string
		rejected        bool
	}{
		{`gpus > 2`, `required_nodes: "node[1-2]" gpus_per_node: 2`, true},
		{`gpus > 2`, `tasks: 16 gpus_per_node: 2`, true},
		{`gpus > 2`, `min_nodes: 2 exclusive: true`, true},
		{`gpus > 2`, `tasks: 8 gpus_per_node: 2`, false},
		{`cpus > 4`, `exclusive: true`, true},
		{`tasks > 1`, `required_nodes: "node[1-2]"`, true},
		{`memory_mb > 8192`, `memory_per_node_mb: 0`, true},
		{`memory_mb > 8192`, `tasks: 5`, true},
		{`memory_mb > 8192`, `tasks: 4`, false},
		{`default_memory`, ``, true},
		{`default_memory`, `memory_per_cpu_mb: 1`, false},
		{`time_limit > duration("1h")`, `time_limit {}`, true},
		{`now().UTC().Hour() == 12`, ``, true},
		// These are what quorate import makes of MaxNodes and MinNodes.
		{`nodes > 2`, `tasks: 17`, true},
		{`nodes > 2`, `required_nodes: "node[1-3]"`, true},
		{`nodes > 2`, `gpus: 9`, true},
		{`nodes > 2`, `tasks: 16`, false},
		{`nodes < 2`, `tasks: 9`, false},
		{`nodes < 2`, `required_nodes: "node[1-2]"`, false},
		{`nodes < 2`, `tasks: 8`, true},
		{`nodes < 2`, `min_nodes: 1 max_nodes: 4`, false},
		{`nodes < 2`, `min_nodes: 1 max_nodes: 4 tasks: 1`, true},
		{`nodes < 3`, `min_nodes: 1 max_nodes: 2`, true},
		{`nodes < 5`, `min_nodes: 1 max_nodes: 8`, true},
	} {
		c := newCluster(t, fmt.Sprintf(`submit_rules: [{when: '%s', reject: not here}]`, test.when))
		failure := c.refusal("resources {" + test.resources + "}")
		if (failure != nil) != test.rejected || failure != nil && failure.Message != "not here" {
			t.Errorf("with the rule %s, {%s} gets {%v}", test.when, test.resources, failure)
		}
	}
}

func TestARejectedSizeNeverRuns(t *testing.T) {
	c := newCluster(t, `submit_rules: [{when: 'gpus > 2', reject: at most 2 GPUs}]`)
	for i := range 4 {
		c.submit(fmt.Sprintf(`resources {tasks: 4 required_nodes: "node%d"}`, i+1))
	}
	c.plan()
	id := c.submit(`resources {tasks: 8 gpus_per_node: 2}`)
	c.plan()
	c.expectJob(id, "PENDING batch") // it fits on two nodes, where it would get 4 GPUs
	c.end(1)
	c.plan()
	if size := sched.SizeOf(c.state.Job(id).LastAttempt().GetAllocations()); size.Nodes != 1 || size.Gpus != 2 {
		t.Errorf("the job has {%v}", size)
	}
}

// ownersDocument has the manual's rule. The owners have one node, and batch has the others.
const ownersDocument = `
enforce_associations: true
partitions: [{name: batch, nodes: "node[2-4]"}, {name: owners, nodes: node1, tier: 2}]
submit_rules: [{when: 'partition == "owners"', set: {account: '"resv-" + group'}}]
`

func withOwners(t *testing.T, version uint32, limits string) *cluster {
	c := newClusterAt(t, version, ownersDocument)
	c.changeAccounts(`put {accounts {name: "lab" parent: "root"} associations {user: "alice" account: "lab" terms {` + limits + `}}}`)
	return c
}

const wholeNodeInEither = `partitions: ["batch", "owners"] resources {tasks: 8}`

func TestARuleForOnePartitionHoldsOnlyThere(t *testing.T) {
	c := withOwners(t, fsm.Version, `per_user {running_jobs: 1}`)
	first, second, third := c.submit(wholeNodeInEither), c.submit(wholeNodeInEither), c.submit(wholeNodeInEither)
	c.plan()
	c.expectJob(first, "RUNNING owners resv-staff")
	c.expectJob(second, "RUNNING batch lab")
	c.expectJob(third, "PENDING batch,owners lab") // two nodes of batch are idle, but alice is at her limit there
	c.end(first)
	c.plan()
	c.expectJob(third, "RUNNING owners resv-staff")
}

func TestAWaitingJobCountsInEveryAccountThatItMayRunIn(t *testing.T) {
	c := withOwners(t, fsm.Version, `per_user {submitted_jobs: 1}`)
	c.submit(wholeNodeInEither)
	c.expect(c.refusal(`partitions: ["owners", "batch"]`), "in account lab is 1, with 1 in use")
	c.plan() // it starts in owners, and so leaves the account
	c.expect(c.refusal(`partitions: "batch"`), "")
}

func TestARunningJobNeedsNoRoomInItsOtherPartitionsAccount(t *testing.T) {
	c := withOwners(t, fsm.Version, `per_user {submitted_jobs: 1}`)
	id := c.submit(wholeNodeInEither)
	c.plan()
	c.expectJob(id, "RUNNING owners resv-staff")
	c.submit(`partitions: "batch"`) // alice is now at her limit in lab
	c.expect(c.update(id, true, `resources {time_limit {seconds: 7200}}`, fsm.FieldTimeLimit), "")
}

func TestAnAccountCountsAJobOnceHoweverManyBelowItTheJobMayRunIn(t *testing.T) {
	c := withOwners(t, fsm.Version, ``)
	c.submit(wholeNodeInEither)
	c.changeAccounts(`put {
		accounts {name: "physics" parent: "root" terms {group {submitted_jobs: 2}}}
		accounts {name: "lab" parent: "physics"} accounts {name: "resv-staff" parent: "physics"}}`)
	c.submit(wholeNodeInEither)
	c.expect(c.refusal(wholeNodeInEither), "for account physics is 2, with 2 in use")
}

func TestARuleGrantsItsAccountOnlyInItsPartition(t *testing.T) {
	c := newCluster(t, ownersDocument) // alice has no account
	c.expectJob(c.submit(wholeNodeInEither), "PENDING owners resv-staff")
}

func TestAtVersion1AJobKeepsThePartitionsOfOneAccount(t *testing.T) {
	c := withOwners(t, 1, ``)
	c.expectJob(c.submit(`partitions: ["batch", "owners"]`), "PENDING batch lab")
	c.expectJob(c.submit(`partitions: ["owners", "batch"]`), "PENDING owners resv-staff")
}

func TestARejectionTakesOnlyItsPartition(t *testing.T) {
	c := newCluster(t, `
partitions: [{name: batch}, {name: small}]
submit_rules: [{when: 'partition == "small" && nodes > 1', reject: one node a job}]
`)
	c.expectJob(c.submit(`partitions: ["small", "batch"] resources {tasks: 9}`), "PENDING batch")
	c.expect(c.refusal(`partitions: "small" resources {tasks: 9}`), "one node a job")
}

func TestATimeLimitForOnePartitionHoldsOnlyThere(t *testing.T) {
	c := newCluster(t, `
partitions: [{name: debug, nodes: node1, tier: 2}, {name: batch, nodes: node2}]
submit_rules: [{when: 'partition == "debug"', set: {time_limit: 'duration("10m")'}}]
`)
	for _, want := range []string{"debug 10m0s", "batch 1h0m0s"} {
		id := c.submit(`partitions: ["debug", "batch"] resources {tasks: 8 time_limit {seconds: 3600}}`)
		c.plan()
		attempt := c.state.Job(id).LastAttempt()
		if got := fmt.Sprint(attempt.GetPartition(), " ", attempt.GetTimeLimit().AsDuration()); got != want {
			t.Errorf("job %d runs in %s, want %s", id, got, want)
		}
	}
}

func TestLaterRulesSeeAJobWhereAnEarlierOneSentIt(t *testing.T) {
	c := newCluster(t, `
partitions: [{name: batch}, {name: gpu}]
submit_rules:
  - {when: 'gpus > 0', set: {partition: '"gpu"'}}
  - {when: 'partition == "gpu"', set: {account: '"gpu-hours"'}}
  - {when: 'name == "lost"', set: {partition: '"nowhere"'}}
`)
	c.expectJob(c.submit(`resources {gpus: 1}`), "PENDING gpu gpu-hours")
	c.expectJob(c.submit(``), "PENDING batch")
	c.expect(c.refusal(`name: "lost"`), "no partition nowhere")
}

func TestUsesGroupNames(t *testing.T) {
	for document, want := range map[string]bool{
		`submit_rules: [{when: 'user == "group"', reject: nope}]`: false,
		`submit_rules: [{when: '"ml" in groups', reject: nope}]`:  true,
		`submit_rules: [{set: {account: group}}]`:                 true,
		`partitions: [{name: batch, allow_groups: [ml]}]`:         true,
		`fairshare: [{name: default, entity: group/user}]`:        true,
		``: false,
	} {
		if got := UsesGroupNames(newCluster(t, document).state.Layout()); got != want {
			t.Errorf("%q gives %v", document, got)
		}
	}
}
