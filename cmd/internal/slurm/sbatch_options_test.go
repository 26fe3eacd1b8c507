package slurm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/cmd/internal/getopt"
)

const emptyScript = "#!/bin/sh\n"

func TestSbatchOptionsForSetsOfNodes(t *testing.T) {
	f := serve(t, &fake{})
	for line, want := range map[string]string{
		"sbatch -N 2-8:2 --contiguous":        `resources{min_nodes:2 max_nodes:8 node_counts:[2,4,6,8] contiguous:true}`,
		"sbatch -N 1,4 -N2":                   `resources{min_nodes:2}`,
		"sbatch -O -n20":                      `resources{tasks:20 overcommit:true}`,
		"sbatch -C [a|b] --batch=a --extra=x": `resources{constraint:"[a|b]" batch_features:"a"} extra:"x"`,
		"sbatch --segment=2 --spread-segments --consolidate-segments": `resources{segment_nodes:2 spread_segments:true consolidate_segments:true}`,
		"sbatch --signal=rb:USR1@30":                                  `warning{signal{number:10 target:SIGNAL_TARGET_SCRIPT} lead{seconds:30}} resources{reservation_notice{seconds:30}}`,
		"sbatch --signal=R:USR1 --signal=USR1":                        `warning{signal{number:10} lead{seconds:60}}`,
		"sbatch --requeue=expedite --no-requeue":                      `no_requeue:true`,
		"sbatch --requeue=expedite --oom-kill-step=0 --stepmgr":       `requeue:true auto_resume:true`,
		"SBATCH_WAIT4SWITCH=2 SBATCH_REQUEUE=1 sbatch --switches=1":   `resources{max_switches:1 switch_wait{seconds:120}} requeue:true`,
		"sbatch -G4 --gpus-per-node=2 --gpus-per-task=1 -N1-3":        `resources{min_nodes:1 max_nodes:3 gpus:4 gpus_per_node:2 gpus_per_task:1}`,
	} {
		request, _ := f.submit(t, line, emptyScript)
		compareSpec(t, line, request.GetSpec(), want)
	}
	if request, _ := f.submit(t, "SLURM_UMASK=027 sbatch", emptyScript); request.GetSpec().GetUmask() != 0o27 {
		t.Errorf("SLURM_UMASK gives %o", request.GetSpec().GetUmask())
	}
	for options, words := range map[string]string{
		"-N 4:2":            `"4:2" is not a valid node count`,
		"--signal=R:B:USR1": "Invalid --signal specification",
		"--requeue=now":     "is not expedite",
		"--qos=a,b":         "only one quality of service",
		"--reservation=a,b": "only one reservation",
		"--oom-kill-step":   "srun --kill-on-bad-exit",
		"--image=x":         "unrecognized option '--image=x'\nTry ",
	} {
		f.refuses(t, "sbatch "+options, emptyScript, 255, words)
	}
	f.refuses(t, "SLURM_EXIT_ERROR=42 sbatch -G1 -N2", emptyScript, 42, "without a GPU")
	f.refuses(t, "sbatch -L a|b", emptyScript, 1, "a choice of licences with | is not supported")
}

// Slurm 22.05 refuses each of these too, but for the first, to which it gives more tasks than were asked for.
func TestSbatchRefusesGPUCountsThatContradict(t *testing.T) {
	f := serve(t, &fake{})
	for options, words := range map[string]string{
		"-G4 --gpus-per-node=2 -n1":                                  "need 2 nodes, and --ntasks=1 leaves some without a task",
		"-G3 --gpus-per-node=2":                                      "--gpus=3 is not a multiple of --gpus-per-node=2",
		"-G1 --gres=gpu:2":                                           "--gpus=1 is not a multiple of --gres=gpu:2",
		"-G4 --gpus-per-node=2 -N3-4":                                "the number of nodes 2, which contradicts --nodes=3-4",
		"-G1 -N2":                                                    "--gpus=1 leaves some of --nodes=2 without a GPU",
		"-G3 --gpus-per-task=2":                                      "--gpus=3 is not a multiple of --gpus-per-task=2",
		"-G2 --gpus-per-task=1 -n3":                                  "the number of tasks 2, which contradicts --ntasks=3",
		"-G4 --gpus-per-task=2 -N3":                                  "leave some of --nodes=3 without a task",
		"-G4 --gpus-per-task=1 --ntasks-per-node=4 -N2":              "contradicts --nodes=2 with --ntasks-per-node=4",
		"--gpus-per-node=3 --gpus-per-task=2 -n1":                    "--gpus-per-node=3 is not a multiple of --gpus-per-task=2",
		"--gpus-per-node=2 --gpus-per-task=1 --ntasks-per-node=1":    "on a node 2, which contradicts --ntasks-per-node=1",
		"--gpus-per-node=2 --gpus-per-task=1 -n1":                    "on a node 2, which contradicts --ntasks=1",
		"--gpus-per-node=2 --gpus-per-task=1 -n4 -N1":                "contradicts --ntasks=4 with --nodes=1",
		"--gpus-per-socket=1 --sockets-per-node=1 --gpus-per-node=2": "--gpus-per-socket=1 with --sockets-per-node=1 contradicts --gpus-per-node=2",
		"--gpus-per-socket=1 --sockets-per-node=2 --gpus-per-task=2": "--gpus-per-socket=1 is not a multiple of --gpus-per-task=2",
		"--ntasks-per-gpu=2 -n3":                                     "--ntasks=3 is not a multiple of --ntasks-per-gpu=2",
		"-G a:2 --gpus-per-node=b:1":                                 "--gpus asks for a and --gpus-per-node for b",
	} {
		f.refuses(t, "sbatch "+options, emptyScript, 1, words)
	}
}

func TestSbatchExportFile(t *testing.T) {
	f, dir := serve(t, &fake{}), t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	good := write("good", "A=1\x00B=two\nlines\x00SLURM_JOB_ID=5\x00QUORATE_TOKEN=secret\x00\n")
	request, _ := f.submit(t, "A=0 C=3 D=4 sbatch --export=ALL,D --export-file="+good, emptyScript)
	var got []string
	for _, entry := range request.GetEnvironment() {
		if text := string(entry); !strings.HasPrefix(text, "QUORATE_SOCKET=") && !strings.HasPrefix(text, "SLURM_EXPORT_ENV=") {
			got = append(got, text)
		}
	}
	if want := []string{"A=1", "B=two\nlines", "D=4"}; !slices.Equal(got, want) {
		t.Errorf("the job gets %q; want %q", got, want)
	}
	for name, words := range map[string]string{
		write("bad", "A=1\x00junk"):                     "entry 2 is not NAME=value",
		write("large", "A="+strings.Repeat("x", 2<<20)): "is larger than 2 MiB",
		"missing": "no such file",
		"1":       "descriptor 1 is a standard stream",
		"9999":    "descriptor 9999 is not open",
	} {
		f.refuses(t, "sbatch --export-file="+name, emptyScript, 1, words)
	}
}

// The names are those of the manual page of Slurm 25.11. Each row of the table works, or says why it is ignored or refused.
func TestSbatchKnowsEachOptionAndVariableOfTheManual(t *testing.T) {
	const options = `account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment consolidate-segments constraint
		container container-id contiguous core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency
		distribution error exclude exclusive export export-file extra extra-node-info get-user-env gid gpu-bind gpu-freq gpus gpus-per-node
		gpus-per-socket gpus-per-task gres gres-flags help hint hold ignore-pbs input job-name kill-on-invalid-dep licenses mail-type mail-user
		mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nice no-kill no-requeue nodefile nodelist nodes ntasks ntasks-per-core
		ntasks-per-gpu ntasks-per-node ntasks-per-socket oom-kill-step open-mode output overcommit oversubscribe parsable partition prefer
		priority profile propagate qos quiet reboot requeue reservation resources resv-ports segment signal sockets-per-node spread-job
		spread-segments stepmgr switches test-only thread-spec threads-per-core time time-min tmp tres-bind tres-per-task uid usage
		use-min-nodes verbose version wait wait-all-nodes wckey wrap`
	const variables = `ACCOUNT ACCTG_FREQ ARRAY_INX BATCH BURST_BUFFER CLUSTERS CONSOLIDATE_SEGMENTS CONSTRAINT CONTAINER CONTAINER_ID CORE_SPEC
		CPUS_PER_GPU DEBUG DELAY_BOOT DISTRIBUTION ERROR EXCLUSIVE EXPORT GET_USER_ENV GPU_BIND GPU_FREQ GPUS GPUS_PER_NODE GPUS_PER_TASK GRES
		GRES_FLAGS HINT IGNORE_PBS INPUT JOB_NAME MEM_BIND MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE NETWORK NO_KILL NO_REQUEUE OPEN_MODE OUTPUT
		OVERCOMMIT PARTITION POWER PROFILE QOS REQ_SWITCH REQUEUE RESERVATION SEGMENT_SIZE SIGNAL SPREAD_JOB SPREAD_SEGMENTS THREAD_SPEC
		THREADS_PER_CORE TIMELIMIT TRES_BIND TRES_PER_TASK USE_MIN_NODES WAIT WAIT_ALL_NODES WCKEY`
	table := Describe("sbatch").Options
	for name := range strings.FieldsSeq(options) {
		if !slices.ContainsFunc(table, func(o getopt.Option) bool { return slices.Contains(o.Long, name) }) {
			t.Errorf("--%s is unknown", name)
		}
	}
	for name := range strings.FieldsSeq(variables) {
		if !slices.ContainsFunc(table, func(o getopt.Option) bool { return slices.Contains(o.Variables, "SBATCH_"+name) }) {
			t.Errorf("SBATCH_%s is not read", name)
		}
	}
}
