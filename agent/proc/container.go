package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/quorate/quorate/agent/proc/starter"
)

// Container is how a process gets into a running container. Go cannot enter a user namespace, so another program does that, as
// the process's user. It replaces itself with a second starter, and that with the process's own program. No parent stays between.
type Container struct {
	// Enter is a program's path and its first arguments. It must enter the container, and exec its other arguments there.
	Enter []string
	// Dirs are directories inside. The process runs in the first that it can enter.
	Dirs []string
}

// DirError says that a process could enter none of its Container's Dirs.
type DirError struct{ Errno syscall.Errno }

func (e *DirError) Error() string { return e.Errno.Error() }

// OwnProgram returns the file that this process runs from. A child that inherits it can run it by way of /proc/self/fd, even
// in a container, or after an upgrade has replaced the file. The caller must not close it.
var OwnProgram = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/self/exe") })

// split divides a spec between the starters before and after Enter, given their socket's descriptor and their environment.
// The user's limits and variables come last, since they may not suit Enter.
func (c *Container) split(whole *starter.Spec, socket int, environment []string) []*starter.Spec {
	inside := &starter.Spec{
		Limits: whole.Limits, Parent: whole.Parent, Dirs: c.Dirs, Paths: programPaths(whole.Paths[0], whole.Env), Args: whole.Args, Env: whole.Env,
	}
	outside := *whole
	outside.Limits, outside.Continued = nil, true
	outside.Paths, outside.Args, outside.Env = c.Enter[:1], slices.Concat(c.Enter, starter.ArgsInContainer(socket)), environment
	return []*starter.Spec{&outside, inside}
}

// programPaths returns the paths at which a program may be: those in the environment's PATH, and then the working directory.
func programPaths(name string, environment []string) []string {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	var paths []string
	for _, entry := range environment {
		if list, ok := strings.CutPrefix(entry, "PATH="); ok {
			for _, dir := range filepath.SplitList(list) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return append(paths, "./"+name)
}
