package proc

import (
	"os"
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
	// KillAndWait disposes of a process whose start has failed or was given up. One that hangs in a mount may never die.
	KillAndWait func(...*Tree)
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
		Limits: whole.Limits, Parent: whole.Parent, Dirs: c.Dirs, Args: whole.Args, Env: whole.Env,
		Path: whole.Path, Search: whole.Path != "" && !strings.Contains(whole.Path, "/"),
	}
	outside := *whole
	outside.Limits, outside.Continued = nil, true
	outside.Path, outside.Args, outside.Env = c.Enter[0], slices.Concat(c.Enter, starter.ArgsInContainer(socket)), environment
	return []*starter.Spec{&outside, inside}
}
