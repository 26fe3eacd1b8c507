package proc

import (
	"syscall"
	"unsafe"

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
	var raised unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &raised); err != nil {
		return nil, err
	}
	// Go raises its own limit on open files at start, and gives the original limit to children and to an exec. So an exec that
	// cannot succeed reveals the original. The limit is then raised again by a raw system call: if Go saw that call, it would
	// give the raised limit to children.
	_ = syscall.Exec("", nil, nil)
	born := childLimits{}
	for name, resource := range resources {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			born[name] = limit
		}
	}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&raised)), 0, 0, 0); errno != 0 {
		return nil, errno
	}
	return born, nil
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
