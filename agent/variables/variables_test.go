package variables

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestEveryDialectHasTables(t *testing.T) {
	for number, name := range rpc.Dialect_name {
		if d := dialects[rpc.Dialect(number)]; d == nil || len(d.job) == 0 || d.gpuMarker == "" {
			t.Errorf("%s has no variables", name)
		}
	}
}

func TestATaskIsToldItsStepAndItsOwnGPUs(t *testing.T) {
	s := &Subject{
		Key: wire.Key{Job: 9, Attempt: 1}, Node: "node2",
		GPUs: []*wire.Gpu{{Index: 1, Variable: AMDDevices}, {Index: 3, Variable: AMDDevices, Ordinal: 1}},
		Task: layout.Task{NodeIndex: 1, Local: 1, Layout: &peer.Layout{
			Step: 4, Shape: &peer.StepShape{Cyclic: true, GpusPerTask: 1},
			Nodes: []*peer.Placement{{Node: "node1", Ranks: []uint32{0, 2}}, {Node: "node2", Ranks: []uint32{1, 3}, Cpus: 2, Gpus: []uint32{1, 3}}},
		}},
	}
	s.Placed = []placement.Task{{CPUs: placement.CPUs{{Threads: []uint32{0, 4}}}, GPUs: s.GPUs[:1]}, {CPUs: placement.CPUs{{Threads: []uint32{1}}}, GPUs: s.GPUs[1:]}}
	sent := bytes.Fields([]byte("KEPT=1 SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=0"))
	got := slices.Concat(s.InheritedByTask(sent), s.OfStep(), s.OfTask()).Strings()
	want := strings.Fields(`KEPT=1 SLURM_CPU_BIND=quiet,mask_cpu:0x11,0x2 SLURM_CPU_BIND_VERBOSE=quiet SLURM_CPU_BIND_TYPE=mask_cpu:
		SLURM_CPU_BIND_LIST=0x11,0x2 SLURM_STEP_ID=4 SLURM_STEPID=4 SLURM_STEP_NODELIST=node[1-2] SLURM_STEP_NUM_NODES=2 SLURM_NNODES=2
		SLURM_STEP_NUM_TASKS=4 SLURM_NTASKS=4 SLURM_NPROCS=4 SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_TASKS_PER_NODE=2(x2)
		SLURM_DISTRIBUTION=cyclic SLURM_NODEID=1 SLURM_CPUS_ON_NODE=2 SLURM_GTIDS=1,3 SLURM_GPUS_ON_NODE=2 SLURM_STEP_GPUS=3
		SLURM_PROCID=3 SLURM_LOCALID=1 ROCR_VISIBLE_DEVICES=1`)
	if !slices.Equal(got, want) {
		t.Errorf("got %q,\nwant %q", got, want)
	}
	if got := s.Path([]byte("/work"), "%J_%s_%n_%2t_%N"); got != "/work/9.4_4_1_03_node2" {
		t.Errorf("its file is %s", got)
	}
}

func TestAJobHasOneVariableForMemory(t *testing.T) {
	for want, resources := range map[string]*rpc.Resources{
		"SLURM_MEM_PER_CPU=256":   nil,
		"SLURM_MEM_PER_CPU=200":   {Memory: &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: 200}},
		"SLURM_MEM_PER_GPU=300":   {Memory: &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: 300}},
		"SLURM_MEM_PER_NODE=1024": {Memory: &rpc.Resources_MemoryPerNodeMb{}},
	} {
		s := &Subject{Launch: &peer.Launch{Spec: &rpc.JobSpec{Resources: resources}, Allocation: &rpc.Allocation{Cpus: 4, MemoryMb: 1024}}}
		got := slices.DeleteFunc(s.OfJob().Strings(), func(entry string) bool { return !strings.HasPrefix(entry, "SLURM_MEM_") })
		if !slices.Equal(got, []string{want}) {
			t.Errorf("{%v} gets %q, want %s", resources, got, want)
		}
	}
}
