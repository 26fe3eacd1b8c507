package proc

import (
	"os"
	"sync"
	"syscall"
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
