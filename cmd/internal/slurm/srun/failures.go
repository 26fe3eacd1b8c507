package srun

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/taskset"
)

// gatherWait lets tasks that fail together be reported together.
const gatherWait = 100 * time.Millisecond

// failures gathers the tasks that have ended badly, into a line for each node and kind of end.
type failures struct {
	due   <-chan time.Time // nil while there is nothing to report
	order []failure
	ranks map[failure][]*rpc.TaskRange
}

type failure struct{ node, how string }

func (f *failures) add(node string, rank uint32, exit *peer.Exit) {
	kind := failure{node, fmt.Sprint("Exited with exit code ", exit.GetCode())}
	if exit.GetSignal() != 0 {
		name := syscall.Signal(exit.GetSignal()).String()
		kind.how = strings.ToUpper(name[:1]) + name[1:]
	}
	if f.due == nil {
		f.due, f.ranks = time.After(gatherWait), map[failure][]*rpc.TaskRange{}
	}
	if f.ranks[kind] == nil {
		f.order = append(f.order, kind)
	}
	f.ranks[kind] = append(f.ranks[kind], taskset.One(rank)...)
}

func (f *failures) report(errorf func(format string, args ...any)) {
	for _, kind := range f.order {
		noun := "task"
		if len(f.ranks[kind]) > 1 {
			noun = "tasks"
		}
		ranks, _ := taskset.Normalize(f.ranks[kind]) // no step has ranks beyond an array's limit
		errorf("%s: %s %s: %s", kind.node, noun, taskset.Format(ranks), kind.how)
	}
	*f = failures{}
}
