package srun

import (
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestOptionsBeatWhatAStepInherits(t *testing.T) {
	const (
		four    = "SLURM_JOB_ID=1 SLURM_JOB_NUM_NODES=2 SLURM_NTASKS=4 SLURM_MEM_PER_NODE=100"
		wide    = four + " SLURM_CPUS_PER_TASK=2"
		told    = four + " SLURM_CPU_BIND=quiet,mask_cpu:0x1,0x2 SLURM_CPU_BIND_VERBOSE=quiet SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x1,0x2"
		perNode = four + " SLURM_NTASKS_PER_NODE=2 SLURM_GPUS_PER_TASK=a100:1"
	)
	for _, test := range []struct{ job, options, want string }{
		{four, "", "tasks: 4 min_nodes: 2"},
		{four, "-n1", "tasks: 1 min_nodes: 1"},
		{four, "-N1", "tasks: 4 min_nodes: 1"},
		{four, "-w node2 -n2 --exclusive", `tasks: 2 min_nodes: 1 required_nodes: "node2" exact: true exclusive: true`},
		{four, "-x node1", `tasks: 4 excluded_nodes: "node1"`},
		{four, "-N 1,3", "tasks: 4 min_nodes: 1 max_nodes: 1"},
		{four, "--ntasks-per-node=1 -m cyclic:block", "tasks_per_node: 1 min_nodes: 2 cyclic: true socket_distribution: CPU_DISTRIBUTION_BLOCK"},
		{wide + " SRUN_CPUS_PER_TASK=3", "--mem=1G", "tasks: 4 min_nodes: 2 cpus_per_task: 3 memory_per_node_mb: 1024"},
		{four + " SLURM_DISTRIBUTION=cyclic", "", "tasks: 4 min_nodes: 2 cyclic: true"},
		{four + " SLURM_DISTRIBUTION=cyclic", "-m block", "tasks: 4 min_nodes: 2"},
		{four, "--pty", "tasks: 4 min_nodes: 2 overlap: true cpu_binding {kind: KIND_NONE}"},
		{four, "--pty -G1", "tasks: 4 min_nodes: 2 gpus: 1 cpu_binding {kind: KIND_NONE}"},
		{wide, "", "tasks: 4 min_nodes: 2 cpus_per_task: 2"},
		{wide, "-c1", "tasks: 4 min_nodes: 2 cpus_per_task: 1"},
		{wide, "--whole", "tasks: 4 min_nodes: 2"},
		{wide + " SLURM_MEM_BIND=local SLURM_GPU_BIND=closest", "-n2 -J app /usr/bin/orted", "tasks: 2 min_nodes: 2 cpu_binding {kind: KIND_NONE}"},
		{wide + " SRUN_CPUS_PER_TASK=2 SLURM_CPU_BIND=cores", "-n2 --external-launcher", "tasks: 2 min_nodes: 2 overlap: true overcommit: true cpu_binding {kind: KIND_NONE}"},
		{wide + " SRUN_CPUS_PER_TASK=2", "--whole", "tasks: 4 min_nodes: 2"},
		{four + " SLURM_CPU_BIND= SLURM_HINT= SLURM_MEM_BIND= SLURM_GPU_BIND=", "", "tasks: 4 min_nodes: 2"},
		{four + " SLURM_CPUS_PER_GPU=4", "-n1 -G1", "tasks: 1 min_nodes: 1 gpus: 1 cpus_per_gpu: 4"},
		{four + " SLURM_GPUS_PER_NODE=2", "--ntasks-per-gpu=1", "tasks_per_node: 2 min_nodes: 2 gpus_per_node: 2 tasks_per_gpu: 1 gpu_binding {kind: KIND_SINGLE count: 1}"},
		{four, "-B 2:4:1", "tasks: 4 min_nodes: 2 threads_per_core: 1"},
		{four + " SLURM_THREADS_PER_CORE=1", "--hint=multithread", "tasks: 4 min_nodes: 2 threads_per_core: 2147483647"},
		{told, "", "tasks: 4 min_nodes: 2"},
		{four + " SLURM_CPU_BIND=verbose", "--cpu-bind=cores", "tasks: 4 min_nodes: 2 cpu_binding {kind: KIND_CORES verbose: true}"},
		{four, "--cpu-bind=V,map_cpu:0*2,0x10", "tasks: 4 min_nodes: 2 cpu_binding {kind: KIND_CPU_LIST verbose: true sets {ids: 0 repeat: 2} sets {ids: 16}}"},
		{four, "--cpu_bind=mask_ldom:3,c,verbose", "tasks: 4 min_nodes: 2 cpu_binding {kind: KIND_LDOM_LIST verbose: true sets {ids: [0, 1]} sets {ids: [2, 3]}}"},
		{four + " SLURM_HINT=nomultithread", "--mem-bind=p,map_mem:1", "tasks: 4 min_nodes: 2 threads_per_core: 1 memory_binding {kind: KIND_LIST prefer: true sets {ids: 1}}"},
		{four + " SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=2", "", "tasks: 4 min_nodes: 2 plane_size: 2"},
		{four + " SLURM_NTASKS_PER_GPU=2", "", "tasks: 4 min_nodes: 2 gpu_binding {kind: KIND_SINGLE count: 2}"},
		{four, "--tres-per-task=cpu=2,gres/gpu:a100=1 --accel-bind=g", `tasks: 4 min_nodes: 2 cpus_per_task: 2 gpus_per_task: 1 gpu_type: "a100" gpu_binding {kind: KIND_CLOSEST}`},
		{perNode, "", "tasks: 4 min_nodes: 2 tasks_per_node: 2 gpus_per_task: 1"},
		{perNode, "-N1", "min_nodes: 1 tasks_per_node: 2 gpus_per_task: 1"},
		{perNode, "-N2 -n2 --input none", "tasks: 2 min_nodes: 2 gpus_per_task: 1"},
		{perNode, "-n2 --gpus-per-task=2", "tasks: 2 min_nodes: 2 gpus_per_task: 2"},
		{perNode, "-n2 --gres=gpu:1", "tasks: 2 min_nodes: 2 gpus_per_node: 1"},
		{perNode, "-n2 --gres=none", "tasks: 2 min_nodes: 2 no_gpus: true"},
		{perNode, "-n2 -J app /usr/bin/hydra_pmi_proxy", "tasks: 2 min_nodes: 2 cpu_binding {kind: KIND_NONE}"},
	} {
		s := newCommand(console.New("srun", strings.Fields(test.job), nil, io.Discard, io.Discard))
		line, err := s.table.Scan(append(strings.Fields(test.options), "app"), true)
		if err == nil {
			err = s.read(line)
		}
		want := &peer.StepShape{}
		if err != nil || prototext.Unmarshal([]byte(`name: "app" `+test.want), want) != nil {
			t.Fatalf("%s: %v", test.options, err)
		}
		if diff := cmp.Diff(want, s.shapeInJob(s.Environment), protocmp.Transform(), protocmp.IgnoreFields(want, "inherits_nodes", "inherits_tasks")); diff != "" {
			t.Errorf("%s srun %s: -want +got:\n%s", test.job, test.options, diff)
		}
	}
}

func TestOutsideAJobVariablesGiveTheCounts(t *testing.T) {
	for _, test := range []struct {
		variables, options    string
		nodes, tasks, perNode uint32
	}{
		{"SLURM_JOB_NUM_NODES=2 SLURM_NTASKS=4", "", 2, 4, 0},
		{"SLURM_JOB_NUM_NODES=2 SLURM_NTASKS=4", "-N3 -n6", 3, 6, 0},
		{"SLURM_NPROCS=3 SLURM_NTASKS=5 SLURM_NNODES=2", "", 0, 5, 0},
		{"SLURM_NTASKS_PER_NODE=2", "-N2", 2, 0, 2},
	} {
		s := newCommand(console.New("srun", strings.Fields(test.variables), nil, io.Discard, io.Discard))
		line, err := s.table.Scan(append(strings.Fields(test.options), "app"), true)
		if err == nil {
			err = s.read(line)
		}
		if err != nil {
			t.Fatalf("%s: %v", test.variables, err)
		}
		if got := s.jobSpec().Resources; got.MinNodes != test.nodes || got.Tasks != test.tasks || got.TasksPerNode != test.perNode {
			t.Errorf("%s srun %s asks for %v", test.variables, test.options, got)
		}
	}
}

func TestTypesOfMPI(t *testing.T) {
	for words, want := range map[string]string{
		"app":                     "pmi pmix",
		"--mpi=pmix app":          "pmi pmix required",
		"--mpi=PMIX_v3 app":       "pmi pmix required",
		"--mpi=pmi2 app":          "pmi",
		"--mpi=none app":          "",
		"--pty app":               "",
		"--pty --mpi=pmix app":    "pmi pmix required",
		"/opt/bin/orted":          "pmi",
		"--external-launcher app": "",
		"--mpi=pmixx app":         "refused",
		"--mpi=cray_shasta app":   "refused",
	} {
		s := &command{}
		line, _ := s.options().Scan(strings.Fields(words), true)
		err := getopt.Apply(line.Uses)
		s.program = line.Operands
		var got []string
		for i, holds := range []bool{s.servesPMI(), s.pmix() != nil, s.pmix().GetRequired()} {
			if holds {
				got = append(got, []string{"pmi", "pmix", "required"}[i])
			}
		}
		if err != nil {
			got = []string{"refused"}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", words, got, want)
		}
	}
}

func TestTasksLinesDoNotMix(t *testing.T) {
	long := strings.Repeat("x", longestLine+1)
	for want, p := range map[string]*printer{
		"one\ntwo\nthree\n" + long + "yfour":                         {},
		" 1: one\n 0: two\n 0: three\n 0: " + long + "y\n 1: four\n": {labelWidth: 2},
		"tone\nfourwo\nthree\n" + long + "y":                         {immediate: true},
		"one\nfour":                                                  {only: new(uint32(1))},
	} {
		var out strings.Builder
		p.out, p.mu, p.held, p.midLine = &out, &sync.Mutex{}, map[uint32][]byte{}, map[uint32]bool{}
		for _, err := range []error{
			p.print(0, []byte("t")), p.print(1, []byte("one\nfour")), p.print(0, []byte("wo\nthree\n")),
			p.print(0, []byte(long)), p.print(0, []byte("y")), p.flush(0), p.flush(1), p.flush(1),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if out.String() != want {
			t.Errorf("got %q, want %q", strings.ReplaceAll(out.String(), long, "..."), strings.ReplaceAll(want, long, "..."))
		}
	}
}

func TestAStepsOutcomeIsItsCauseWhicheverNodeEndsFirst(t *testing.T) {
	const cancelled = rpc.JobState_JOB_STATE_CANCELLED
	for _, cause := range []rpc.JobState{cancelled, rpc.JobState_JOB_STATE_TIMEOUT, rpc.JobState_JOB_STATE_OUT_OF_MEMORY} {
		for _, order := range [][]rpc.JobState{{cause, cancelled, 0}, {cancelled, 0, cause}, {0, cause, cancelled}} {
			var got rpc.JobState
			for _, next := range order {
				got = joinOutcomes(got, next)
			}
			if got != cause {
				t.Errorf("%v gives %v", order, got)
			}
		}
	}
}
