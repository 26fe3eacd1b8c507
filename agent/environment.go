package agent

import (
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
)

// A job that is submitted from another would otherwise mistake these of its parent's for its own.
var neverInherited = []string{
	"SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_GPU", "SLURM_RESTART_COUNT",
	"SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_TASK_PID",
}

// siteEnvironment is what every program of the site's gets.
func (p *planner) siteEnvironment() (v step.Variables) {
	v.Text("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PATH")
	v.Text(p.node, "SLURMD_NODENAME")
	v.Text(p.settings.GetConfig().GetName(), "SLURM_CLUSTER_NAME")
	v.TextIf(p.socket, "QUORATE_SOCKET")
	return v
}

// accountName is what sacctmgr takes for one. Where associations are not enforced, a job may name any text.
var accountName = regexp.MustCompile(`^\w[\w.+@-]{0,63}$`)

// hookEnvironment is for programs that run as root, so it holds no free text of the user's.
func (p *planner) hookEnvironment(j job, kind string) step.Variables {
	v := slices.Concat(p.siteEnvironment(), j.identity(), j.gpus(p.selectGPUs(j, nil)))
	v.TextIf(accountName.FindString(j.GetSpec().GetAccount()), "SLURM_JOB_ACCOUNT")
	v.Text(kind+"_slurmd", "SLURM_SCRIPT_CONTEXT")
	return v
}

// identity is what the script, the prolog and the epilog all get.
func (j job) identity() (v step.Variables) {
	v.Number(j.id.GetJobId(), "SLURM_JOB_ID", "SLURM_JOBID")
	if j.GetArray() != nil {
		v.Number(j.GetArray().GetJobId(), "SLURM_ARRAY_JOB_ID")
		v.Number(uint64(step.ArrayIndex(j.Launch)), "SLURM_ARRAY_TASK_ID")
	}
	v.CountIf(max(j.id.GetAttempt(), 1)-1, "SLURM_RESTART_COUNT")
	v.Text(j.GetOwner().GetName(), "SLURM_JOB_USER")
	v.Number(uint64(j.GetOwner().GetUid()), "SLURM_JOB_UID")
	v.Number(uint64(j.GetOwner().GetGroup().GetGid()), "SLURM_JOB_GID")
	v.Text(j.GetPartition(), "SLURM_JOB_PARTITION")
	v.Text(j.GetNodes(), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	return v
}

func (j job) gpus(selected []*wire.Gpu) (v step.Variables) {
	v.TextIf(step.List(j.GetAllocation().GetGpuIndexes()), "SLURM_JOB_GPUS")
	v.Devices(selected)
	return v
}

func (p *planner) defaultEnvironment(gpus []*wire.Gpu) (v step.Variables) {
	v.Text("/tmp", "TMPDIR")
	v.TextIf(p.socket, "QUORATE_SOCKET")
	if slices.ContainsFunc(gpus, func(gpu *wire.Gpu) bool { return gpu.GetVariable() == step.NVIDIAVariable }) {
		v.Text("PCI_BUS_ID", "CUDA_DEVICE_ORDER") // CUDA would otherwise number the fastest first.
	}
	return v
}

// jobEnvironment describes the whole job, which only its first node can.
func (p *planner) jobEnvironment(j job) step.Variables {
	spec := j.GetSpec()
	v := append(j.identity(), j.resources()...)
	v.Text(p.settings.GetConfig().GetName(), "SLURM_CLUSTER_NAME")
	v.Text(spec.GetName(), "SLURM_JOB_NAME")
	v.TextIf(spec.GetAccount(), "SLURM_JOB_ACCOUNT")
	v.TextIf(spec.GetQos(), "SLURM_JOB_QOS")
	v.TextIf(string(spec.GetSubmitDir()), "SLURM_SUBMIT_DIR")
	v.TextIf(spec.GetSubmitHost(), "SLURM_SUBMIT_HOST")
	v.Text("(null)", "SLURM_NODE_ALIASES")
	if addresses := j.GetAddresses(); len(addresses) > 0 {
		v.Text(p.node+"="+addresses[0], "QUORATE_FIRST_NODE")
	}
	if array := j.GetArray(); array != nil {
		v.Number(uint64(array.GetCount()), "SLURM_ARRAY_TASK_COUNT")
		v.Number(uint64(array.GetSpan().GetFirst()), "SLURM_ARRAY_TASK_MIN")
		v.Number(uint64(array.GetSpan().GetLast()), "SLURM_ARRAY_TASK_MAX")
		v.Number(uint64(max(array.GetSpan().GetStep(), 1)), "SLURM_ARRAY_TASK_STEP")
	}
	return v
}

// nodeEnvironment describes the job's part of this node.
func (p *planner) nodeEnvironment(j job, gpus []*wire.Gpu) step.Variables {
	v, switches := j.gpus(gpus), p.settings.GetSwitches()
	v.Text(p.node, "SLURMD_NODENAME")
	v.Text("0", "SLURM_PRIO_PROCESS")
	v.Number(uint64(j.GetAllocation().GetCpus()), "SLURM_CPUS_ON_NODE")
	v.CountIf(uint32(len(j.GetAllocation().GetGpuIndexes())), "SLURM_GPUS_ON_NODE")
	v.Text(strings.Join(append(slices.Clone(switches), p.node), "."), "SLURM_TOPOLOGY_ADDR")
	v.Text(strings.Repeat("switch.", len(switches))+"node", "SLURM_TOPOLOGY_ADDR_PATTERN")
	return v
}

// scriptEnvironment is the submitted environment followed by Slurm's variables, which override it.
func (p *planner) scriptEnvironment(j job, plan *wire.Plan) step.Variables {
	dropped := slices.Concat(neverInherited, step.Superseded(plan.GetGpus()))
	v := slices.Concat(step.Inherited(j.GetEnvironment(), dropped...), plan.GetJobEnvironment(), plan.GetNodeEnvironment())
	v.Text("BATCH", "ENVIRONMENT")
	v.Text(p.node, "HOSTNAME")
	v.Text("0", "SLURM_GTIDS", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_PROCID")
	return v
}

func (j job) resources() (v step.Variables) {
	asked, here, all := j.GetSpec().GetResources(), j.GetAllocation(), j.GetAllocations()
	v.Number(uint64(len(all)), "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	v.Text(step.PerNode(all, (*rpc.Allocation).GetCpus), "SLURM_JOB_CPUS_PER_NODE")
	if asked.GetTasks() == 0 && asked.GetTasksPerNode() == 0 {
		// mpirun starts this many ranks, so a job that names no tasks may fill its CPUs with them.
		v.Text(step.PerNode(all, func(a *rpc.Allocation) uint32 {
			return max(a.GetCpus()/max(asked.GetCpusPerTask(), 1), 1)
		}), "SLURM_TASKS_PER_NODE")
	} else {
		var tasks uint32
		for _, allocation := range all {
			tasks += allocation.GetTasks()
		}
		v.CountIf(tasks, "SLURM_NTASKS", "SLURM_NPROCS")
		v.Text(step.PerNode(all, (*rpc.Allocation).GetTasks), "SLURM_TASKS_PER_NODE")
	}
	v.CountIf(asked.GetTasksPerNode(), "SLURM_NTASKS_PER_NODE")
	v.CountIf(asked.GetCpusPerTask(), "SLURM_CPUS_PER_TASK")
	v.CountIf(asked.GetGpus(), "SLURM_GPUS")
	v.CountIf(asked.GetGpusPerNode(), "SLURM_GPUS_PER_NODE")
	v.CountIf(asked.GetGpusPerTask(), "SLURM_GPUS_PER_TASK")
	v.CountIf(asked.GetCpusPerGpu(), "SLURM_CPUS_PER_GPU")
	v.TextIf(asked.GetReservation(), "SLURM_JOB_RESERVATION")
	switch asked.GetMemory().(type) {
	case *rpc.Resources_MemoryPerNodeMb:
		v.Number(here.GetMemoryMb(), "SLURM_MEM_PER_NODE")
	case *rpc.Resources_MemoryPerGpuMb:
		v.Number(asked.GetMemoryPerGpuMb(), "SLURM_MEM_PER_GPU")
	case *rpc.Resources_MemoryPerCpuMb:
		v.Number(asked.GetMemoryPerCpuMb(), "SLURM_MEM_PER_CPU")
	default:
		v.Number(here.GetMemoryMb()/uint64(max(here.GetCpus(), 1)), "SLURM_MEM_PER_CPU")
	}
	return v
}
