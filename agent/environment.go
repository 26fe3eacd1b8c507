package agent

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// variables is a list of NAME=value.
type variables []string

func (v *variables) text(value string, names ...string) {
	for _, name := range names {
		*v = append(*v, name+"="+value)
	}
}

func (v *variables) number(value uint64, names ...string) {
	v.text(strconv.FormatUint(value, 10), names...)
}

// textIf and countIf leave out what was not given.
func (v *variables) textIf(value string, names ...string) {
	if value != "" {
		v.text(value, names...)
	}
}

func (v *variables) countIf(value uint32, names ...string) {
	if value != 0 {
		v.number(uint64(value), names...)
	}
}

func (v variables) bytes() [][]byte {
	entries := make([][]byte, len(v))
	for i, entry := range v {
		entries[i] = []byte(entry)
	}
	return entries
}

var (
	deviceVariables = []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}
	// A job that is submitted from another would otherwise mistake these of its parent's for its own.
	neverInherited = []string{
		"SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_GPU", "SLURM_RESTART_COUNT",
		"SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_TASK_PID",
	}
)

// siteEnvironment is what every program of the site's gets.
func (p *planner) siteEnvironment() variables {
	v := variables{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	v.text(p.node, "SLURMD_NODENAME")
	v.text(p.settings.GetConfig().GetName(), "SLURM_CLUSTER_NAME")
	v.textIf(p.socket, "QUORATE_SOCKET")
	return v
}

// hookEnvironment holds no text of the user's choosing but the account's name.
func (p *planner) hookEnvironment(j job, kind string) variables {
	v := append(p.siteEnvironment(), j.identity()...)
	v.text(kind+"_slurmd", "SLURM_SCRIPT_CONTEXT")
	return v
}

// identity is what the script, the prolog and the epilog all get.
func (j job) identity() (v variables) {
	v.number(j.id.GetJobId(), "SLURM_JOB_ID", "SLURM_JOBID")
	if index, inArray := j.task(); inArray {
		v.number(j.GetArray().GetJobId(), "SLURM_ARRAY_JOB_ID")
		v.number(uint64(index), "SLURM_ARRAY_TASK_ID")
	}
	v.countIf(max(j.id.GetAttempt(), 1)-1, "SLURM_RESTART_COUNT")
	v.text(j.GetOwner().GetName(), "SLURM_JOB_USER")
	v.number(uint64(j.GetOwner().GetUid()), "SLURM_JOB_UID")
	v.number(uint64(j.GetOwner().GetGroup().GetGid()), "SLURM_JOB_GID")
	v.textIf(j.GetSpec().GetAccount(), "SLURM_JOB_ACCOUNT")
	v.text(j.GetPartition(), "SLURM_JOB_PARTITION")
	v.text(j.GetNodes(), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	var gpus []string
	for _, index := range j.GetAllocation().GetGpus() {
		gpus = append(gpus, strconv.FormatUint(uint64(index), 10))
	}
	v.textIf(strings.Join(gpus, ","), append([]string{"SLURM_JOB_GPUS"}, deviceVariables...)...)
	return v
}

func (p *planner) defaultEnvironment() [][]byte {
	v := variables{"TMPDIR=/tmp"}
	v.textIf(p.socket, "QUORATE_SOCKET")
	return v.bytes()
}

// scriptEnvironment is the submitted environment followed by Slurm's variables, which override it.
func (p *planner) scriptEnvironment(j job) [][]byte {
	spec := j.GetSpec()
	v := append(j.identity(), j.resources()...)
	v.text("BATCH", "ENVIRONMENT")
	v.text(p.node, "HOSTNAME", "SLURMD_NODENAME")
	v.text(p.settings.GetConfig().GetName(), "SLURM_CLUSTER_NAME")
	v.text(spec.GetName(), "SLURM_JOB_NAME")
	v.textIf(spec.GetQos(), "SLURM_JOB_QOS")
	v.textIf(string(spec.GetSubmitDir()), "SLURM_SUBMIT_DIR")
	v.textIf(spec.GetSubmitHost(), "SLURM_SUBMIT_HOST")
	v.text("0", "SLURM_GTIDS", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_PROCID", "SLURM_PRIO_PROCESS")
	v.text("(null)", "SLURM_NODE_ALIASES")
	switches := p.settings.GetSwitches()
	v.text(strings.Join(append(slices.Clone(switches), p.node), "."), "SLURM_TOPOLOGY_ADDR")
	v.text(strings.Repeat("switch.", len(switches))+"node", "SLURM_TOPOLOGY_ADDR_PATTERN")
	if array := j.GetArray(); array != nil {
		v.number(uint64(array.GetCount()), "SLURM_ARRAY_TASK_COUNT")
		v.number(uint64(array.GetSpan().GetFirst()), "SLURM_ARRAY_TASK_MIN")
		v.number(uint64(array.GetSpan().GetLast()), "SLURM_ARRAY_TASK_MAX")
		v.number(uint64(max(array.GetSpan().GetStep(), 1)), "SLURM_ARRAY_TASK_STEP")
	}
	return append(inherited(j.GetEnvironment()), v.bytes()...)
}

func inherited(submitted [][]byte) [][]byte {
	dropped := neverInherited
	if slices.ContainsFunc(submitted, func(entry []byte) bool { return bytes.HasPrefix(entry, []byte("SLURM_JOB_GPUS=")) }) {
		dropped = slices.Concat(dropped, deviceVariables)
	}
	return slices.DeleteFunc(slices.Clone(submitted), func(entry []byte) bool {
		name, _, _ := bytes.Cut(entry, []byte("="))
		return slices.Contains(dropped, string(name))
	})
}

func (j job) resources() (v variables) {
	asked, here, all := j.GetSpec().GetResources(), j.GetAllocation(), j.GetAllocations()
	v.number(uint64(len(all)), "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	v.number(uint64(here.GetCpus()), "SLURM_CPUS_ON_NODE")
	v.text(perNode(all, (*rpc.Allocation).GetCpus), "SLURM_JOB_CPUS_PER_NODE")
	if asked.GetTasks() == 0 && asked.GetTasksPerNode() == 0 {
		// mpirun starts this many ranks, so a job that names no tasks may fill its CPUs with them.
		v.text(perNode(all, func(a *rpc.Allocation) uint32 {
			return max(a.GetCpus()/max(asked.GetCpusPerTask(), 1), 1)
		}), "SLURM_TASKS_PER_NODE")
	} else {
		var tasks uint32
		for _, allocation := range all {
			tasks += allocation.GetTasks()
		}
		v.countIf(tasks, "SLURM_NTASKS", "SLURM_NPROCS")
		v.text(perNode(all, (*rpc.Allocation).GetTasks), "SLURM_TASKS_PER_NODE")
	}
	v.countIf(asked.GetTasksPerNode(), "SLURM_NTASKS_PER_NODE")
	v.countIf(asked.GetCpusPerTask(), "SLURM_CPUS_PER_TASK")
	v.countIf(uint32(len(here.GetGpus())), "SLURM_GPUS_ON_NODE")
	v.countIf(asked.GetGpus(), "SLURM_GPUS")
	v.countIf(asked.GetGpusPerTask(), "SLURM_GPUS_PER_TASK")
	v.countIf(asked.GetCpusPerGpu(), "SLURM_CPUS_PER_GPU")
	v.textIf(asked.GetReservation(), "SLURM_JOB_RESERVATION")
	switch asked.GetMemory().(type) {
	case *rpc.Resources_MemoryPerNodeMb:
		v.number(here.GetMemoryMb(), "SLURM_MEM_PER_NODE")
	case *rpc.Resources_MemoryPerGpuMb:
		v.number(asked.GetMemoryPerGpuMb(), "SLURM_MEM_PER_GPU")
	case *rpc.Resources_MemoryPerCpuMb:
		v.number(asked.GetMemoryPerCpuMb(), "SLURM_MEM_PER_CPU")
	default:
		v.number(here.GetMemoryMb()/uint64(max(here.GetCpus(), 1)), "SLURM_MEM_PER_CPU")
	}
	return v
}

// perNode writes a count for each node in Slurm's way: 2(x3),1.
func perNode(allocations []*rpc.Allocation, count func(*rpc.Allocation) uint32) string {
	var runs []string
	for start, end := 0, 0; start < len(allocations); start = end {
		value := count(allocations[start])
		for end < len(allocations) && count(allocations[end]) == value {
			end++
		}
		run := strconv.FormatUint(uint64(value), 10)
		if end-start > 1 {
			run += fmt.Sprintf("(x%d)", end-start)
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ",")
}
