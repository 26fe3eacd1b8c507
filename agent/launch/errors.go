package launch

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// EndingError ends an attempt in some other way than by its script's exit. An error of any other type ends it as a
// failed launch.
type EndingError struct {
	Ending peer.Ending
	Detail string
	// FailedPath is set if a rejection is about a path, which other nodes should look at.
	FailedPath *peer.JobPath
}

func (e *EndingError) Error() string { return e.Detail }

// IsEnding reports whether an error says by itself how its attempt ends.
func IsEnding(err error) bool {
	_, ok := errors.AsType[*EndingError](err)
	return ok
}

// rejected returns a failure that is the job's own fault.
func rejected(format string, args ...any) error {
	return &EndingError{Ending: peer.Ending_ENDING_REJECTED, Detail: fmt.Sprintf(format, args...)}
}

// classify turns the failure of a system call into a rejection, unless it is of a kind that another node may not have.
func classify(err error, format string, args ...any) error {
	if err == nil || errors.Is(err, proc.ErrNotReady) {
		return err
	}
	what := fmt.Sprintf(format, args...)
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.EIO, unix.ESTALE, unix.ENOTCONN, unix.ETIMEDOUT, unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.EAGAIN:
		return fmt.Errorf("%s: %w", what, err)
	default:
		return rejected("%s: %v", what, err)
	}
}

// HostOutOfMemory ends an attempt as a failure of the node, so that the job is requeued if it may be.
func HostOutOfMemory(node string) error {
	return &EndingError{
		Ending: peer.Ending_ENDING_LOST,
		Detail: node + " ran out of memory, and killed a process of the job, which was within its limit",
	}
}

// ErrorLine returns a line from the node for the standard error of a job or a step, without its newline.
func (l *Launcher) ErrorLine(text string) string {
	return fmt.Sprintf("quorate-%s: error: %s", l.Plan.GetNode(), text)
}

// InfoLine is ErrorLine for what is no error.
func (l *Launcher) InfoLine(text string) string {
	return fmt.Sprintf("quorate-%s: %s", l.Plan.GetNode(), text)
}

// CancelledNotice is what a job or a step is told before its SIGTERM. The subject is as in "JOB 7" or "STEP 7.0".
func (l *Launcher) CancelledNotice(subject string, outcome rpc.JobState) string {
	cause := map[rpc.JobState]string{
		rpc.JobState_JOB_STATE_TIMEOUT:   " DUE TO TIME LIMIT",
		rpc.JobState_JOB_STATE_PREEMPTED: " DUE TO PREEMPTION",
		rpc.JobState_JOB_STATE_REQUEUED:  " DUE TO JOB REQUEUE",
		rpc.JobState_JOB_STATE_NODE_FAIL: " DUE TO NODE FAILURE",
	}[outcome]
	return fmt.Sprintf("*** %s ON %s CANCELLED AT %s%s ***", subject, l.Plan.GetNode(), time.Now().Format("2006-01-02T15:04:05"), cause)
}
