package sched

import (
	"slices"
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// holding is an allocation in the compact form that a pass reads.
type holding struct {
	node  int32 // its layout.Machine.Index
	tasks uint32
	resource.Vector
	sockets resource.Counts // its CPUs on each, if the node has several; see timeline.countSockets
}

// withSockets returns all that the holding takes from the timeline.
func (h *holding) withSockets() resource.Vector { return h.Plus(resource.Vector{Counts: h.sockets}) }

// allocation returns the holding as the state keeps it.
func (s *site) allocation(h holding) *rpc.Allocation {
	n := &s.nodes[h.node]
	allocation := &rpc.Allocation{
		Node: s.Machines[h.node].Name, Tasks: h.tasks, Cpus: uint32(h.CPUs), MemoryMb: uint64(h.MemoryMB), GpuIndexes: h.GPUs.Indexes(),
	}
	if !h.sockets.IsZero() {
		for socket := range n.socketCPUs {
			allocation.SocketCpus = append(allocation.SocketCpus, uint32(h.sockets.Of(resource.Socket(socket))))
		}
	}
	n.recordGres(h, allocation)
	return allocation
}

// holdings converts the allocations of a live attempt or a claim, or those that a job keeps. The state has all their nodes in its layout.
func (s *site) holdings(allocations []*rpc.Allocation) []holding {
	holdings := make([]holding, len(allocations))
	for i, allocation := range allocations {
		holdings[i] = holding{
			node: int32(s.Machine(allocation.Node).Index), tasks: allocation.Tasks,
			Vector: resource.OfAllocation(allocation), sockets: resource.Indexed(resource.Socket, allocation.SocketCpus),
		}
	}
	return holdings
}

// holdingsCache has the holdings of the attempts that ran at the last pass. Few of those change from one pass to
// the next, and converting them all would look up every busy node by its name.
type holdingsCache struct {
	mu         sync.Mutex
	last, next []cachedHoldings // in the order of fsm.State.Running; next is only memory to reuse
}

type cachedHoldings struct {
	running  fsm.Running // without its Job, which the cache must not keep in memory
	holdings []holding
}

// eachRunning calls visit for the running jobs in order, each with what it holds on the nodes that have not
// confirmed its end, or that it keeps. A job that is shrinking comes twice: first with only its dropped nodes, and then without them.
func (s *site) eachRunning(view *fsm.State, visit func(fsm.Running, []holding)) {
	cache := &s.holdingsCache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	known, next := cache.last, cache.next[:0]
	dropping, split := slices.Collect(view.Shrinking()), map[*fsm.Job]bool{}
	for running := range view.Running() {
		for ; len(dropping) > 0 && dropping[0].End < running.End; dropping = dropping[1:] {
			split[dropping[0].Job] = true
			visit(dropping[0], s.holdings(stillHeldOfDropped(view, dropping[0].Job)))
		}
		for len(known) > 0 && !known[0].running.SameAttempt(running) && known[0].running.Compare(running) < 0 {
			known = known[1:] // That attempt is over.
		}
		if len(known) > 0 && known[0].running.SameAttempt(running) {
			next, known = append(next, known[0]), known[1:]
		} else {
			next = append(next, cachedHoldings{running, s.holdings(running.Job.LastAttempt().Allocations)})
			next[len(next)-1].running.Job = nil
		}
		entry := &next[len(next)-1]
		entry.running.End = running.End
		held := s.stillHeld(view, running, entry.holdings)
		if split[running.Job] {
			held = slices.DeleteFunc(slices.Clone(held), func(h holding) bool { return running.Job.LastAttempt().HasDropped(s.Machines[h.node].Name) })
		}
		visit(running, held)
	}
	cache.last, cache.next = next, cache.last
}

// stillHeldOfDropped returns what a job holds on the nodes that it has dropped, and that have yet to confirm that.
func stillHeldOfDropped(view *fsm.State, job *fsm.Job) (held []*rpc.Allocation) {
	for _, node := range job.LastAttempt().DroppedNodes() {
		if assignment := view.Assignment(node, job.Id); assignment != nil {
			held = append(held, assignment.Allocation)
		}
	}
	return held
}

func (s *site) stillHeld(view *fsm.State, running fsm.Running, holdings []holding) []holding {
	if int(running.Holding) == len(holdings) {
		return holdings
	}
	keeps, attempt := running.Job.KeepsUntil() != 0, running.Job.LastAttempt()
	return slices.DeleteFunc(slices.Clone(holdings), func(h holding) bool {
		name := s.Machines[h.node].Name
		return view.Assignment(name, running.Job.Id) == nil && (!keeps || slices.Contains(attempt.LostNodes, name) || attempt.HasDropped(name))
	})
}
