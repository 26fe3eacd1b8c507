//go:build root

package proc

import (
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/agent/cgroup"
)

func TestRootABindingOutlastsEnteringACpuset(t *testing.T) {
	base, missing := cgroup.Probe()
	cpus := ownCPUs(t)
	if missing[cgroup.CPUs] != nil || len(cpus) < 2 {
		t.Skip("this takes cpusets and two CPUs:", missing)
	}
	job, err := cgroup.New(base, "quorate-test-"+rand.Text(), cgroup.Limits{CPUs: cpus[:2]})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := job.Remove(); err != nil {
			t.Error(err)
		}
	}()
	step, err := job.Subgroup("step", 0)
	if err != nil {
		t.Fatal(err)
	}
	defer step.Close()
	user := Identity{User: &syscall.Credential{Uid: 61001, Gid: 61002, Groups: []uint32{61003}}}
	expect(t, Command{Args: showCPUs, As: user, Cgroup: step, CPUs: cpus[1:2]}, fmt.Sprint(cpus[1]))
	ids := shell(`echo $(grep -E '^([UG]id|Groups|CapPrm)' /proc/self/status)`)
	expect(t, Command{Args: ids, As: user, Cgroup: step}, "Uid: 61001 61001 61001 61001 Gid: 61002 61002 61002 61002 Groups: 61003 CapPrm: 0000000000000000")
	if got, err := output(t, Command{Args: []string{"/bin/cat", "/proc/self/cgroup"}, Cgroup: step}); !strings.Contains(got, step.Name()) {
		t.Errorf("the process is in %q: %v", got, err)
	}
	if _, err := output(t, Command{Args: showCPUs, Cgroup: step, CPUs: cpus}); (err != nil) != (len(cpus) > 2) {
		t.Errorf("with %d CPUs, of which the cpuset has two: %v", len(cpus), err)
	}
}
