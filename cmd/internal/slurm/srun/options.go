package srun

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc/peer"
)

// settings are the options that srun has beyond those of a job.
type settings struct {
	jobID                             uint64
	immediate, wait                   time.Duration
	input, output, errorOutput, mpi   string
	cpuBinding                        *peer.CpuBinding
	acceleratorBinding                *peer.GpuBinding
	relative                          uint32
	exact, whole, overlap             bool
	overcommit, pty, externalLauncher bool
	label, unbuffered, killOnBadExit  bool
	quiet, quitOnInterrupt, interrupt bool
	autoResume                        bool
	multiProg, testOnly, preserveEnv  bool
	prolog, epilog                    string
	taskProlog, taskEpilog            string
}

func (s *settings) options() getopt.Table {
	const hetJobs = "there are no heterogeneous jobs"
	verbatim := func(value string) (string, error) { return value, nil }
	killOnBadExit := getopt.New("-K --kill-on-bad-exit[=0|1] $SLURM_KILL_BAD_EXIT", s.setKillOnBadExit, "end the step when a task fails")
	killOnBadExit.TakesOff = true // It overrides the site's kill_on_bad_exit.
	return getopt.Table{
		getopt.New("--jobid=ID $SLURM_JOBID $SLURM_JOB_ID", getopt.Parsed(&s.jobID, parseNumber[uint64]), "run in this job, rather than get one"),
		getopt.New("-I --immediate[=SECONDS] $SLURM_IMMEDIATE", getopt.Parsed(&s.immediate, allocation.ParseSeconds), "give up unless it starts within one or so many seconds"),
		getopt.New("-i --input=MODE $SLURM_STDINMODE $SRUN_INPUT", getopt.Parsed(&s.input, verbatim), "who reads standard input: all, none or one rank; or a file that each task reads"),
		getopt.New("-o --output=MODE $SLURM_STDOUTMODE $SRUN_OUTPUT", getopt.Parsed(&s.output, verbatim), "whose output is printed: all, none or one rank; or a file, with %t for one per task"),
		getopt.New("-e --error=MODE $SLURM_STDERRMODE $SRUN_ERROR", getopt.Parsed(&s.errorOutput, verbatim), "the same for standard error; by default it follows the output"),
		getopt.New("-l --label $SLURM_LABELIO", getopt.Flag(&s.label), "begin each line of output with its task's rank"),
		getopt.New("-u --unbuffered $SLURM_UNBUFFEREDIO", getopt.Flag(&s.unbuffered), "print output as it comes, rather than in whole lines"),
		getopt.New("--pty[=FD]", s.setPTY, "give rank 0 a terminal; that of srun's standard input, since no FD but 0 is supported"),
		killOnBadExit,
		getopt.New("--auto-resume[=0|1]", getopt.Parsed(&s.autoResume, joboptions.ParseSwitch), "turn on --auto-resume for the batch job that this step is in"),
		getopt.New("-W --wait=SECONDS $SLURM_WAIT", getopt.Parsed(&s.wait, allocation.ParseSeconds), "end the step this long after its first task has ended"),
		getopt.New("--cpu-bind=TYPE --cpu_bind $SLURM_CPU_BIND", s.setCPUBinding, "pin each task to "+notation.CPUBindings).WithValueHelp(cpuBindingHelp),
		getopt.New("--accel-bind=g|v", s.setAcceleratorBinding, "g is --gpu-bind=closest, and v reports the binding").WithValueHelp(acceleratorBindingHelp),
		getopt.New("-r --relative=N", getopt.Parsed(&s.relative, parseNumber[uint32]), "leave out the job's first N nodes"),
		getopt.New("--exact $SLURM_EXACT", getopt.Flag(&s.exact), "take only the tasks' CPUs, and leave the rest to other steps; in a job, --exclusive does too"),
		getopt.New("--whole $SLURM_WHOLE", getopt.Flag(&s.whole), "take all of the job's CPUs on the step's nodes, though the job has a -c"),
		getopt.New("--overlap $SLURM_OVERLAP", getopt.Flag(&s.overlap), "share CPUs, memory and GPUs with other steps"),
		getopt.New("-O --overcommit $SLURM_OVERCOMMIT", getopt.Flag(&s.overcommit), "allow more tasks than CPUs"),
		getopt.New("--mpi=TYPE $SLURM_MPI_TYPE", getopt.Parsed(&s.mpi, parseMPI), "pmix requires PMIx; pmi2 serves only PMI-1 and PMI-2; none serves nothing; list names them. By default all are served"),
		getopt.New("--external-launcher $SLURM_EXTERNAL_LAUNCHER", s.setExternalLauncher, "for an MPI's own daemons: --overlap --overcommit --whole --cpu-bind=none --mpi=none"),
		getopt.New("--quit-on-interrupt", getopt.Flag(&s.quitOnInterrupt), "kill the step at the first Ctrl-C"),
		getopt.New("-X --disable-status $SLURM_DISABLE_STATUS", getopt.Flag(&s.interrupt), "pass the first Ctrl-C on to the tasks"),
		getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "print only errors"),
		getopt.New("-v --verbose $SLURM_DEBUG", func(string) error { return nil }, "report the options, the job, and where tasks start and end"), // read counts its uses.
		getopt.New("-E --preserve-env", getopt.Flag(&s.preserveEnv), "the tasks keep the present SLURM_NTASKS and SLURM_NNODES, rather than get the step's"),
		getopt.New("--multi-prog", getopt.Flag(&s.multiProg), "COMMAND is a file that gives each rank its program"),
		getopt.New("--prolog=PROGRAM $SLURM_PROLOG", getopt.Parsed(&s.prolog, parseProgram), "run this on srun's host before the step"),
		getopt.New("--epilog=PROGRAM $SLURM_EPILOG", getopt.Parsed(&s.epilog, parseProgram), "run this on srun's host after the step"),
		getopt.New("--task-prolog=PROGRAM $SLURM_TASK_PROLOG", getopt.Parsed(&s.taskProlog, parseProgram), "run this before each task; its lines export, unset and print are obeyed"),
		getopt.New("--task-epilog=PROGRAM $SLURM_TASK_EPILOG", getopt.Parsed(&s.taskEpilog, parseProgram), "run this after each task"),
		getopt.New("--test-only", getopt.Flag(&s.testOnly), "say when a new job would start, and run nothing"),
		getopt.Ignore("-T --threads=N $SLURM_THREADS", "it only tunes speed"),
		getopt.Ignore("--msg-timeout=SECONDS", "a node is waited for as long as it keeps the step"),
		getopt.Ignore("--slurmd-debug=LEVEL $SLURMD_DEBUG", "there is nothing more to report"),
		getopt.Refuse("--het-group=N", hetJobs),
		getopt.Refuse("--resv-ports[=N] $SLURM_RESV_PORTS", "ports are not scheduled"),
		getopt.Refuse("--stall-timeout=TIME", "it watches a whole batch job; give it to sbatch"),
		getopt.Refuse("--wait-for-children", "a task's leftover processes get 2 s; have the task wait for them"),
		getopt.Refuse("-Z --no-allocate", "tasks run only in a job"),
	}
}

func (s *settings) setPTY(descriptor string) error {
	if descriptor != "" && descriptor != "0" {
		return fmt.Errorf("%.40q: the terminal is that of standard input, so redirect that instead", descriptor)
	}
	s.pty = true
	return nil
}

func (s *settings) setKillOnBadExit(value string) (err error) {
	s.killOnBadExit = false
	if value != getopt.Off {
		s.killOnBadExit, err = joboptions.ParseSwitch(value)
	}
	return err
}

// parseProgram reads the path of a prolog or an epilog, where none stands for no program.
func parseProgram(path string) (string, error) {
	if strings.EqualFold(path, "none") {
		return "", nil
	}
	return path, nil
}

func (s *settings) setExternalLauncher(string) error {
	s.overlap, s.overcommit, s.externalLauncher, s.mpi = true, true, true, "none"
	return nil
}

func parseNumber[T uint32 | uint64](value string) (T, error) {
	n, err := strconv.ParseUint(value, 10, 64)
	if value != "" && (err != nil || uint64(T(n)) != n) {
		return 0, fmt.Errorf("%.40q is not a whole number", value)
	}
	return T(n), nil
}
