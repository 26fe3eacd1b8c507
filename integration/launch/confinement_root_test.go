//go:build root

package launch

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// underEachVersion runs a test with the host's cgroups. A host that uses version 1 and also mounts version 2
// runs it again where only that is in sight, which offers all but the memory and cpuset controllers.
func underEachVersion(t *testing.T, options harness.Options, test func(*testing.T, *harness.Cluster)) {
	wrappers := map[string][]string{"host": nil}
	if _, err := os.Stat("/sys/fs/cgroup/unified"); err == nil {
		const mount = `mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup && exec "$@"`
		wrappers["unified"] = []string{"unshare", "--mount", "--propagation", "private", "sh", "-c", mount, "sh"}
	}
	for name, wrapper := range wrappers {
		options := options
		options.Wrapper = slices.Concat(wrapper, options.Wrapper)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, harness.Start(t, options))
		})
	}
}

// needController skips a test on a host of version 2 where the cgroup that holds the test can give no controller to the
// jobs. In the emulated host of make test-hardware it can, and a skip is a failure.
func needController(t *testing.T, c *harness.Cluster) {
	if unenforced := c.Node("node1").GetAgent().GetUnenforced(); strings.Contains(fmt.Sprint(unenforced), "shares its cgroup") {
		t.Skip(unenforced)
	}
}

func TestRootAJobThatExceedsItsMemoryIsKilled(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	needController(t, c)
	// tail holds the whole of a line.
	const hog = "head -c 100M /dev/zero | tail -n1 > /dev/null"
	modest := c.Submit("--mem=1G", "--wrap", hog)
	c.AwaitState(modest, "COMPLETED")
	var peakMB float64
	_, err := fmt.Sscanf(c.Run("sacct", "-nP", "--units=M", "-o", "MaxRSS", "-j", fmt.Sprint(modest, ".batch")), "%fM", &peakMB)
	if peakMB < 100 || peakMB > 200 {
		t.Errorf("a job that held 100 MiB peaked at %v: %v", peakMB, err)
	}
	c.AwaitState(c.Submit("--mem=50M", "-o", "out", "--wrap", hog), "OUT_OF_MEMORY")
	harness.ExpectText(t, c.ReadFile("out"), "Exceeded job memory limit")
	c.Try("srun", "--mem=50M", "sh", "-c", hog).Refused(t, "Out Of Memory")
	// The task that is cancelled for it does not hide the cause.
	c.AwaitState(c.Submit("-n2", "--mem=50M", "--wrap", "srun -K sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 600; "+hog+"'"), "OUT_OF_MEMORY")
	// A step's own limit ends the step, and the script may go on.
	c.AwaitState(c.Submit("--mem=1G", "--wrap", "! srun --mem=50M sh -c '"+hog+"'"), "COMPLETED")
}

func TestRootJobsGetCPUsOfTheirOwn(t *testing.T) {
	t.Parallel()
	if runtime.NumCPU() < 2 {
		t.Skip("this takes two CPUs")
	}
	c := harness.Start(t, harness.Options{CPUs: 2})
	needController(t, c)
	const allowed = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status"
	c.Submit("--wrap", allowed+" > first; "+harness.Gate("first"))
	c.AwaitGate("first")
	first, second := c.ReadFile("first"), c.Run("srun", "sh", "-c", allowed)
	if first == second || strings.ContainsAny(first+second, ",-") {
		t.Errorf("the jobs may use the CPUs %s and %s", first, second)
	}
}

func TestRootAJobCannotOpenTheGPUsOfOthers(t *testing.T) {
	t.Parallel()
	options := harness.Options{Config: twoGPUs}
	underEachVersion(t, options, func(t *testing.T, c *harness.Cluster) {
		const look = `for gpu in zero full; do true < /dev/$gpu && echo $gpu; done; echo "$SLURM_JOB_GPUS:$CUDA_VISIBLE_DEVICES"`
		for gpus, want := range map[string]string{"none": ":", "gpu:a:1": "zero\n0:0", "gpu:b:1": "full\n1:0", "gpu:2": "zero\nfull\n0,1:0,1"} {
			if got := c.Run("srun", "--gres="+gpus, "sh", "-c", look); got != want {
				t.Errorf("--gres=%s: got %q, want %q", gpus, got, want)
			}
		}
	})
}

// Without a cgroup, such a process could be the older job's, and would live as long as that.
func TestRootADaemonWithNoEnvironmentIsCountedAndKilled(t *testing.T) {
	t.Parallel()
	underEachVersion(t, harness.Options{}, func(t *testing.T, c *harness.Cluster) {
		c.Submit("--wrap", harness.Gate("older"))
		c.AwaitGate("older")
		// This spins until its user and system time add up to a second. "ulimit -t 1" would not do: the kernel enforces
		// that limit by sampling, and on a busy host it ends a process that has run for much less.
		const spin = `until read -r stat < /proc/self/stat; set -- $stat; [ $((${14} + ${15})) -ge 100 ]; do :; done`
		id := c.Submit("--wait", c.WriteFile("job", `#!/bin/sh
(env -i setsid /bin/sh -c '(`+spin+`); echo $$ > daemon; exec /bin/sleep 600' &)
until [ -s daemon ]; do sleep 0.05; done
`))
		if daemon := c.ReadFile("daemon"); harness.Running(daemon) {
			t.Errorf("process %s outlived its job", daemon)
		}
		var minutes, seconds float64
		_, err := fmt.Sscanf(c.Run("sacct", "-nPX", "-o", "TotalCPU", "-j", fmt.Sprint(id)), "%f:%f", &minutes, &seconds)
		if seconds < 1 {
			t.Errorf("a second of CPU time was counted as %v: %v", seconds, err)
		}
	})
}

func TestRootOnlyItsOwnerStartsAStepInAJob(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	id := fmt.Sprint(c.SubmitAs(harness.Alice, "--wrap", harness.Gate("job")))
	c.AwaitGate("job")
	c.TryAs(harness.Bob, "srun", "--jobid", id, "true").Refused(t, "denied")
	c.TryAs(harness.Bob, "scancel", id+".0").Refused(t, "denied")
	c.TryAs(harness.Bob, "sstat", id).Refused(t, "denied")
	if got := c.TryAs(harness.Alice, "srun", "--jobid", id, "id", "-Gn").Succeeded(t); got != "qalice qphysics" {
		t.Errorf("alice's step has the groups %q", got)
	}
}

func TestRootABrokenProfileFailsTheJobAndNotTheNode(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	job := c.AwaitState(c.SubmitAs(harness.Bob, "--export=NONE", "--wrap", "true"), "FAILED")
	if len(job.Attempts) != 1 || harness.RequeueCounts(job) != "" {
		t.Errorf("the job was tried again: %v", job)
	}
	harness.ExpectText(t, job.Attempts[0].Detail, "the login shell of qbob exited with status 3")
}
