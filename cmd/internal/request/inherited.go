package request

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc"
)

type resourceLimit struct {
	name     string
	resource int
}

var resourceLimits = [...]resourceLimit{
	{"AS", unix.RLIMIT_AS},
	{"CORE", unix.RLIMIT_CORE},
	{"CPU", unix.RLIMIT_CPU},
	{"DATA", unix.RLIMIT_DATA},
	{"FSIZE", unix.RLIMIT_FSIZE},
	{"MEMLOCK", unix.RLIMIT_MEMLOCK},
	{"NOFILE", unix.RLIMIT_NOFILE},
	{"NPROC", unix.RLIMIT_NPROC},
	{"RSS", unix.RLIMIT_RSS},
	{"STACK", unix.RLIMIT_STACK},
}

func parsePropagate(list string) ([]resourceLimit, error) {
	var chosen []resourceLimit
	for name := range strings.SplitSeq(strings.ToUpper(list), ",") {
		i := slices.IndexFunc(resourceLimits[:], func(l resourceLimit) bool { return l.name == strings.TrimPrefix(name, "RLIMIT_") })
		switch {
		case name == "ALL" || list == "":
			return resourceLimits[:], nil
		case i >= 0 && !slices.Contains(chosen, resourceLimits[i]):
			chosen = append(chosen, resourceLimits[i])
		case i < 0 && name != "NONE":
			return nil, fmt.Errorf("%.40q is not one of ALL, NONE, AS, CORE, CPU, DATA, FSIZE, MEMLOCK, NOFILE, NPROC, RSS and STACK", name)
		}
	}
	return chosen, nil
}

// settleLimits records the submitter's soft resource limits.
func (r *Request) settleLimits() error {
	// Go raises the limit on open files as a program starts, and puts the user's back only for an exec.
	// This one cannot succeed.
	_ = syscall.Exec("", nil, nil)
	for _, l := range r.propagate {
		var value unix.Rlimit
		if err := unix.Getrlimit(l.resource, &value); err != nil {
			return fmt.Errorf("read the limit %s: %w", l.name, err)
		}
		limit := &rpc.ResourceLimit{Name: l.name}
		if value.Cur != unix.RLIM_INFINITY {
			limit.Soft = &value.Cur
		}
		r.spec.ResourceLimits = append(r.spec.ResourceLimits, limit)
	}
	return nil
}
