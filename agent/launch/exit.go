package launch

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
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

// Usage returns what a script or a step has used on this node. It takes each figure from the cgroup, or where that has
// none, from the processes.
func Usage(group *cgroup.Group, trees ...*proc.Tree) *rpc.Usage {
	user, system, hasTimes := group.Times()
	peak, hasPeak := group.PeakMemory()
	if !hasTimes || !hasPeak {
		used := proc.Trees(trees).Usage()
		if !hasTimes {
			user, system = used.User, used.System
		}
		if !hasPeak {
			peak = used.Memory
		}
	}
	return &rpc.Usage{UserTime: durationpb.New(user), SystemTime: durationpb.New(system), PeakMemoryBytes: peak}
}
