package sched

import (
	"cmp"
	"slices"
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

const (
	// A node counts as having at most this much, so that products of the two fit an int64.
	mostCPUs, mostMemory = 1<<24 - 1, 1 << 38
	// cacheBudget bounds the bytes that a site's compiled shapes take, roughly.
	cacheBudget = 64 << 20
)

// site is a Layout in the form that passes use. Nodes are known by their Machine.Index.
type site struct {
	*fsm.Layout
	nodes    []node
	network  network
	cpus     int64            // of all nodes
	licenses map[string]int32 // a licence has a row of the timeline too, after the nodes' rows
	features map[string]bool
	rules    *siteRules

	ownerCache ownerCache

	mu     sync.Mutex
	shapes map[string]*shape
	pools  map[string]*pool
	cached int
}

// node is what a machine offers when it is empty.
type node struct {
	amount
	weight uint64 // the rank of its weight among all weights
	joined bool
}

func siteOf(layout *fsm.Layout) *site { return fsm.Derive(layout, newSite) }

func newSite(layout *fsm.Layout) *site {
	s := &site{
		Layout: layout, nodes: make([]node, len(layout.Machines)), network: newNetwork(layout), rules: rulesOf(layout),
		licenses: map[string]int32{}, features: map[string]bool{}, shapes: map[string]*shape{}, pools: map[string]*pool{},
	}
	var weights []uint32
	var largest amount
	for i, machine := range layout.Machines {
		hardware := machine.Hardware
		n := node{joined: machine.Joined}
		n.cpus, n.memory = int64(min(hardware.Cpus, mostCPUs)), int64(min(hardware.MemoryMb, mostMemory))
		n.gpus = 1<<len(hardware.GpuTypes) - 1
		s.nodes[i] = n
		s.cpus += n.cpus
		largest.cpus, largest.memory = max(largest.cpus, n.cpus), max(largest.memory, n.memory)
		weights = append(weights, machine.Weight)
		for _, feature := range machine.Features {
			s.features[feature] = true
		}
	}
	slices.Sort(weights)
	weights = slices.Compact(weights)
	for i, machine := range layout.Machines {
		n := &s.nodes[i]
		rank, _ := slices.BinarySearch(weights, machine.Weight)
		n.weight = uint64(rank)
		if !n.joined { // it runs nothing yet, and gets the benefit of the doubt at admission
			n.cpus, n.memory = cmp.Or(n.cpus, largest.cpus, mostCPUs), cmp.Or(n.memory, largest.memory, mostMemory)
		}
	}
	for i, license := range layout.Config.GetLicenses() {
		s.licenses[license.Name] = int32(len(s.nodes) + i)
	}
	return s
}

// shapeSource is what a shape is compiled from.
type shapeSource struct {
	partition string
	resources *rpc.Resources
	failures  fsm.Failures
}

func (src shapeSource) appendKey(b []byte) []byte {
	return fsm.AppendShape(b, src.partition, src.resources, src.failures)
}

// shape returns the compiled form of a shape, whose fsm.Group.Shape is the key. The advance
// reservation that it names may be nil.
func (s *site) shape(key string, src shapeSource, reservation *rpc.Reservation) *shape {
	key += reservation.GetNodes()
	s.mu.Lock()
	compiled := s.shapes[key]
	s.mu.Unlock()
	if compiled != nil {
		return compiled
	}
	compiled = s.compile(src, reservation)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cached += 1024 + len(key) + 8*(len(compiled.excluded)+len(compiled.within)); s.cached > cacheBudget {
		clear(s.shapes)
		clear(s.pools)
		s.cached = 0
	}
	s.shapes[key] = compiled
	return compiled
}

// gpusOf returns a bit for each of a node's GPUs of a type. The empty type matches all.
func (s *site) gpusOf(node int32, gpuType string) uint64 {
	if gpuType == "" {
		return s.nodes[node].gpus
	}
	var mask uint64
	for i, has := range s.Machines[node].Hardware.GpuTypes {
		if has == gpuType {
			mask |= 1 << i
		}
	}
	return mask
}

// inService returns which nodes take new jobs.
func (s *site) inService(view *fsm.State) nodeSet {
	set := newNodeSet(len(s.nodes))
	for i := range s.nodes {
		if s.nodes[i].joined {
			set.add(int32(i))
		}
	}
	for name := range view.OutOfService() {
		if machine := s.Machine(name); machine != nil {
			set.remove(int32(machine.Index))
		}
	}
	return set
}
