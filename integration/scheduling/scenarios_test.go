package scheduling

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// TestScheduling runs the cases of server/sched/testdata/[abc]_*.txt, one after another on one cluster.
func TestScheduling(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 8, CPUs: 2})
	gate := ""
	scenario := func(name, document string, play func()) {
		t.Log(name)
		gate = name
		c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "min_job_age: 0\n"+document))
		play()
		c.Run("scancel", "--me")
		c.AwaitEmptyQueue()
	}
	submit := func(options ...string) uint64 {
		return c.Submit(append(options, "-o", "/dev/null", "--wrap", harness.Gate(gate))...)
	}
	runsOn := func(id uint64, nodes string) {
		t.Helper()
		if job := c.AwaitState(id, "RUNNING"); job.Nodes != nodes {
			t.Fatalf("job %d runs on %s, not on %s", id, job.Nodes, nodes)
		}
	}
	waits := func(id uint64) *rpc.Job {
		t.Helper()
		job := c.Job(id)
		if job.State != rpc.JobState_JOB_STATE_PENDING || job.Reason == rpc.JobReason_JOB_REASON_UNSPECIFIED {
			t.Fatalf("job %d does not wait: %v", id, job)
		}
		return job
	}
	why := func(args ...string) string { return c.Run("quorate", append([]string{"why"}, args...)...) }

	const kinds = `
nodes: [{names: "node[1-2]", features: whole}, {names: "node[3-4]", features: serial}]
partitions: [{name: all}, {name: whole, nodes: "node[1-2]", exclusive: true}, {name: serial, nodes: "node[3-4]"}]`
	for _, by := range []string{"--partition", "--constraint"} {
		scenario("whole-node-jobs"+by, kinds, func() {
			runsOn(submit(by+"=whole", "--exclusive"), "node1")
			runsOn(submit(by+"=whole", "--exclusive"), "node2")
			blocked := submit(by+"=whole", "--exclusive")
			submit(by+"=whole", "--exclusive", "--array=1-100000")
			for _, node := range []string{"node3", "node3", "node4"} {
				runsOn(submit(by+"=serial"), node)
			}
			waits(blocked)
		})
	}

	scenario("exclusions-on-four", `partitions: [{name: all, nodes: "node[1-4]"}]`, func() {
		runsOn(submit("-N2", "--exclusive", "--exclude=node[3-4]"), "node[1-2]")
		blocked := submit("-N2", "--exclusive", "--exclude=node[3-4]")
		runsOn(submit("-N2", "--exclusive", "--exclude=node[1-2]", "--nice=5000"), "node[3-4]")
		waits(blocked)
	})

	scenario("exclusions-on-three", `partitions: [{name: all, nodes: "node[1-3]"}]`, func() {
		first := submit("-N2", "--exclusive", "--exclude=node3", "-t60")
		runsOn(first, "node[1-2]")
		second := submit("-N2", "--exclusive", "--exclude=node1", "-t60")
		promised := waits(second).StartTime.AsTime()
		harness.ExpectText(t, why("--node", "node3"), fmt.Sprint("reserved for job ", second), "needs 2 nodes at once", "A one-node job with a time limit of up to 5")
		tooLong, short := submit("--exclusive", "-t61"), submit("--exclusive", "-t45")
		runsOn(short, "node3")
		waits(tooLong)
		if !waits(second).StartTime.AsTime().Equal(promised) {
			t.Errorf("job %d was to start at %v, and now at %v", second, promised, waits(second).StartTime.AsTime())
		}
		c.Run("scancel", fmt.Sprint(first), fmt.Sprint(short))
		runsOn(second, "node[2-3]")
	})

	const fabrics = `
topology:
  span_fabrics: %t
  switches:
    - {name: core1, switches: "s[1-2]"}
    - {name: core2, switches: "%s[3-4]"}
    - {name: s1, nodes: "node[1-2]"}
    - {name: s2, nodes: "node[3-4]"}
    - {name: s3, nodes: "node[5-6]"}
    - {name: s4, nodes: "node[7-8]"}`
	scenario("fabrics", fmt.Sprintf(fabrics, false, "s"), func() {
		c.Try("quorate", "config", "apply", c.WriteFile("typo.yaml", fmt.Sprintf(fabrics, false, "sw"))).Refused(t, "line 6", "did you mean s3?")
		c.Try("sbatch", "-N5", "--wrap", "true").Refused(t, "in the largest, core1, only 4 nodes fit")
		runsOn(submit("-w", "node1", "--exclusive", "-t60"), "node1")
		runsOn(submit("-w", "node7", "--exclusive", "-t60"), "node7")
		insistent, wide := submit("-N4", "--exclusive", "--switches=2", "--nice=1"), submit("-N4", "--exclusive", "-t10")
		waits(wide)
		harness.ExpectText(t, why(fmt.Sprint(wide)), "must lie within one fabric", "With 3 nodes it would start now")

		c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "min_job_age: 0"+fmt.Sprintf(fabrics, true, "s")))
		c.AwaitState(wide, "RUNNING")
		harness.ExpectText(t, why(fmt.Sprint(wide)), "It spans 2 fabrics")
		c.Run("scancel", fmt.Sprint(wide))
		c.AwaitState(submit("--nice=2", "-t1"), "RUNNING") // so a pass has seen the nodes free
		waits(insistent)
	})
}
