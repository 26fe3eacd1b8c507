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

// This file has the lines in which srun says where tasks have started and how they have ended. Tools match them.

// gatherWait lets tasks that end together be reported together.
const gatherWait = 100 * time.Millisecond

// exits gathers the ends of tasks, into a line for each node and kind of end.
type exits struct {
	due   <-chan time.Time // nil while there is nothing to report
	order []exitKind
	ranks map[exitKind][]uint32
}

type exitKind struct {
	node         string
	code, signal uint32
}

func (e *exits) add(node string, rank uint32, exit *peer.Exit) {
	kind := exitKind{node, exit.GetCode(), exit.GetSignal()}
	if e.due == nil {
		e.due, e.ranks = time.After(gatherWait), map[exitKind][]uint32{}
	}
	if e.ranks[kind] == nil {
		e.order = append(e.order, kind)
	}
	e.ranks[kind] = append(e.ranks[kind], rank)
}

func (h *hub) reportExits() {
	for _, kind := range h.exits.order {
		ranks, noun := h.exits.ranks[kind], "task"
		if len(ranks) > 1 {
			noun = "tasks"
		}
		h.verbosef("Received task exit notification for %d %s of StepId=%s (status=0x%04x).", len(ranks), noun, h.name, kind.code<<8|kind.signal)
		subject := fmt.Sprintf("%s: %s %s", kind.node, noun, formatRanks(ranks))
		switch {
		case kind.signal != 0:
			name := syscall.Signal(kind.signal).String()
			h.errorf("%s: %s", subject, strings.ToUpper(name[:1])+name[1:])
		case kind.code != 0:
			h.errorf("%s: Exited with exit code %d", subject, kind.code)
		default:
			h.verbosef("%s: Completed", subject)
		}
	}
	h.exits = exits{}
}

func formatRanks(ranks []uint32) string {
	var ranges []*rpc.TaskRange
	for _, rank := range ranks {
		ranges = append(ranges, taskset.One(rank)...)
	}
	ranges, _ = taskset.Normalize(ranges) // no step has ranks beyond an array's limit
	return taskset.Format(ranges)
}

// reportLaunch describes the job and the step for --verbose.
func (h *hub) reportLaunch() {
	if h.verbosity == 0 {
		return
	}
	job := variablesOf(h.tasks.GetLayout())
	counts := strings.Split(job.text("SLURM_JOB_CPUS_PER_NODE"), ",")
	for i, count := range counts {
		if !strings.Contains(count, "(") {
			counts[i] += "(x1)"
		}
	}
	h.verbosef("jobid %d: nodes(%d):`%s', cpu counts: %s", h.job.ID, job.count("SLURM_JOB_NUM_NODES"), job.text("SLURM_JOB_NODELIST"), strings.Join(counts, ","))
	for _, node := range h.nodes {
		ranks := node.placement.GetRanks()
		list := formatRanks(ranks)
		if len(ranks) > 1 {
			list = "[" + list + "]"
		}
		h.verbosef("launching StepId=%s on host %s, %d tasks: %s", h.name, node.placement.GetNode(), len(ranks), list)
	}
}

func (h *hub) verbosef(format string, args ...any) {
	if h.verbosity > 0 {
		h.say("srun: " + fmt.Sprintf(format, args...))
	}
}
