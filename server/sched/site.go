package sched

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
)

// A node counts as having at most this much, so that products of the two fit an int64.
const mostCPUs, mostMemory = 1<<24 - 1, 1 << 38

// site is a Layout in the form that passes use. Nodes are known by their Machine.Index.
type site struct {
	layout.Layout    // a copy, since a pointer would keep the original, and so this site, for ever
	nodes            []node
	sizes            []nodeSize // of the nodes, each once
	network          network
	blocks           *blocks // nil if it has none
	totalCPUs        int64
	partitionCPUs    map[string]float64
	licenses         map[string]int32 // a licence has a row of the timeline too, after the nodes' rows
	features         map[string]bool
	gresNames        map[string]bool
	rules            *siteRules
	hasExclusiveUser bool         // some partition has it
	spareGroups      []spareGroup // by node; nil unless some partition has spares

	mostCPUsPerCore int64
	takingBlocks    map[string]bool // the partitions with exclusive_blocks

	ownerCache       ownerCache
	associationCache associationCache
	holdingsCache    holdingsCache
	shapeCache       shapeCache
}

// node is what a machine offers when it is empty.
type node struct {
	resource.Vector
	cpusPerCore int64
	socketCPUs  []int64 // at least one entry
	gpuSockets  []uint64
	shards      []uint32 // of each GPU
	gres        []generic
	weight      uint64 // the rank of its weight among all weights
	joined      bool
}

func newNode(machine *layout.Machine) node {
	hardware := machine.Hardware
	n := node{
		Vector: resource.OfHardware(hardware), cpusPerCore: int64(cores.CPUsPerCore(hardware)),
		gpuSockets: hardware.GpuSockets, shards: resource.ShardsOfGPUs(hardware), joined: machine.Joined,
	}
	n.CPUs, n.MemoryMB = min(n.CPUs, mostCPUs), int64(min(hardware.MemoryMb, mostMemory))
	if len(hardware.SocketCores) <= mostSockets {
		for _, count := range hardware.SocketCores {
			n.socketCPUs = append(n.socketCPUs, int64(count)*n.cpusPerCore)
		}
	}
	for _, gres := range hardware.Gres {
		if gres.Name != rpc.Shard {
			n.gres = append(n.gres, generic{gres, resource.Generic(gres)})
		}
	}
	return n
}

// sites has the site of each layout that some state still uses. It maps a weak.Pointer[layout.Layout] to a *site.
var sites sync.Map

// siteOf returns a layout's site, which is built at the first call and dropped with the layout.
func siteOf(l *layout.Layout) *site {
	key := weak.Make(l)
	found, known := sites.Load(key)
	if !known {
		found, known = sites.LoadOrStore(key, newSite(l))
	}
	if !known {
		runtime.AddCleanup(l, func(key weak.Pointer[layout.Layout]) { sites.Delete(key) }, key)
	}
	return found.(*site)
}

func newSite(l *layout.Layout) *site {
	b := newBlocks(l)
	s := &site{
		Layout: *l, nodes: make([]node, len(l.Machines)), network: newNetwork(l, b), blocks: b, rules: compileRules(l.Config),
		licenses: map[string]int32{}, features: map[string]bool{}, gresNames: map[string]bool{"gpu": true},
		shapeCache: shapeCache{shapes: map[shapeID]*shape{}, pools: map[string]*pool{}},
	}
	var weights []uint32
	var largest resource.Vector
	for i, machine := range l.Machines {
		n := newNode(machine)
		s.nodes[i] = n
		s.totalCPUs += n.CPUs
		largest.CPUs, largest.MemoryMB = max(largest.CPUs, n.CPUs), max(largest.MemoryMB, n.MemoryMB)
		weights = append(weights, machine.Weight)
		for _, feature := range machine.Features {
			s.features[feature] = true
		}
		for _, gres := range machine.Hardware.Gres {
			s.gresNames[strings.ToLower(gres.Name)] = true
		}
	}
	slices.Sort(weights)
	weights = slices.Compact(weights)
	sizes := map[nodeSize]bool{}
	for i, machine := range l.Machines {
		n := &s.nodes[i]
		rank, _ := slices.BinarySearch(weights, machine.Weight)
		n.weight = uint64(rank)
		if !n.joined { // it runs nothing yet, and gets the benefit of the doubt at admission
			n.CPUs, n.MemoryMB = cmp.Or(n.CPUs, largest.CPUs, mostCPUs), cmp.Or(n.MemoryMB, largest.MemoryMB, mostMemory)
		}
		if n.socketCPUs == nil {
			n.socketCPUs = []int64{n.CPUs}
		}
		s.mostCPUsPerCore = max(s.mostCPUsPerCore, n.cpusPerCore)
		if size := (nodeSize{n.MemoryMB, n.CPUs, n.GPUs.Len()}); !sizes[size] {
			sizes[size], s.sizes = true, append(s.sizes, size)
		}
	}
	for i, license := range l.Config.GetLicenses() {
		s.licenses[license.Name] = int32(len(s.nodes) + i)
	}
	s.partitionCPUs = map[string]float64{}
	for _, partition := range l.Partitions {
		var cpus int64
		for _, machine := range partition.Machines {
			cpus += s.nodes[machine.Index].CPUs
		}
		s.partitionCPUs[partition.Name] = float64(cpus)
	}
	s.spareGroups, s.hasExclusiveUser = s.groupForSpares(), anyExclusiveUser(l.Partitions)
	s.takingBlocks = map[string]bool{}
	for _, partition := range l.Partitions {
		if partition.ExclusiveBlocks {
			s.takingBlocks[partition.Name] = true
		}
	}
	return s
}

// gpusOf returns a bit for each of a node's GPUs of a type. The empty type matches all.
func (s *site) gpusOf(node int32, gpuType string) resource.GPUSet {
	if gpuType == "" {
		return s.nodes[node].GPUs
	}
	var mask resource.GPUSet
	for i, has := range s.Machines[node].Hardware.GpuTypes {
		if has == gpuType {
			mask |= 1 << i
		}
	}
	return mask
}

// inService returns which nodes take new jobs, now or once they have been woken.
func (s *site) inService(view *fsm.State) nodeSet {
	set := newNodeSet(len(s.nodes))
	for i := range s.nodes {
		if s.nodes[i].joined {
			set.add(int32(i))
		}
	}
	for name := range view.OutOfService() {
		switch machine := s.Machine(name); {
		case machine == nil:
		case machine.Power != nil && view.Node(name).Wakeable():
			set.add(int32(machine.Index))
		default:
			set.remove(int32(machine.Index))
		}
	}
	return set
}
