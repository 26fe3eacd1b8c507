package layout

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

// jobNode is what the job holds on one node.
type jobNode struct {
	name, address string
	hardware      *rpc.Hardware
	features      *peer.NodeFeatures // nil if they are not known
	outline       *placement.CPUs    // nodes on which the job has the same shape share one
	tasks         uint32             // those of the job's own that it has there
	askedCPUs     uint32             // those that the job asked for, without the rest of their cores
}

// nodeResources is what the job holds on one node, or what its steps have left of that. Its slices, maps and sets are
// replaced, and never changed.
type nodeResources struct {
	*jobNode
	held     *big.Int   // the positions in the outline that steps have taken
	overlaps []*big.Int // those that each overlapping step runs on
	cpus     uint32     // how many are not held
	memoryMB uint64
	gpus     []uint32
	gres     map[string]uint64
}

// newNodes returns all that an attempt holds, from its launch on its first node.
func newNodes(launch *peer.Launch) (nodes []nodeResources) {
	outlines, asked := map[string]*placement.CPUs{}, launch.GetSpec().GetResources()
	for i, a := range launch.GetAllocations() {
		n := &jobNode{name: a.GetNode(), tasks: a.GetTasks(), askedCPUs: cores.AskedCPUs(asked, a)}
		if asked.GetExclusive() {
			n.askedCPUs = a.GetCpus()
		}
		if i < len(launch.GetAddresses()) {
			n.address = launch.GetAddresses()[i]
		}
		if i < len(launch.GetHardware()) { // A leader of cluster version 1 sends none.
			n.hardware = launch.GetHardware()[i]
		}
		if i < len(launch.GetFeatures()) {
			n.features = launch.GetFeatures()[i]
		}
		key := fmt.Sprint(a.GetCpus(), a.GetSocketCpus(), cores.CPUsPerCore(n.hardware))
		if outlines[key] == nil {
			outlines[key] = new(placement.Outline(a, n.hardware, asked.GetSpecializedCores()))
		}
		n.outline = outlines[key]
		nodes = append(nodes, nodeResources{
			jobNode: n, held: new(big.Int), cpus: uint32(len(*n.outline)), memoryMB: a.GetMemoryMb(), gpus: a.GetGpuIndexes(), gres: gresOf(a),
		})
	}
	return nodes
}

// gresOf returns an allocation's generic resources, by name and by NAME:TYPE.
func gresOf(a *rpc.Allocation) map[string]uint64 {
	if len(a.GetGres())+len(a.GetGpuShards()) == 0 {
		return nil
	}
	counts := map[string]uint64{rpc.Shard: uint64(a.Shards())}
	for _, gres := range a.GetGres() {
		for _, key := range gresKeys(gres) {
			counts[key] += gres.GetCount()
		}
	}
	return counts
}

// gresKeys returns the keys under which a generic resource counts. A job's shards are of one GPU, so their type is not kept.
func gresKeys(gres *rpc.GenericResource) []string {
	name := strings.ToLower(gres.GetName())
	if gres.GetType() == "" || name == rpc.Shard {
		return []string{name}
	}
	return []string{name, name + ":" + gres.GetType()}
}

// hasGres reports whether so much of a generic resource is free.
func (r nodeResources) hasGres(gres *rpc.GenericResource) bool {
	return gres.GetCount() > 0 && !slices.ContainsFunc(gresKeys(gres), func(key string) bool { return r.gres[key] < gres.GetCount() })
}

func (n *jobNode) packing(shape *peer.StepShape) cores.Packing {
	return placement.PackingOf(shape, cores.CPUsPerCore(n.hardware))
}

// gpusOfType returns the free GPUs of a type. The empty type matches all, as does any on a node whose types are not known.
func (r nodeResources) gpusOfType(gpuType string) []uint32 {
	types := r.hardware.GetGpuTypes()
	if gpuType == "" || len(types) == 0 {
		return r.gpus
	}
	return slices.DeleteFunc(slices.Clone(r.gpus), func(gpu uint32) bool { return int(gpu) >= len(types) || types[gpu] != gpuType })
}

// socketsOf returns the sockets that each of some GPUs is near.
func (n *jobNode) socketsOf(gpus []uint32) (sockets []uint64) {
	for _, gpu := range gpus {
		if int(gpu) < len(n.hardware.GetGpuSockets()) {
			sockets = append(sockets, n.hardware.GetGpuSockets()[gpu])
		}
	}
	return sockets
}

func (r nodeResources) isFree(position int) bool { return r.held.Bit(position) == 0 }

// users returns how many steps run on a CPU.
func (r nodeResources) users(position int) int {
	count := r.held.Bit(position)
	for _, overlap := range r.overlaps {
		count += overlap.Bit(position)
	}
	return int(count)
}

// positionsOf returns the CPUs of a share.
func (n *jobNode) positionsOf(share *peer.Placement) *big.Int {
	if len(share.GetCpuSet()) > 0 {
		return new(big.Int).SetBytes(share.GetCpuSet())
	}
	all := new(big.Int).Lsh(big.NewInt(1), uint(len(*n.outline)))
	return all.Sub(all, big.NewInt(1))
}

func (r *nodeResources) take(share *peer.Placement, shape *peer.StepShape) {
	if shape.GetOverlap() {
		if len(share.GetCpuSet()) > 0 {
			r.overlaps = append(slices.Clip(r.overlaps), r.positionsOf(share))
		}
		return
	}
	r.setHeld(new(big.Int).Or(r.held, r.positionsOf(share)))
	r.memoryMB -= share.GetMemoryMb()
	r.gpus = slices.DeleteFunc(slices.Clone(r.gpus), func(gpu uint32) bool { return slices.Contains(share.GetGpus(), gpu) })
	r.gres = maps.Clone(r.gres)
	for _, gres := range shape.GetGres() {
		for _, key := range gresKeys(gres) {
			r.gres[key] -= gres.GetCount()
		}
	}
}

func (r *nodeResources) giveBack(share *peer.Placement, shape *peer.StepShape) {
	positions := r.positionsOf(share)
	if shape.GetOverlap() {
		if i := slices.IndexFunc(r.overlaps, func(overlap *big.Int) bool { return overlap.Cmp(positions) == 0 }); i >= 0 && len(share.GetCpuSet()) > 0 {
			r.overlaps = slices.Concat(r.overlaps[:i], r.overlaps[i+1:])
		}
		return
	}
	r.setHeld(new(big.Int).AndNot(r.held, positions))
	r.memoryMB += share.GetMemoryMb()
	r.gpus = slices.Sorted(slices.Values(slices.Concat(r.gpus, share.GetGpus())))
	r.gres = maps.Clone(r.gres)
	for _, gres := range shape.GetGres() {
		for _, key := range gresKeys(gres) {
			r.gres[key] += gres.GetCount()
		}
	}
}

func (r *nodeResources) setHeld(held *big.Int) {
	r.held, r.cpus = held, 0
	for position := range *r.outline {
		r.cpus += uint32(1 - held.Bit(position))
	}
}
