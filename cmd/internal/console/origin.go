package console

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
)

// Origin reads from this process all that request.Build needs to know about it.
func (c *Console) Origin(dialect rpc.Dialect) (*request.Origin, error) {
	if c.Embedded() {
		return c.origin, nil
	}
	dir, err := unix.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the current directory cannot be found: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	limits, err := softLimits()
	if err != nil {
		return nil, err
	}
	mask := unix.Umask(0o077) // the only way to read the umask is to set it
	unix.Umask(mask)
	return &request.Origin{
		Dialect: dialect, Directory: c.nodeDirectory(dir), Host: host, Umask: uint32(mask), Limits: limits,
		Environment: c.Environment, Now: time.Now(), CommandLine: append([]string{c.Name}, c.Args...),
	}, nil
}

// nodeDirectory returns the directory from which a job's relative paths start, given the current one. A container's directories mean
// nothing on a node, unless they are the job's own or below it.
func (c *Console) nodeDirectory(current string) string {
	jobs := c.Getenv(containerspec.WorkDirVariable)
	if jobs == "" || strings.HasPrefix(current, jobs+"/") {
		return current
	}
	return jobs
}

// Reachable returns the path by which this process reaches a node's file. That differs in a container, for the job's directory.
func (c *Console) Reachable(path string) string {
	jobs := c.Getenv(containerspec.WorkDirVariable)
	rest, below := strings.CutPrefix(path, strings.TrimSuffix(jobs, "/")+"/")
	if jobs == "" || !below || !filepath.IsLocal(rest) || unix.Access(containerspec.WorkDirMount, unix.F_OK) != nil {
		return path
	}
	return containerspec.WorkDirMount + "/" + rest
}

var resourceLimits = [...]struct {
	name     string
	resource int
}{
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

// softLimits returns the soft resource limits that this process was started with.
func softLimits() ([]*rpc.ResourceLimit, error) {
	// Go raises the limit on open files as a program starts, and restores the user's only before an exec.
	// An exec of an empty path always fails, and leaves the limit restored.
	_ = syscall.Exec("", nil, nil)
	limits := make([]*rpc.ResourceLimit, len(resourceLimits))
	for i, l := range resourceLimits {
		var value unix.Rlimit
		if err := unix.Getrlimit(l.resource, &value); err != nil {
			return nil, fmt.Errorf("read the limit %s: %w", l.name, err)
		}
		limits[i] = &rpc.ResourceLimit{Name: l.name}
		if value.Cur != unix.RLIM_INFINITY {
			limits[i].Soft = &value.Cur
		}
	}
	return limits, nil
}
