package launch

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc/peer"
)

// leftoverWait is how long the processes that a program leaves behind have to end by themselves. The reader
// in `command > >(reader)` is one, and it has not always written its output when the shell exits.
const leftoverWait = 2 * time.Second

// AwaitLeftovers waits until the trees are gone, leftoverWait has passed, or ctx ends.
func AwaitLeftovers(ctx context.Context, trees ...*proc.Tree) {
	ctx, cancel := context.WithTimeout(ctx, leftoverWait)
	defer cancel()
	for _, tree := range trees {
		select {
		case <-tree.Gone():
		case <-ctx.Done():
		}
	}
}

// Exit returns how a script or a task ended. One that has proved unkillable counts as killed by SIGKILL.
func Exit(tree *proc.Tree) *peer.Exit {
	status, exited := tree.Status()
	if !exited {
		status.Signal = unix.SIGKILL
	}
	return &peer.Exit{Code: status.Code, Signal: uint32(status.Signal)}
}
