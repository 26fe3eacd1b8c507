package scancel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
)

// denied is Slurm's exit status for a job that is not the caller's.
const denied = 210

type command struct {
	*console.Console
	filter rpc.JobFilter
	steps  []step
	signal uint32

	batch, full, quiet, verbose, interactive, cron bool
	unanswered                                     bool // the input has ended
}

// New returns scancel.
func New(c *console.Console) console.Command {
	s := &command{Console: c}
	f := &s.filter
	return console.Command{
		Usage:   "[OPTIONS] [JOB[_TASK|_[TASKS]][.STEP]...]",
		Summary: "Cancel or signal the jobs that match every filter.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-u --user=LIST $SCANCEL_USER", nonEmpty(getopt.List(&f.Users)), "only these users' jobs"),
			getopt.New("--me", c.OnlyMe(f), "only your own jobs"),
			getopt.New("-n --name=NAME --jobname $SCANCEL_NAME", nonEmpty(s.setName), "only jobs with this name"),
			getopt.New("-p --partition=LIST $SCANCEL_PARTITION", nonEmpty(getopt.List(&f.Partitions)), "only jobs in these partitions"),
			getopt.New("-t --state=LIST $SCANCEL_STATE", s.setStates, "only jobs in these states"),
			getopt.New("-A --account=LIST $SCANCEL_ACCOUNT", nonEmpty(getopt.List(&f.Accounts)), "only jobs of these accounts"),
			getopt.New("-q --qos=LIST $SCANCEL_QOS", nonEmpty(getopt.List(&f.Qos)), "only jobs of these qualities of service"),
			getopt.New("-w --nodelist=HOSTS", nonEmpty(getopt.Text(&f.Nodes)), "only jobs on these nodes"),
			getopt.New("-R --reservation=LIST", nonEmpty(getopt.List(&f.Reservations)), "only jobs in these reservations"),
			getopt.New("-s --signal=SIGNAL", s.setSignal, "send this signal to the job's steps, and do not cancel it"),
			getopt.New("-b --batch $SCANCEL_BATCH", getopt.Flag(&s.batch), "signal only the script"),
			getopt.New("-f --full $SCANCEL_FULL", getopt.Flag(&s.full), "signal every process of the job"),
			getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "do not report jobs that have ended"),
			getopt.New("-v --verbose $SCANCEL_VERBOSE", getopt.Flag(&s.verbose), "say what is done to each job, and report those that are unknown or have ended"),
			getopt.New("-i --interactive $SCANCEL_INTERACTIVE", getopt.Flag(&s.interactive), "ask about each job and step first"),
			getopt.New("-c --cron $SCANCEL_CRON", getopt.Flag(&s.cron), "confirm that jobs of scrontab are meant too, where the site has explicit_scancel"),
			getopt.Ignore("--ctld", "every request goes through the controller"),
			getopt.Ignore("-H --hurry", "there are no burst buffers"),
			getopt.Refuse("--wckey=KEY $SCANCEL_WCKEY", "workload keys are not tracked"),
			getopt.Refuse("--sibling=CLUSTER", "there are no federations"),
		}, c.Standard("--help")),
		CallFailed: "scancel: error: Kill job error: ",
		Run:        s.run,
	}
}

// nonEmpty refuses an empty value for a filter. An unset shell variable gives one, and it would match every job.
func nonEmpty(set getopt.Setter) getopt.Setter {
	return func(value string) error {
		if strings.Trim(value, ", \t\r\n") == "" {
			return errors.New("the value is empty")
		}
		return set(value)
	}
}

func (s *command) setName(value string) error {
	s.filter.Names = []string{""}
	return getopt.Text(&s.filter.Names[0])(value)
}

func (s *command) setStates(value string) (err error) {
	s.filter.States, err = notation.ParseStates(value)
	if err != nil {
		return s.Fail(1, strings.Split(err.Error(), "\n")...)
	}
	return nil
}

func (s *command) setSignal(value string) (err error) {
	s.signal, err = notation.ParseSignal(value)
	if err != nil {
		return console.Exit(1, "Unknown job signal: "+value)
	}
	return nil
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := s.addJobs(line.Operands); err != nil {
		return err
	}
	if s.filter.States != nil && len(s.filter.States) == 0 {
		return nil // no job is ever in the states that were named
	}
	if len(s.steps) > 0 && len(s.filter.Jobs) == 0 {
		return s.signalSteps(ctx)
	}
	if proto.Size(&s.filter) == 0 {
		return s.Fail(1, "No job identification provided")
	}
	var results *rpc.JobResults
	proceed, err := s.review(ctx)
	if proceed {
		var sendErr error
		results, sendErr = s.send(ctx)
		err = cmp.Or(sendErr, err)
	}
	if failure := rpc.FailureOf(err); failure.GetProblem() == rpc.Problem_PROBLEM_UNKNOWN_USER {
		return s.Fail(1, "Invalid user name: "+strings.Join(s.filter.Users, ","), failure.GetMessage())
	}
	if _, reported := errors.AsType[*console.ExitError](err); err != nil && !reported {
		return err
	}
	return errors.Join(s.signalSteps(ctx), s.report(results.GetFailures()), err)
}

func (s *command) addJobs(operands []string) error {
	for _, operand := range operands {
		operand = s.takeSteps(operand)
		if operand == "" && len(s.steps) > 0 {
			continue
		}
		refs, err := notation.ParseJobs(operand)
		if bad, ok := errors.AsType[*notation.JobError](err); ok {
			return s.Fail(1, "Invalid job id "+bad.Text)
		}
		s.filter.Jobs = append(s.filter.Jobs, refs...)
	}
	return nil
}

// cancels reports whether the jobs are to end. In Slurm a plain KILL is a cancellation too.
func (s *command) cancels() bool {
	return s.signal == 0 || s.signal == uint32(unix.SIGKILL) && !s.batch && !s.full
}

func (s *command) send(ctx context.Context) (*rpc.JobResults, error) {
	cluster, err := s.Client(ctx)
	if err != nil {
		return nil, err
	}
	if s.cancels() {
		reply, err := cluster.CancelJobs(ctx, &rpc.CancelJobsRequest{Filter: &s.filter, Cron: s.cron})
		return reply.GetResults(), err
	}
	signal := &rpc.Signal{Number: s.signal}
	switch {
	case s.full:
		signal.Target = rpc.SignalTarget_SIGNAL_TARGET_ALL
	case s.batch:
		signal.Target = rpc.SignalTarget_SIGNAL_TARGET_SCRIPT
	default:
		s.Hintf("warning: without --batch or --full the signal goes to the job's steps, and not to its script")
	}
	reply, err := cluster.SignalJobs(ctx, &rpc.SignalJobsRequest{Filter: &s.filter, Signal: signal})
	return reply.GetResults(), err
}

// report prints the failures. Cancelling a job that is gone is not an error, since tools do it routinely.
func (s *command) report(failures []*rpc.JobFailure) error {
	status := 0
	for _, failed := range failures {
		problem, words := failed.GetFailure().GetProblem(), console.Wording(failed.GetFailure())
		gone := problem == rpc.Problem_PROBLEM_UNKNOWN_JOB || problem == rpc.Problem_PROBLEM_JOB_FINISHED
		switch {
		case problem == rpc.Problem_PROBLEM_NOT_PERMITTED:
			status = denied
		case gone && (s.quiet || s.cancels() && !s.verbose):
			continue
		case gone && !s.cancels():
			status, words = max(status, 1), "Invalid job id specified"
		case !gone:
			status = max(status, 1)
		case problem == rpc.Problem_PROBLEM_JOB_FINISHED:
			words = "Job/step already completing or completed"
		}
		s.Notef("error: Kill job error on job id %s: %s", notation.FormatJob(failed.GetJob()), words)
	}
	if status != 0 {
		return console.Exit(status)
	}
	return nil
}
