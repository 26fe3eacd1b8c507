package layout

import (
	"slices"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Pool is an attempt's resources, as its steps share them.
type Pool struct {
	whole, free []nodeResources
	attempt     uint32
	next        uint32
}

// nodeResources is what the job holds on one node, or what its steps have left of that.
type nodeResources struct {
	node, address string
	cpus          uint32
	memoryMB      uint64
	gpus          []uint32
}

// NewPool returns the pool of an attempt, from its launch on its first node.
func NewPool(attempt uint32, launch *peer.Launch) *Pool {
	p := &Pool{attempt: attempt}
	for i, a := range launch.GetAllocations() {
		r := nodeResources{node: a.GetNode(), cpus: a.GetCpus(), memoryMB: a.GetMemoryMb(), gpus: a.GetGpuIndexes()}
		if i < len(launch.GetAddresses()) {
			r.address = launch.GetAddresses()[i]
		}
		p.whole = append(p.whole, r)
	}
	p.free = slices.Clone(p.whole)
	return p
}

// Take numbers a step and gives it its share.
func (p *Pool) Take(shape *peer.StepShape) (*peer.Layout, error) {
	nodes, err := place(shape, p.whole, p.whole)
	if err == nil && !shape.GetOverlap() {
		nodes, err = place(shape, p.free, p.whole)
		if err != nil {
			err = ErrBusy
		}
	}
	if err != nil {
		return nil, err
	}
	layout := &peer.Layout{Attempt: p.attempt, Step: p.next, Name: shape.GetName(), Nodes: nodes, Shape: shape}
	p.next++
	p.adjust(layout, func(r *nodeResources, share *peer.Placement) {
		r.cpus, r.memoryMB = r.cpus-share.GetCpus(), r.memoryMB-share.GetMemoryMb()
		r.gpus = r.gpus[len(share.GetGpus()):]
	})
	return layout, nil
}

// Return takes a step's share back.
func (p *Pool) Return(layout *peer.Layout) {
	p.adjust(layout, func(r *nodeResources, share *peer.Placement) {
		r.cpus, r.memoryMB = r.cpus+share.GetCpus(), r.memoryMB+share.GetMemoryMb()
		r.gpus = slices.Sorted(slices.Values(slices.Concat(r.gpus, share.GetGpus())))
	})
}

func (p *Pool) adjust(layout *peer.Layout, change func(*nodeResources, *peer.Placement)) {
	shares := layout.GetNodes()
	for i := 0; i < len(p.free) && len(shares) > 0 && !layout.GetShape().GetOverlap(); i++ {
		if p.free[i].node == shares[0].GetNode() {
			change(&p.free[i], shares[0])
			shares = shares[1:]
		}
	}
}

// Usable returns what a step may use. That is its Totals, plus the job's memory or GPUs on each node where it takes none.
func (p *Pool) Usable(layout *peer.Layout) *rpc.Totals {
	totals, shares := Totals(layout), layout.GetNodes()
	for _, r := range p.whole {
		if len(shares) == 0 || r.node != shares[0].GetNode() {
			continue
		}
		if shares[0].GetMemoryMb() == 0 {
			totals.MemoryMb += r.memoryMB
		}
		if len(shares[0].GetGpus()) == 0 {
			totals.Gpus += uint32(len(r.gpus))
		}
		shares = shares[1:]
	}
	return totals
}
