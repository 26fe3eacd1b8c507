package variables

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

// slurm is the dialect of sbatch, salloc and srun. docs/nodes.md and docs/parallel.md list its variables for users.
var slurm = dialect{
	site: table{
		{"SLURMD_NODENAME", nodeName},
		{"SLURM_CLUSTER_NAME", clusterName},
	},
	hook: slices.Concat(slurmIdentity, table{
		{"SLURM_JOB_GPUS", jobGPUs},
		{"SLURM_JOB_ACCOUNT", func(s *Subject) value { return nonEmpty(s.safeAccount()) }},
		{"SLURM_SCRIPT_CONTEXT", func(s *Subject) value { return text(s.hook + "_slurmd") }},
	}),
	job: slices.Concat(slurmIdentity, slurmTerms, table{
		{"SLURM_JOB_NUM_NODES SLURM_NNODES", func(s *Subject) value { return number(len(s.Launch.GetAllocations())) }},
		{"SLURM_JOB_CPUS_PER_NODE", func(s *Subject) value { return perNode(s.usableCPUs(), func(count uint32) uint32 { return count }) }},
		{"SLURM_NTASKS SLURM_NPROCS", func(s *Subject) value { return nonZero(s.jobTasks()).onlyIf(s.requestsTasks()) }},
		{"SLURM_TASKS_PER_NODE", jobTasksPerNode},
		{"SLURM_NTASKS_PER_NODE", requested((*rpc.Resources).GetTasksPerNode)},
		{"SLURM_CPUS_PER_TASK", requested((*rpc.Resources).GetCpusPerTask)},
		{"SLURM_TRES_PER_TASK", tresPerTask},
		{"SLURM_THREADS_PER_CORE", requested((*rpc.Resources).GetThreadsPerCore)},
		{"SLURM_NTASKS_PER_CORE", requested((*rpc.Resources).GetTasksPerCore)},
		{"SLURM_NTASKS_PER_SOCKET", requested((*rpc.Resources).GetTasksPerSocket)},
		{"SLURM_GPUS_PER_SOCKET", requested((*rpc.Resources).GetGpusPerSocket)},
		{"SLURM_GPUS", requested((*rpc.Resources).GetGpus)},
		{"SLURM_GPUS_PER_NODE", requested((*rpc.Resources).GetGpusPerNode)},
		{"SLURM_GPUS_PER_TASK", requested((*rpc.Resources).GetGpusPerTask)},
		{"SLURM_CPUS_PER_GPU", requested((*rpc.Resources).GetCpusPerGpu)},
		{"SLURM_JOB_SEGMENT_SIZE", requested((*rpc.Resources).GetSegmentNodes)},
		{"SLURM_JOB_RESERVATION", func(s *Subject) value { return nonEmpty(s.resources().GetReservation()) }},
		{"SLURM_MEM_PER_NODE", memoryPerNode},
		{"SLURM_MEM_PER_GPU", memoryPerGPU},
		{"SLURM_MEM_PER_CPU", memoryPerCPU},
		{"SLURM_CLUSTER_NAME", clusterName},
		{"SLURM_JOB_NAME", func(s *Subject) value { return text(s.spec().GetName()) }},
		{"SLURM_JOB_ACCOUNT", func(s *Subject) value { return nonEmpty(s.spec().GetAccount()) }},
		{"SLURM_JOB_QOS", func(s *Subject) value { return nonEmpty(s.spec().GetQos()) }},
		{"SLURM_SUBMIT_DIR", func(s *Subject) value { return nonEmpty(string(s.spec().GetSubmitDir())) }},
		{"SLURM_SUBMIT_HOST", func(s *Subject) value { return nonEmpty(s.spec().GetSubmitHost()) }},
		{"SLURM_NODE_ALIASES", fixed("(null)")},
		{"SLURM_ARRAY_TASK_COUNT", func(s *Subject) value { return number(s.array().GetCount()).onlyIf(s.inArray()) }},
		{"SLURM_ARRAY_TASK_MIN", func(s *Subject) value { return number(s.array().GetSpan().GetFirst()).onlyIf(s.inArray()) }},
		{"SLURM_ARRAY_TASK_MAX", func(s *Subject) value { return number(s.array().GetSpan().GetLast()).onlyIf(s.inArray()) }},
		{"SLURM_ARRAY_TASK_STEP", func(s *Subject) value { return number(max(s.array().GetSpan().GetStep(), 1)).onlyIf(s.inArray()) }},
	}),
	node: table{
		{"SLURM_JOB_GPUS", jobGPUs},
		{"SLURMD_NODENAME", nodeName},
		{"SLURM_PRIO_PROCESS", fixed("0")},
		{"SLURM_CPUS_ON_NODE", func(s *Subject) value { return number(cores.UsableCPUs(s.resources(), s.here(), s.CPUsPerCore)) }},
		{"SLURM_SHARDS_ON_NODE", func(s *Subject) value { return nonZero(s.here().Shards()) }},
		{"SLURM_GPUS_ON_NODE", func(s *Subject) value { return nonZero(len(s.here().GetGpuIndexes())) }},
		{"SLURM_TOPOLOGY_ADDR", topologyAddress},
		{"SLURM_TOPOLOGY_ADDR_PATTERN", topologyPattern},
	},
	script: table{
		{"ENVIRONMENT", fixed("BATCH")},
		{"HOSTNAME", nodeName},
		{"SLURM_GTIDS SLURM_LOCALID SLURM_NODEID SLURM_PROCID", fixed("0")},
	},
	step: slices.Concat(slurmBindings, table{
		{"SLURM_STEP_ID SLURM_STEPID", func(s *Subject) value { return number(s.Task.Layout.GetStep()) }},
		{"SLURM_STEP_NODELIST", func(s *Subject) value { return text(layout.Nodes(s.Task.Layout)) }},
		{"SLURM_STEP_NUM_NODES SLURM_NNODES", func(s *Subject) value { return number(len(s.Task.Layout.GetNodes())) }},
		{"SLURM_STEP_NUM_TASKS SLURM_NTASKS SLURM_NPROCS", func(s *Subject) value { return number(layout.Totals(s.Task.Layout).GetTasks()) }},
		{"SLURM_STEP_TASKS_PER_NODE SLURM_TASKS_PER_NODE", stepTasksPerNode},
		{"SLURM_LAUNCH_NODE_IPADDR SLURM_SRUN_COMM_HOST", func(s *Subject) value { return nonEmpty(s.ClientAddress) }},
		{"SLURM_DISTRIBUTION", distribution},
		{"SLURM_DIST_PLANESIZE", func(s *Subject) value { return nonZero(s.shape().GetPlaneSize()) }},
		{"SLURM_CPUS_PER_TASK", func(s *Subject) value { return nonZero(s.Task.Layout.GetShape().GetCpusPerTask()) }},
		{"SLURM_NODEID", func(s *Subject) value { return number(s.Task.NodeIndex) }},
		{"SLURM_CPUS_ON_NODE", func(s *Subject) value { return number(s.Task.Placement().GetCpus()) }},
		{"SLURM_SHARDS_ON_NODE", stepShards},
		{"SLURM_GTIDS", func(s *Subject) value { return text(commaList(s.Task.Placement().GetRanks())) }},
		{"SLURM_GPUS_ON_NODE", func(s *Subject) value {
			return nonZero(cmp.Or(len(s.Task.Placement().GetGpus()), len(s.GPUs))).onlyIf(!s.shape().GetNoGpus())
		}},
	}),
	task: table{
		{"SLURM_STEP_GPUS", func(s *Subject) value { return nonEmpty(commaList(placement.Indexes(s.taskGPUs()))) }},
		{"SLURM_PROCID", func(s *Subject) value { return number(s.Task.Rank()) }},
		{"SLURM_LOCALID", func(s *Subject) value { return number(s.Task.Local) }},
	},
	taskHook: table{
		{"SLURM_SCRIPT_CONTEXT", func(s *Subject) value { return text(s.hook + "_task") }},
	},

	pid:    "SLURM_TASK_PID",
	counts: []string{"SLURM_JOB_NUM_NODES", "SLURM_NNODES", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASKS_PER_NODE"},
	notInherited: []string{
		"SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_GPU", "SLURM_RESTART_COUNT",
		"SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_JOB_DEPENDENCY", "SLURM_JOB_LICENSES",
	},
	gpuMarker:    "SLURM_JOB_GPUS",
	gpuVariables: []string{"SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"},
	gpuCounts:    []string{"SLURM_GPUS_ON_NODE"},
}

// slurmIdentity is what the job's processes and its hooks all get.
var slurmIdentity = table{
	{"SLURM_JOB_ID SLURM_JOBID", func(s *Subject) value { return number(s.Key.Job) }},
	{"SLURM_ARRAY_JOB_ID", func(s *Subject) value { return number(s.array().GetJobId()).onlyIf(s.inArray()) }},
	{"SLURM_ARRAY_TASK_ID", func(s *Subject) value { return number(s.arrayIndex()).onlyIf(s.inArray()) }},
	{"SLURM_RESTART_COUNT", func(s *Subject) value { return nonZero(s.restarts()) }},
	{"SLURM_JOB_USER", func(s *Subject) value { return text(s.Launch.GetOwner().GetName()) }},
	{"SLURM_JOB_UID", func(s *Subject) value { return number(s.Launch.GetOwner().GetUid()) }},
	{"SLURM_JOB_GID", func(s *Subject) value { return number(s.Launch.GetOwner().GetGroup().GetGid()) }},
	{"SLURM_JOB_PARTITION", func(s *Subject) value { return text(s.Launch.GetPartition()) }},
	{"SLURM_JOB_NODELIST SLURM_NODELIST", func(s *Subject) value { return text(s.Launch.GetNodes()) }},
}

func nodeName(s *Subject) value    { return text(s.Node) }
func clusterName(s *Subject) value { return text(s.Cluster) }
func jobGPUs(s *Subject) value     { return nonEmpty(commaList(placement.Indexes(s.GPUs))) }

// topologyAddress leaves out the switches above a node that is in a block, since programs that rank nodes by their blocks
// look for just the pattern block.node.
func topologyAddress(s *Subject) value {
	if s.Block != "" {
		return text(s.Block + "." + s.Node)
	}
	return text(strings.Join(append(slices.Clone(s.Switches), s.Node), "."))
}

func topologyPattern(s *Subject) value {
	if s.Block != "" {
		return text("block.node")
	}
	return text(strings.Repeat("switch.", len(s.Switches)) + "node")
}

func jobTasksPerNode(s *Subject) value {
	if s.requestsTasks() {
		return perNode(s.Launch.GetAllocations(), (*rpc.Allocation).GetTasks)
	}
	// mpirun starts this many ranks, so a job that names no tasks may fill the CPUs that it asked for with them.
	cpusPerTask := max(s.resources().GetCpusPerTask(), 1)
	return perNode(s.Launch.GetAllocations(), func(a *rpc.Allocation) uint32 { return max(cores.AskedCPUs(s.resources(), a)/cpusPerTask, 1) })
}

func stepTasksPerNode(s *Subject) value {
	return perNode(s.Task.Layout.GetNodes(), func(p *peer.Placement) uint32 { return uint32(len(p.GetRanks())) })
}

// Exactly one of the three variables for memory is set: the one that matches how the job asked for it.

func memoryPerNode(s *Subject) value {
	_, asked := s.resources().GetMemory().(*rpc.Resources_MemoryPerNodeMb)
	return number(s.here().GetMemoryMb()).onlyIf(asked)
}

func memoryPerGPU(s *Subject) value {
	_, asked := s.resources().GetMemory().(*rpc.Resources_MemoryPerGpuMb)
	return number(s.resources().GetMemoryPerGpuMb()).onlyIf(asked)
}

// memoryPerCPU is also for a job that did not ask for memory.
func memoryPerCPU(s *Subject) value {
	switch s.resources().GetMemory().(type) {
	case *rpc.Resources_MemoryPerCpuMb:
		return number(s.resources().GetMemoryPerCpuMb())
	case nil:
		return number(s.here().GetMemoryMb() / uint64(max(s.here().GetCpus(), 1)))
	default:
		return value{}
	}
}

// perNode writes a count for each node in Slurm's way: 2(x3),1.
func perNode[Node any](nodes []Node, count func(Node) uint32) value {
	counts := make([]uint32, len(nodes))
	for i, node := range nodes {
		counts[i] = count(node)
	}
	return text(cores.FormatPerNode(counts))
}
