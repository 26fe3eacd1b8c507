package agent

import (
	"bytes"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func arrayTask() *peer.Launch {
	here := &rpc.Allocation{Tasks: 4, Cpus: 8, MemoryMb: 1024, GpuIndexes: []uint32{0, 2}}
	return &peer.Launch{
		Spec: &rpc.JobSpec{Name: "a%j", Account: "research", WorkDir: []byte("/home/alice"), Resources: &rpc.Resources{
			Tasks: 6, CpusPerTask: 2, Memory: &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: 1024},
		}},
		Owner:     &rpc.User{Uid: 20001, Name: "alice", Group: &rpc.Group{Gid: 20002}},
		Array:     &rpc.ArrayInfo{JobId: 2, Tasks: []*rpc.TaskRange{{First: 8, Last: 8}}, Count: 3, Span: &rpc.TaskRange{First: 2, Last: 8, Step: 3}},
		Partition: "short", Nodes: "node[1-3]", First: true,
		Allocation: here, Allocations: []*rpc.Allocation{here, {Tasks: 1, Cpus: 2}, {Tasks: 1, Cpus: 2}},
	}
}

func TestFileNames(t *testing.T) {
	p := &planner{node: "node1"}
	for _, c := range []struct {
		array         bool
		pattern, want string
	}{
		{false, "", "/home/alice/slurm-9.out"},
		{true, "", "/home/alice/slurm-2_8.out"},
		{false, "/j%j_A%A_a%a_x%x_u%u_N%N_6j%6j_J%J_n%n_t%t_s%s", "/j9_A9_a4294967294_xa%j_ualice_Nnode1_6j000009_J9_n0_t0_sbatch"},
		{true, "../%4a_%20A_%5u_%04j", "/home/alice/../0008_0000000002_alice_0009"},
		{false, "/pct%%j_%z_\xff%", "/pct%j_%z_\xff%"},
		{false, `/bs\%j_%j`, "/bs%j_%j"},
	} {
		launch := arrayTask()
		launch.Spec.Stdout = []byte(c.pattern)
		if !c.array {
			launch.Array = nil
		}
		script := p.plan(&peer.AttemptId{JobId: 9, Attempt: 1}, launch).GetScript()
		if string(script.GetStdout()) != c.want || string(script.GetStderr()) != c.want {
			t.Errorf("%q gives %q and %q, want %q", c.pattern, script.GetStdout(), script.GetStderr(), c.want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	p := &planner{node: "node1", settings: &peer.NodeSettings{Config: &rpc.Config{Prolog: "/prolog"}, Switches: []string{"core", "s1"}}}
	launch := arrayTask()
	launch.RanBefore = true
	launch.Environment = bytes.Fields([]byte("SLURM_JOB_ID=77 SLURM_FOO=1 SLURM_MEM_PER_CPU=5 LD_PRELOAD=mine"))
	plan := p.plan(&peer.AttemptId{JobId: 9, Attempt: 3}, launch)
	got := map[string]string{}
	for _, entry := range plan.GetScript().GetEnvironment() {
		name, value, _ := strings.Cut(string(entry), "=")
		got[name] = value
	}
	for entry := range strings.FieldsSeq(`SLURM_JOB_ID=9 SLURM_FOO=1 SLURM_MEM_PER_CPU= SLURM_MEM_PER_NODE=1024 SLURM_RESTART_COUNT=2
		SLURM_NTASKS=6 SLURM_TASKS_PER_NODE=4,1(x2) SLURM_JOB_CPUS_PER_NODE=8,2(x2) SLURM_CPUS_PER_TASK=2 SLURM_NNODES=3
		CUDA_VISIBLE_DEVICES=0,2 SLURM_GPUS_ON_NODE=2 SLURM_ARRAY_JOB_ID=2 SLURM_ARRAY_TASK_ID=8 SLURM_ARRAY_TASK_STEP=3
		SLURM_TOPOLOGY_ADDR=core.s1.node1 SLURM_TOPOLOGY_ADDR_PATTERN=switch.switch.node SLURM_NTASKS_PER_NODE=`) {
		if name, want, _ := strings.Cut(entry, "="); got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	if plan.GetScript().GetTruncate() {
		t.Error("a second run empties the output of the first")
	}
	prolog := strings.Join(plan.GetProlog().GetEnvironment(), " ")
	if !strings.Contains(prolog, "SLURM_ARRAY_TASK_ID=8") || !strings.Contains(prolog, "SLURM_JOB_ACCOUNT=research") ||
		strings.Contains(prolog, "LD_PRELOAD") || strings.Contains(prolog, "SLURM_FOO") {
		t.Errorf("the prolog gets %s", prolog)
	}
}

func TestAKeeperGetsTheJobsOptionsButNotItsScriptTwice(t *testing.T) {
	launch := arrayTask()
	launch.Script, launch.Environment, launch.Spec.Arguments = []byte("true"), [][]byte{[]byte("A=1")}, [][]byte{[]byte("x")}
	launch.Spec.Dialect = 99
	plan := new(planner).plan(&peer.AttemptId{JobId: 9, Attempt: 1}, launch)
	kept := plan.GetLaunch()
	if kept.GetSpec().GetDialect() != 99 || kept.GetSpec().GetResources().GetCpusPerTask() != 2 ||
		kept.GetScript() != nil || kept.GetEnvironment() != nil || kept.GetSpec().GetArguments() != nil {
		t.Errorf("the keeper gets %v", kept)
	}
	if string(plan.GetScript().GetText()) != "true" || len(plan.GetScript().GetArguments()) != 1 || len(launch.GetEnvironment()) != 1 {
		t.Errorf("the script is %v, and the launch has become %v", plan.GetScript(), launch)
	}
}
