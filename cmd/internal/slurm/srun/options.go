package srun

import (
	"fmt"
	"strconv"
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
}

func (s *settings) options() getopt.Table {
	const (
		hooks   = "put it in the command, or in a script that wraps it"
		hetJobs = "there are no heterogeneous jobs"
	)
	verbatim := func(value string) (string, error) { return value, nil }
	return getopt.Table{
		getopt.New("--jobid=ID $SLURM_JOBID $SLURM_JOB_ID", getopt.Parsed(&s.jobID, parseNumber[uint64]), "run in this job, rather than get one"),
		getopt.New("-I --immediate[=SECONDS] $SLURM_IMMEDIATE", getopt.Parsed(&s.immediate, allocation.ParseSeconds), "give up unless it starts within one or so many seconds"),
		getopt.New("-i --input=MODE $SRUN_INPUT", getopt.Parsed(&s.input, verbatim), "who reads standard input: all, none or one rank; or a file that each task reads"),
		getopt.New("-o --output=MODE $SRUN_OUTPUT", getopt.Parsed(&s.output, verbatim), "whose output is printed: all, none or one rank; or a file, with %t for one per task"),
		getopt.New("-e --error=MODE $SRUN_ERROR", getopt.Parsed(&s.errorOutput, verbatim), "the same for standard error; by default it follows the output"),
		getopt.New("-l --label $SLURM_LABELIO", getopt.Flag(&s.label), "begin each line of output with its task's rank"),
		getopt.New("-u --unbuffered $SLURM_UNBUFFEREDIO", getopt.Flag(&s.unbuffered), "print output as it comes, rather than in whole lines"),
		getopt.New("--pty", getopt.Flag(&s.pty), "give rank 0 a terminal"),
		getopt.New("-K --kill-on-bad-exit[=0|1] $SLURM_KILL_BAD_EXIT", getopt.Parsed(&s.killOnBadExit, joboptions.ParseSwitch), "end the step when a task fails"),
		getopt.New("--auto-resume[=0|1]", getopt.Parsed(&s.autoResume, joboptions.ParseSwitch), "turn on --auto-resume for the batch job that this step is in"),
		getopt.New("-W --wait=SECONDS $SLURM_WAIT", getopt.Parsed(&s.wait, allocation.ParseSeconds), "end the step this long after its first task has ended"),
		getopt.New("--cpu-bind=TYPE --cpu_bind $SLURM_CPU_BIND", s.setCPUBinding, "pin each task to "+notation.CPUBindings),
		getopt.New("--accel-bind=g|v", s.setAcceleratorBinding, "g is --gpu-bind=closest, and v reports the binding"),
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
		getopt.Ignore("-v --verbose", "there is nothing more to report"),
		getopt.Ignore("-T --threads=N", "it only tunes speed"),
		getopt.Ignore("--msg-timeout=SECONDS", "a node is waited for as long as it keeps the step"),
		getopt.Ignore("--slurmd-debug=LEVEL", "there is nothing more to report"),
		getopt.Refuse("-E --preserve-env", "tasks always get their own step's SLURM_NTASKS and SLURM_NNODES"),
		getopt.Refuse("--multi-prog", "run a script that picks a program by $SLURM_PROCID"),
		getopt.Refuse("--bcast[=PATH]", "put the program on a shared file system"),
		getopt.Refuse("--prolog=PROGRAM", hooks),
		getopt.Refuse("--epilog=PROGRAM", hooks),
		getopt.Refuse("--task-prolog=PROGRAM", hooks),
		getopt.Refuse("--task-epilog=PROGRAM", hooks),
		getopt.Refuse("--het-group=N", hetJobs),
		getopt.Refuse("--resv-ports[=N]", "ports are not scheduled"),
		getopt.Refuse("--stall-timeout=TIME", "it watches a whole batch job; give it to sbatch"),
		getopt.Refuse("--test-only", "use sbatch --test-only"),
		getopt.Refuse("--x11[=NODES]", "use ssh -X to a node of the job"),
		getopt.Refuse("-Z --no-allocate", "tasks run only in a job"),
	}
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
