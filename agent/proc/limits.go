package proc

import (
	"fmt"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc/starter"
)

// Unlimited is the value of no limit.
const Unlimited = unix.RLIM_INFINITY

// Limit is a soft resource limit, by its name without RLIMIT_.
type Limit struct {
	Name string
	Soft uint64
}

var resources = map[string]int{
	"AS": unix.RLIMIT_AS, "CORE": unix.RLIMIT_CORE, "CPU": unix.RLIMIT_CPU, "DATA": unix.RLIMIT_DATA,
	"FSIZE": unix.RLIMIT_FSIZE, "MEMLOCK": unix.RLIMIT_MEMLOCK, "NOFILE": unix.RLIMIT_NOFILE,
	"NPROC": unix.RLIMIT_NPROC, "RSS": unix.RLIMIT_RSS, "STACK": unix.RLIMIT_STACK,
}

// childLimits is the limits that this process's children are born with, by name.
type childLimits map[string]unix.Rlimit

func readChildLimits() (childLimits, error) {
	born := childLimits{}
	for name, resource := range resources {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return nil, err
		}
		born[name] = limit
	}
	// Go raises its own limit on open files at start, and gives the original only to children. So a child is asked.
	files := born["NOFILE"]
	answer, err := exec.Command("/bin/sh", "-c", "ulimit -Sn").Output()
	if err == nil {
		_, err = fmt.Sscan(string(answer), &files.Cur)
	}
	born["NOFILE"] = files
	return born, err
}

// changes returns those of the limits that a child would not have anyway, each lowered to the hard one.
func (born childLimits) changes(limits []Limit) (changed []starter.Limit) {
	for _, limit := range limits {
		own, known := born[limit.Name]
		if soft := min(limit.Soft, own.Max); known && soft != own.Cur {
			changed = append(changed, born.withSoft(limit.Name, soft))
		}
	}
	return changed
}

func (born childLimits) withSoft(name string, soft uint64) starter.Limit {
	return starter.Limit{Resource: uint64(resources[name]), Value: syscall.Rlimit{Cur: soft, Max: born[name].Max}}
}
