package sched

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// This file has the generic resources that a site declares on its nodes. Each is a count in a node's Vector. Shards are
// counted for each GPU, and a job's lie on one. A job that takes a whole GPU holds all of its shards too.

// generic is one of a node's generic resources other than shards.
type generic struct {
	*rpc.GenericResource
	name resource.Name
}

func (g generic) serves(wanted *rpc.GenericResource) bool {
	return strings.EqualFold(g.Name, wanted.Name) && (wanted.Type == "" || g.Type == wanted.Type)
}

func (s *shape) readGres() *rpc.Failure {
	for _, wanted := range s.resources.Gres {
		if !s.site.gresNames[strings.ToLower(wanted.Name)] {
			return rpc.Problem_PROBLEM_INVALID_VALUE.Refuse("spec.resources.gres",
				"no node has a generic resource named %.80q%s", wanted.Name, didYouMean(wanted.Name, s.site.gresNames))
		}
		if wanted.Name == rpc.Shard && s.leastGPUs > 0 {
			return contradiction("gres", "a job can have whole GPUs or shards of one, but not both")
		}
	}
	return nil
}

// wholeGPUs returns the free GPUs of which no job has a shard.
func (n *node) wholeGPUs(free resource.Vector) resource.GPUSet {
	for gpu, shards := range n.shards {
		if free.Counts.Of(resource.Shards(gpu)) < int64(shards) {
			free.GPUs &^= 1 << gpu
		}
	}
	return free.GPUs
}

// available returns the most of a resource that one job could get on a node.
func (s *shape) available(node int32, wanted *rpc.GenericResource, free resource.Vector) (most int64) {
	if wanted.Name == rpc.Shard {
		for _, gpu := range (free.GPUs & s.site.gpusOf(node, wanted.Type)).Indexes() {
			most = max(most, free.Counts.Of(resource.Shards(int(gpu))))
		}
		return most
	}
	for _, g := range s.site.nodes[node].gres {
		if g.serves(wanted) {
			most += max(0, free.Counts.Of(g.name))
		}
	}
	return most
}

// lackingGres returns a resource of which the job wants more than is free on a node, or nil.
func (s *shape) lackingGres(node int32, free resource.Vector) *rpc.GenericResource {
	for _, wanted := range s.resources.Gres {
		if s.available(node, wanted, free) < int64(wanted.Count) {
			return wanted
		}
	}
	return nil
}

// takeGres returns the generic resources that the job holds on a node where it has these whole GPUs.
func (s *shape) takeGres(node int32, free resource.Vector, gpus resource.GPUSet) resource.Counts {
	n := &s.site.nodes[node]
	if s.exclusive {
		return n.Counts
	}
	var held resource.Vector
	take := func(name resource.Name, count int64) {
		held = held.Plus(resource.Vector{Counts: resource.Count(name, count)})
	}
	for gpu, shards := range n.shards {
		if gpus.Has(gpu) {
			take(resource.Shards(gpu), int64(shards))
		}
	}
	for _, wanted := range s.resources.Gres {
		left := int64(wanted.Count)
		if wanted.Name == rpc.Shard {
			take(resource.Shards(s.gpuToShare(node, wanted, free)), left)
		}
		for _, g := range n.gres {
			if g.serves(wanted) {
				part := max(0, min(left, free.Counts.Of(g.name)))
				take(g.name, part)
				left -= part
			}
		}
	}
	return held.Counts
}

// gpuToShare returns the fullest GPU that has the shards free, so that others stay whole.
func (s *shape) gpuToShare(node int32, wanted *rpc.GenericResource, free resource.Vector) int {
	left := func(gpu uint32) int64 { return free.Counts.Of(resource.Shards(int(gpu))) }
	roomy := slices.DeleteFunc((free.GPUs & s.site.gpusOf(node, wanted.Type)).Indexes(), func(gpu uint32) bool { return left(gpu) < int64(wanted.Count) })
	return int(slices.MinFunc(roomy, func(a, b uint32) int { return int(left(a) - left(b)) }))
}

// sharesGPUs reports whether the job has shards of a GPU on each of its nodes.
func (s *shape) sharesGPUs() bool {
	return !s.exclusive && slices.ContainsFunc(s.resources.Gres, func(gres *rpc.GenericResource) bool { return gres.Name == rpc.Shard })
}

// findPartOfGPU returns the part that the job's shards are of the pool's most finely divided GPU.
func (s *shape) findPartOfGPU() float64 {
	if !s.sharesGPUs() {
		return 0
	}
	var wanted uint64
	for _, gres := range s.resources.Gres {
		if gres.Name == rpc.Shard {
			wanted += gres.Count
		}
	}
	most := wanted
	for _, node := range s.pool.nodes {
		for _, shards := range s.site.nodes[node].shards {
			most = max(most, uint64(shards))
		}
	}
	return float64(wanted) / float64(max(most, 1))
}

// billedGPUs returns a placement's whole GPUs, or the parts of GPUs that its shards are.
func (pl *placement) billedGPUs() (gpus float64) {
	for _, h := range pl.holdings {
		gpus += float64(h.GPUs.Len())
		for gpu, shards := range pl.demand.site.nodes[h.node].shards {
			if !h.GPUs.Has(gpu) {
				gpus += float64(h.Counts.Of(resource.Shards(gpu))) / float64(shards)
			}
		}
	}
	return gpus
}

// recordGres writes what a holding has of generic resources into its allocation.
func (n *node) recordGres(h holding, allocation *rpc.Allocation) {
	for _, g := range n.gres {
		if count := h.Counts.Of(g.name); count > 0 {
			allocation.Gres = append(allocation.Gres, &rpc.GenericResource{Name: g.Name, Type: g.Type, Count: uint64(count)})
		}
	}
	for gpu := range n.shards {
		if count := h.Counts.Of(resource.Shards(gpu)); count > 0 {
			allocation.GpuShards = append(allocation.GpuShards, make([]uint32, gpu+1-len(allocation.GpuShards))...)
			allocation.GpuShards[gpu] = uint32(count)
		}
	}
}

// gresLabel returns NAME or NAME:TYPE.
func gresLabel(gres *rpc.GenericResource) string {
	return strings.TrimSuffix(gres.Name+":"+gres.Type, ":")
}
