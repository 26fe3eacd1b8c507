//go:build hardware

package hardware

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/integration/harness"
)

func TestTheKernelReportsAJobsLimits(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{CPUs: 16})
	if unenforced := c.Node("node1").GetAgent().GetUnenforced(); len(unenforced) > 0 {
		t.Fatal(unenforced)
	}
	show := c.WriteFile("show", `#!/bin/sh
cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
echo $(basename $PWD) $(cat memory.max ../memory.max ../memory.swap.max ../cpuset.cpus.effective)
`)
	c.Submit("--wait", "-c4", "--mem=200M", "-o", "out", "--wrap", show+"; srun --mem=100M "+show)
	want := fmt.Sprintf("script max %[1]d 0 0-3\nstep0 %[2]d %[1]d 0 0-3", 200<<20, 100<<20)
	if got := c.ReadFile("out"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := c.Run("srun", "-c4", "sh", "-c", "taskset -c 0-15 nproc"); got != "4" {
		t.Errorf("a task that asks the kernel for every CPU gets %s", got)
	}
	harness.ExpectText(t, c.Run("srun", "grep", "Seccomp:", "/proc/self/status"), "\t2") // the filter of oldkernel
	if log, _ := os.ReadFile(filepath.Join(c.Dir, "node1.log")); !strings.Contains(string(log), "without pidfd") {
		t.Errorf("the agent does not say what the filter denies it:\n%s", log)
	}
}

// This is how systemd starts an agent.
func TestAnAgentThatIsAloneInItsCgroupMakesRoomForJobs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{CPUs: 16})
	arguments, err := os.ReadFile("/proc/" + c.PID("node1") + "/cmdline")
	if err != nil {
		t.Fatal(err)
	}
	c.Dev("crash", "node1")
	const enter = `mkdir /sys/fs/cgroup/agent.scope && echo $$ > /sys/fs/cgroup/agent.scope/cgroup.procs && exec "$@"`
	alone := c.Command("/bin/sh", append([]string{"-c", enter, "sh"}, strings.Split(strings.TrimSuffix(string(arguments), "\x00"), "\x00")...)...)
	if err := alone.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(alone.Process.Kill(), alone.Wait()) })
	c.Submit("--wait", "--mem=100M", "-o", "out", "--wrap", "cat /proc/$PPID/cgroup; cat /sys/fs/cgroup/agent.scope/quorate-*-*/memory.max")
	if got, want := c.ReadFile("out"), fmt.Sprint("0::/agent.scope/quorate-daemon\n", 100<<20); got != want {
		t.Errorf("the keeper's group and the job's limit are %q, not %q", got, want)
	}
}

// This takes CAP_SYS_RESOURCE, which root lacks on many machines.
func TestDaemonsAreProtectedFromTheOOMKillerAndJobsAreNot(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	const show = "cat /proc/self/oom_score_adj"
	c.Submit("-o", "out", "--wrap", show+"; srun "+show+"; "+harness.Gate("job"))
	c.AwaitGate("job")
	if got := c.ReadFile("out"); got != "0\n0" {
		t.Errorf("the script and its task have the scores %q", got)
	}
	keepers, err := agent.KeeperPIDs(filepath.Join(c.Dir, "node1"))
	if err != nil || len(keepers) != 1 {
		t.Fatal(keepers, err)
	}
	for _, pid := range []string{c.PID("ctl1"), c.PID("node1"), fmt.Sprint(keepers[0])} {
		harness.Await(t, "process "+pid+" to be protected", func() bool {
			score, _ := os.ReadFile("/proc/" + pid + "/oom_score_adj")
			return strings.TrimSpace(string(score)) == "-999"
		})
	}
}
