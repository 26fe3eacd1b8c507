package variables

import (
	"cmp"
	"strings"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// slurmBindings tells a step's tasks on one node how they are bound.
var slurmBindings = table{
	{"SLURM_CPU_BIND", func(s *Subject) value {
		return text(verbosity(s.shape().GetCpuBinding().GetVerbose()) + "," + cpuBindingType(s) + cpuBindingList(s))
	}},
	{"SLURM_CPU_BIND_VERBOSE", func(s *Subject) value { return text(verbosity(s.shape().GetCpuBinding().GetVerbose())) }},
	{"SLURM_CPU_BIND_TYPE", func(s *Subject) value { return text(cpuBindingType(s)) }},
	{"SLURM_CPU_BIND_LIST", func(s *Subject) value { return text(cpuBindingList(s)) }},

	{"SLURM_MEM_BIND_VERBOSE", ofMemoryBinding(func(_ *Subject, b *peer.MemoryBinding) value { return text(verbosity(b.GetVerbose())) })},
	{"SLURM_MEM_BIND_PREFER", ofMemoryBinding(func(_ *Subject, b *peer.MemoryBinding) value { return text("prefer").onlyIf(b.GetPrefer()) })},
	{"SLURM_MEM_BIND_TYPE", ofMemoryBinding(func(_ *Subject, b *peer.MemoryBinding) value { return text(memoryBindingTypes[b.GetKind()]) })},
	{"SLURM_MEM_BIND_LIST", ofMemoryBinding(func(s *Subject, b *peer.MemoryBinding) value {
		if b.GetKind() != peer.MemoryBinding_KIND_LIST {
			return text("")
		}
		return text(s.masks(func(task placement.Task) []uint32 { return task.MemoryNodes }))
	})},
}

var memoryBindingTypes = map[peer.MemoryBinding_Kind]string{
	peer.MemoryBinding_KIND_UNSPECIFIED: "none", peer.MemoryBinding_KIND_LOCAL: "local", peer.MemoryBinding_KIND_RANK: "rank", peer.MemoryBinding_KIND_LIST: "mask_mem:",
}

func ofMemoryBinding(get func(*Subject, *peer.MemoryBinding) value) func(*Subject) value {
	return func(s *Subject) value {
		binding := s.shape().GetMemoryBinding()
		return get(s, binding).onlyIf(binding != nil)
	}
}

func verbosity(verbose bool) string {
	if verbose {
		return "verbose"
	}
	return "quiet"
}

func cpuBindingType(s *Subject) string {
	if s.shape().GetCpuBinding().GetKind() == peer.CpuBinding_KIND_NONE {
		return "none"
	}
	return "mask_cpu:"
}

// longestList keeps a list of masks well below the longest variable that the kernel passes to a program.
const longestList = 64 << 10

func cpuBindingList(s *Subject) string {
	if s.shape().GetCpuBinding().GetKind() == peer.CpuBinding_KIND_NONE {
		return ""
	}
	return s.masks(func(task placement.Task) []uint32 { return task.CPUs.Threads() })
}

// masks lists a mask for each of the step's tasks on the node, or for as many as fit.
func (s *Subject) masks(of func(placement.Task) []uint32) string {
	var masks []string
	length := 0
	for _, task := range s.Placed {
		mask := placement.Mask(of(task))
		if length += len(mask) + 1; length <= longestList {
			masks = append(masks, mask)
		}
	}
	return strings.Join(masks, ",")
}

var cpuDistributions = map[peer.CpuDistribution]string{
	peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK: "block", peer.CpuDistribution_CPU_DISTRIBUTION_CYCLIC: "cyclic",
	peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC: "fcyclic",
}

func distribution(s *Subject) value {
	shape, nodes := s.shape(), "block"
	switch {
	case shape.GetPlaneSize() > 0:
		return text("plane")
	case shape.GetRankNodes() != "":
		nodes = "arbitrary"
	case shape.GetCyclic():
		nodes = "cyclic"
	}
	levels := nodes + ":" + cmp.Or(cpuDistributions[shape.GetSocketDistribution()], "*") + ":" + cpuDistributions[shape.GetCoreDistribution()]
	return text(strings.TrimRight(levels, ":*"))
}

// tresPerTask repeats what the job asks for each task, as --tres-per-task would.
func tresPerTask(s *Subject) value {
	var items []string
	if cpus := s.resources().GetCpusPerTask(); cpus > 0 {
		items = append(items, "cpu="+number(cpus).text)
	}
	if gpus := s.resources().GetGpusPerTask(); gpus > 0 {
		items = append(items, strings.TrimSuffix("gres/gpu:"+s.resources().GetGpuType(), ":")+"="+number(gpus).text)
	}
	return nonEmpty(strings.Join(items, ","))
}

func stepShards(s *Subject) value {
	for _, gres := range s.shape().GetGres() {
		if gres.GetName() == rpc.Shard {
			return number(gres.GetCount())
		}
	}
	return value{}
}
