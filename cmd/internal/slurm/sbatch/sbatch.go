package sbatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/dialect"
)

const (
	badUsage         = 255
	submissionFailed = "sbatch: error: Batch job submission failed: "
)

type command struct {
	*console.Console
	options getopt.Table
	job     *joboptions.Parser

	wrap, exportFile                           *string
	parsable, quiet, wait, testOnly, ignorePBS bool
}

// New returns sbatch.
func New(c *console.Console) console.Command { return newCommand(c).describe(c) }

func newCommand(c *console.Console) *command {
	return &command{Console: c, job: joboptions.NewParser(c)}
}

func (s *command) describe(c *console.Console) console.Command {
	s.options = slices.Concat(getopt.Table{
		getopt.New("--wrap=COMMAND", func(value string) error { s.wrap = &value; return nil }, "run this command with /bin/sh, in place of a script"),
		getopt.New("-a --array=INDEXES[%MAX] $SBATCH_ARRAY_INX", s.job.SetArray, "run once for each of 1,3,10-20:2, at most MAX at a time"),
		getopt.New("--parsable", getopt.Flag(&s.parsable), "print only the job's id"),
		getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "print nothing"),
		getopt.New("-W --wait $SBATCH_WAIT", getopt.Flag(&s.wait), "wait for the job, and exit with its status"),
		getopt.New("--test-only", getopt.Flag(&s.testOnly), "say when the job would start, and submit nothing"),
		getopt.New("--ignore-pbs $SBATCH_IGNORE_PBS", getopt.Flag(&s.ignorePBS), "pass over #PBS and #BSUB lines"),
		getopt.New("--export-file=FILE|FD", func(value string) error { s.exportFile = &value; return nil },
			"give the job the variables of this file or open descriptor, with NUL bytes between them, in place of the environment"),
		getopt.Ignore("-v --verbose $SBATCH_DEBUG", "there is nothing more to report"),
		getopt.Refuse("--x11[=NODES]", "a display is forwarded only while the command that asked for it runs; use salloc or srun"),
	}, s.job.SbatchOptions(), c.Standard("-h --help"))
	return console.Command{
		Usage:      "[OPTIONS] [SCRIPT [ARGUMENTS...]]",
		Summary:    "Submit a batch script, from a file or from standard input.",
		Options:    s.options,
		Topics:     []console.Topic{s.foreignTopic(), variablesTopic()},
		InOrder:    true,
		BadUsage:   badUsage,
		CallFailed: submissionFailed,
		Run: func(ctx context.Context, line getopt.Line) error {
			return allocation.WithExitStatus(c, submissionFailed, s.run(ctx, line))
		},
	}
}

func variablesTopic() console.Topic {
	return console.Topic{Title: "Other variables", Columns: []string{"Variable", "Meaning"}, Rows: [][]string{
		{"SBATCH_WAIT4SWITCH", "how long to wait for --switches, if that gives no time"},
		{"SLURM_EXIT_ERROR", "the exit status when sbatch itself fails"},
		{"SLURM_UMASK", "the job's umask in octal, in place of this process's"},
	}}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if len(line.Operands) > 0 && line.Operands[0] == joboptions.Component {
		return joboptions.ErrHeterogeneous
	}
	script, err := s.load(line.Operands)
	if err != nil {
		return err
	}
	if err := s.applyInOrder(script, line); err != nil {
		return err
	}
	s.job.Options.DefaultName, s.job.Options.Script.Text = script.jobName, script.text
	if len(line.Operands) > 0 {
		s.job.Options.Script.Path, s.job.Options.Script.Arguments = line.Operands[0], line.Operands[1:]
	}
	if s.exportFile != nil {
		s.job.Options.ExportFile, err = s.readExportFile(*s.exportFile)
		if err != nil {
			return fmt.Errorf("--export-file: %w", err)
		}
	}
	submission, err := s.job.Build()
	if err != nil {
		return err
	}
	s.warnOfOwnStream(submission.Spec)
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	if s.testOnly {
		return s.job.Preview(ctx, cluster, submission.Spec)
	}
	id, err := s.submit(ctx, cluster, submission)
	if err != nil || !s.wait {
		return err
	}
	return s.await(ctx, cluster, id)
}

// warnOfOwnStream is for a user who expects a job's output on the terminal.
func (s *command) warnOfOwnStream(spec *rpc.JobSpec) {
	if name := string(spec.GetStdout()); dialect.OwnStream(name) != dialect.NoStream && !s.quiet {
		s.Notef("warning: a batch job is not connected to this terminal, so its output goes to a file in place of %s; scontrol show job names it", name)
	}
}

// applyInOrder applies all the options again, from the weakest source to the strongest. The console has applied the
// variables and the command line once already, because they say which script to read.
func (s *command) applyInOrder(script *script, line getopt.Line) error {
	s.job.Reset()
	if s.wrap == nil {
		if err := s.applyDirectives(script); err != nil {
			return err
		}
	}
	return s.job.Apply(s.options.FromEnvironment(s.LookupEnv), line.Uses)
}

func (s *command) submit(ctx context.Context, cluster *client.Client, submission *rpc.SubmitJobRequest) (uint64, error) {
	reply, err := cluster.SubmitJob(ctx, submission)
	if s.DropRefusedPriority(submission.GetSpec(), err) {
		reply, err = cluster.SubmitJob(ctx, submission)
	}
	exit, failed := errors.AsType[*console.ExitError](s.CallFailed(submissionFailed, err))
	if failed && client.Unreachable(err) && !rpc.NothingDone(err) {
		exit.Lines = append(exit.Lines, "sbatch: the job may yet be queued: look in squeue before you submit it again")
		return 0, exit
	}
	if err != nil || s.quiet {
		return reply.GetJobId(), err
	}
	before, between := "Submitted batch job ", " on cluster "
	if s.parsable {
		before, between = "", ";"
	}
	if s.Cluster == "" {
		between = ""
	}
	fmt.Fprintf(s.Out, "%s%d%s%s\n", before, reply.GetJobId(), between, console.Printable(s.Cluster))
	if err := s.Out.Flush(); err != nil {
		return 0, fmt.Errorf("job %d was submitted, but its id cannot be printed: %w", reply.GetJobId(), err)
	}
	return reply.GetJobId(), nil
}

func (s *command) await(ctx context.Context, cluster *client.Client, id uint64) error {
	end, err := cluster.Wait(ctx, id)
	state := end.GetState()
	switch {
	case err != nil:
		return s.CallFailed(fmt.Sprintf("sbatch: error: Cannot wait for job %d: ", id), err)
	case end.GetExitCode() != 0:
		return console.Exit(int(min(end.GetExitCode(), 255)))
	case end.GetExitSignal() != 0, state != rpc.JobState_JOB_STATE_COMPLETED && state != rpc.JobState_JOB_STATE_CANCELLED:
		return console.Exit(1)
	}
	return nil
}
