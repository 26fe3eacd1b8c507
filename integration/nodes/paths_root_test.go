//go:build root

package nodes

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// startWithHiddenMount returns a cluster in which some nodes see an empty file system at Work/mount. The others
// have an input file, a shell and a directory there. The scheduler tries node1 first, and then node2.
func startWithHiddenMount(t *testing.T, nodes int, hiddenOn ...string) *harness.Cluster {
	t.Helper()
	c := harness.Start(t, harness.Options{Nodes: nodes, Config: "nodes: [{names: node1, weight: 1}, {names: node2, weight: 2}, {names: 'node[3-4]', weight: 3}]"})
	mount := filepath.Join(c.Work, "mount")
	if err := os.MkdirAll(filepath.Join(mount, "work"), 0o755); err != nil {
		t.Fatal(err)
	}
	c.Shell("touch mount/input; ln -s /bin/sh mount/sh").Succeeded(t)
	for _, node := range hiddenOn {
		restartWithMount(t, c, node, "ro")
	}
	return c
}

// restartWithMount gives a node an empty file system of its own at Work/mount.
func restartWithMount(t *testing.T, c *harness.Cluster, node, options string) {
	t.Helper()
	c.Dev("crash", node)
	before := c.Node(node).GetAgent().GetStartTime().AsTime()
	c.Run("/usr/bin/env", "unshare", "--mount", "sh", "-c", `mount -t tmpfs -o "$3" hidden "$0" && quorate dev --dir "$1" start "$2"`,
		filepath.Join(c.Work, "mount"), c.Dir, node, options)
	harness.Await(t, node+" to return", func() bool {
		now := c.Node(node)
		return now.GetResponding() && now.GetAgent().GetStartTime().AsTime().After(before)
	})
}

func expectNoDrain(t *testing.T, c *harness.Cluster, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		if drain := c.Node(node).Drain; drain != nil {
			t.Errorf("%s is drained: %v", node, drain)
		}
	}
}

func TestRootAMissingMountDrainsItsNodeAndFailsNoTask(t *testing.T) {
	t.Parallel()
	for reason, options := range map[string]string{
		"cannot enter the working directory": "-D mount/work --wrap true",
		"cannot open the input file":         "-i mount/input --wrap true",
		"cannot open the output file":        "-o mount/%N-%a --wrap true",
		"bad interpreter":                    "script",
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			c := startWithHiddenMount(t, 2, "node1")
			c.WriteFile("script", "#!"+c.Work+"/mount/sh\ntrue\n")
			c.Shell("sbatch --wait -a 1-40 " + options).Succeeded(t)
			harness.ExpectText(t, awaitDrain(t, c, "node1"), "launched elsewhere", reason)
			expectNoDrain(t, c, "node2")
		})
	}
}

func TestRootAJobWaitsForABusyNodeThatHasItsMount(t *testing.T) {
	t.Parallel()
	c := startWithHiddenMount(t, 2, "node1")
	c.Submit("-w", "node2", "--exclusive", "--wrap", harness.Gate("busy"))
	c.AwaitGate("busy")
	id := c.Submit("--no-requeue", "-D", "mount/work", "--wrap", "true")
	harness.Await(t, "the failed launch", func() bool {
		job := c.Job(id)
		return job.State.Finished() || harness.RequeueCounts(job) == "launch_failure=1"
	})
	// Jobs that do not need the mount say nothing of it, so the job does not come back to use up its tries.
	for range 3 {
		c.Submit("--wait", "--wrap", "true")
	}
	c.Open("busy")
	if job := c.AwaitState(id, "COMPLETED"); job.Nodes != "node2" || len(job.Attempts) != 2 {
		t.Errorf("the job is %v", job)
	}
}

func TestRootAMountThatIsMissingOnALaterNodeMovesTheJob(t *testing.T) {
	t.Parallel()
	c := startWithHiddenMount(t, 3, "node2")
	job := c.AwaitState(c.Submit("-N2", "-D", "mount/work", "--wrap", "srun true"), "COMPLETED")
	if job.Nodes != "node[1,3]" || len(job.Attempts) != 2 {
		t.Fatalf("the job is %v", job)
	}
	harness.ExpectText(t, job.Attempts[0].Detail, "launch failed on node2", "cannot enter the working directory")
	// A job that cannot do without the node may not need the directory there.
	c.AwaitState(c.Submit("-N3", "-D", "mount/work", "--wrap", "srun -D / true"), "COMPLETED")
}

func TestRootADirectoryThatOneNodeHasDrainsNoOther(t *testing.T) {
	t.Parallel()
	c := startWithHiddenMount(t, 3, "node1", "node2")
	c.Run("sbatch", "--wait", "-a", "1-12", "-D", "mount/work", "--wrap", "true")
	c.Run("sbatch", "--wait", "-a", "1-12", "-D", "mount/work", "--wrap", "true")
	expectNoDrain(t, c, "node1", "node2", "node3")
}

func TestRootADirectoryThatMostNodesHaveLocallyDrainsNoOther(t *testing.T) {
	t.Parallel()
	c := startWithHiddenMount(t, 3)
	for _, node := range []string{"node1", "node2", "node3"} {
		restartWithMount(t, c, node, "rw") // Each has its own, as it has its own /tmp.
	}
	c.Run("srun", "-w", "node[2-3]", "mkdir", "mount/staged")
	for range 3 {
		harness.Await(t, "node1 to take jobs", func() bool { return !c.Node("node1").GetBackoffEndTime().AsTime().After(time.Now()) })
		id := c.Submit("-D", "mount/staged", "--wrap", "true")
		if job := c.AwaitState(id, "COMPLETED"); len(job.Attempts) != 2 {
			t.Errorf("the job is %v", job)
		}
	}
	expectNoDrain(t, c, "node1", "node2", "node3")
}
