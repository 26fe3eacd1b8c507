package proc

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// limitSetter is util-linux's program that sets limits and then becomes another. Go can run nothing
// between fork and exec, a stack's limit must be set before exec, and a shell would change the environment.
const limitSetter = "/usr/bin/prlimit"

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

// CanSetLimits says why a Command's Limits would have no effect, if they would not.
func CanSetLimits() error {
	if err := unix.Access(limitSetter, unix.X_OK); err != nil {
		return fmt.Errorf("%s: %w", limitSetter, err)
	}
	return nil
}

// childLimits is the limits that this process's children are born with, by name. It is empty if they
// cannot be changed.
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
		if unix.Getrlimit(resource, &limit) == nil && CanSetLimits() == nil {
			born[name] = limit
		}
	}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&raised)), 0, 0, 0); errno != 0 {
		return nil, errno
	}
	return born, nil
}

// setter returns the start of a command line that runs the rest under these limits, each lowered to the
// hard one, or nil if a child would have them anyway.
func (born childLimits) setter(limits []Limit) []string {
	args := []string{limitSetter}
	for _, limit := range limits {
		own, known := born[limit.Name]
		soft := min(limit.Soft, own.Max)
		if !known || soft == own.Cur {
			continue
		}
		value := strconv.FormatUint(soft, 10)
		if soft == Unlimited {
			value = "unlimited"
		}
		args = append(args, "--"+strings.ToLower(limit.Name)+"="+value+":")
	}
	if len(args) == 1 {
		return nil
	}
	return append(args, "--")
}
