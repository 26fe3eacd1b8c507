package srun

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurm/forward"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

type command struct {
	*console.Console
	settings
	table   getopt.Table
	job     *joboptions.Parser
	request *rpc.SubmitJobRequest // what the options ask for, of a new job or of the step
	program []string
	signals chan os.Signal
	bcast   bcast
	display forward.Display

	uses      []getopt.Use // of variables, and then of the command line
	verbosity int
	programs  *programFile // nil without --multi-prog
}

const allocationFailed = "srun: error: Unable to allocate resources: "

// New returns srun.
func New(c *console.Console) console.Command {
	s := newCommand(c)
	return console.Command{
		Usage:      "[OPTIONS] COMMAND [ARGUMENTS...]",
		Summary:    "Run tasks on the nodes of this job, or of a new one.",
		Options:    s.table,
		InOrder:    true,
		BadUsage:   255,
		CallFailed: allocationFailed,
		Run: func(ctx context.Context, line getopt.Line) error {
			return allocation.WithExitStatus(c, allocationFailed, s.run(ctx, line))
		},
	}
}

func newCommand(c *console.Console) *command {
	s := &command{Console: c, job: joboptions.NewParser(c)}
	inJob := c.Getenv("SLURM_JOB_ID") != ""
	own := slices.Concat(s.options(), s.bcast.options(), getopt.Table{s.display.Option()})
	s.table = slices.Concat(allocation.Options(own, s.job.SrunOptions(inJob)), c.Standard("-h --help"))
	addVariables(s.table, inJob)
	return s
}

func (s *command) infof(format string, args ...any) {
	if !s.quiet {
		s.Notef(format, args...)
	}
}

// read builds the request that the options describe. It applies them again, because the console's first pass did
// not tell variables from the command line.
func (s *command) read(line getopt.Line) (err error) {
	s.program = line.Operands
	if s.testOnly && len(s.program) == 0 {
		s.program = []string{"srun"}
	}
	if len(s.program) == 0 {
		return console.Exit(1, "srun: fatal: No command given to execute.")
	}
	if slices.Contains(s.program, joboptions.Component) {
		return joboptions.ErrHeterogeneous
	}
	s.job.Reset()
	s.cpuBinding = nil
	inherited := s.table.FromEnvironment(s.lookupVariable)
	if err := s.job.Apply(inherited, line.Uses); err != nil {
		return err
	}
	s.uses = slices.Concat(inherited, line.Uses)
	s.verbosity = allocation.Verbosity(s.uses)
	if s.testOnly { // It is about a new job, even inside another.
		s.jobID = 0
	}
	if err := s.readPrograms(); err != nil {
		return err
	}
	if s.whole {
		if joboptions.Gives(line.Uses, "exact") || joboptions.Gives(line.Uses, "cpus-per-task") {
			return errors.New("--whole cannot go with --exact or --cpus-per-task, which take only the tasks' CPUs")
		}
		s.exact, s.job.Options.Resources.CpusPerTask = false, 0
	}
	if s.jobID != 0 {
		s.completeInJob(s.variablesOfJob())
	}
	s.job.IgnoreHostFile = s.startsMPIDaemons()
	// A step that picks its own nodes leaves the order of the job's aside.
	if asked := &s.job.Options.Resources; !s.startsMPIDaemons() && asked.MinNodes|asked.TasksPerNode|s.relative == 0 && asked.ExcludedNodes == "" {
		s.job.Options.JobRankNodes = s.Getenv("SLURM_ARBITRARY_NODELIST")
	}
	if s.relative > 0 && s.jobID == 0 {
		return errors.New("--relative counts the nodes of a job, and this srun is in none")
	}
	if s.autoResume && s.jobID == 0 {
		return errors.New("--auto-resume runs a batch script again, and this srun is in no batch job")
	}
	s.job.Options.DefaultName = filepath.Base(s.program[0])
	s.request, err = s.job.Build()
	if err != nil {
		return err
	}
	if err := s.checkLocalPrograms(); err != nil {
		return err
	}
	return s.checkContainer(line.Uses)
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if s.mpi == "list" {
		fmt.Fprint(s.Out, mpiTypes)
		return nil
	}
	if err := s.read(line); err != nil {
		return err
	}
	if s.verbosity > 0 {
		allocation.ListOptions(s.Console, s.uses)
	}
	if s.testOnly {
		return s.preview(ctx)
	}
	if err := s.openProgram(); err != nil {
		return err
	}
	if err := s.display.Open(ctx, s.Console); err != nil {
		return err
	}
	s.checkPTY()
	s.signals = allocation.Interrupts()
	defer signal.Stop(s.signals)
	ctx, abandon := context.WithCancel(ctx) // cancelling releases whatever is still held if srun fails
	defer abandon()

	runStep := s.inOwnJob
	if s.jobID != 0 {
		runStep = s.inJob
	}
	result, err := runStep(ctx)
	if status := exitStatus(result); err == nil && status != 0 {
		return console.Exit(status)
	}
	return err
}

func (s *command) preview(ctx context.Context) error {
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	spec := s.jobSpec()
	spec.Allocation = true
	return s.job.Preview(ctx, cluster, spec)
}

func exitStatus(result *peer.StepResult) int {
	switch result.GetOutcome() {
	case rpc.JobState_JOB_STATE_OUT_OF_MEMORY:
		return 1
	case rpc.JobState_JOB_STATE_NODE_FAIL:
		return max(1, allocation.Status(result.GetExit()))
	default:
		return allocation.Status(result.GetExit())
	}
}

// inJob runs the step in a job that exists.
func (s *command) inJob(ctx context.Context) (*peer.StepResult, error) {
	job, err := allocation.Find(ctx, s.Console, s.jobID)
	if rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_JOB_FINISHED {
		return nil, s.expired(s.jobID)
	} else if err != nil {
		return nil, s.CallFailed(fmt.Sprintf("srun: error: Unable to confirm allocation for job %d: ", s.jobID), err)
	}
	return s.step(ctx, job, s.shapeInJob(s.variablesOfJob()))
}

// variablesOfJob returns the variables of the step's job, or none if srun is outside it.
func (s *command) variablesOfJob() variables {
	if s.Getenv("SLURM_JOB_ID") != fmt.Sprint(s.jobID) {
		return nil
	}
	return s.Environment
}

func (s *command) expired(id uint64) error {
	return console.Exit(1, fmt.Sprintf("srun: error: Slurm job %d has expired", id),
		fmt.Sprintf("srun: Check SLURM_JOB_ID environment variable. Expired or invalid job %d", id))
}

// inOwnJob gets a job, runs the step on all of it, and releases it.
func (s *command) inOwnJob(ctx context.Context) (*peer.StepResult, error) {
	queued := false
	job, held, err := allocation.Obtain(ctx, s.Console, allocation.Submission{
		Spec: s.jobSpec(), Hold: s.request.Hold, Within: s.immediate, Signals: s.signals,
		OnQueued: func(id uint64) {
			queued = true
			s.infof("job %d queued and waiting for resources", id)
		},
	})
	if err != nil {
		return nil, err
	}
	if queued {
		s.infof("job %d has been allocated resources", job.ID)
	}
	go s.printMessages(held)
	result, err := s.step(ctx, job, s.shapeOfJob(held.Environment))
	if err != nil {
		held.Release(&peer.Exit{Code: 1})
		return nil, err
	}
	held.Release(result.GetExit())
	return result, nil
}

// step has the step laid out, runs it, and reports its end to the job's first node.
func (s *command) step(ctx context.Context, job allocation.Job, shape *peer.StepShape) (*peer.StepResult, error) {
	shape.TimeLimit = s.timeLimit()
	claim := allocation.OpenClaim(ctx, job, job.Steps.Reserve, &peer.ReserveRequest{RequestId: rand.Text(), Shape: shape})
	layout, err := s.awaitLayout(job.ID, claim)
	if err != nil {
		return nil, err
	}
	result := &peer.StepResult{Exit: &peer.Exit{Code: 1}}
	var h *hub
	if shape.GetAutoResume() && !layout.GetAutoResume() {
		err = s.unableToCreate(job.ID, "the job began under an older release, which has no --auto-resume")
	}
	if err == nil {
		err = s.checkBindings(ctx, job, layout)
	}
	if err == nil {
		err = s.checkVersion(job.ID, layout)
	}
	if err == nil && s.programs != nil {
		err = s.programs.check(sizeOf(layout))
	}
	if err == nil {
		err = s.runLocalHook("prolog", s.prolog, layout)
	}
	if err == nil {
		err = s.sendProgram(ctx, job, layout)
	}
	if err == nil {
		err = s.forwardDisplay(ctx, job, layout)
	}
	if err == nil {
		h, err = s.newHub(job, layout)
	}
	if err == nil {
		result = h.run(ctx, claim)
		result.Placement = cores.KeptPlacement(cores.SummarizePlacement(h.placements))
	}
	signal.Stop(s.signals) // so that an interrupt ends a wait for a node that is lost
	claim.Close(&peer.ReserveRequest{Result: result, Active: h != nil && h.takeActivity()})
	if h != nil {
		if err := s.runLocalHook("epilog", s.epilog, layout); err != nil {
			s.Notef("error: %v", err)
		}
	}
	return result, err
}

// unableToCreate refuses a step. Each line of the reason is a line of error.
func (s *command) unableToCreate(id uint64, why string) error {
	return s.Fail(1, strings.Split(fmt.Sprintf("Unable to create step for job %d: %s", id, why), "\n")...)
}

func (s *command) awaitLayout(id uint64, claim *stepClaim) (*peer.Layout, error) {
	unable := func(why string) error { return s.unableToCreate(id, why) }
	var overdue <-chan time.Time
	for waiting := false; ; {
		select {
		case <-s.signals:
			return nil, unable("Cancelled while it waited")
		case <-overdue:
			return nil, unable(allocation.NodesBusy)
		case response, open := <-claim.Responses:
			switch {
			case !open && (claim.Err() == nil || status.Code(claim.Err()) == codes.NotFound):
				return nil, s.expired(id)
			case !open && status.Code(claim.Err()) == codes.PermissionDenied:
				return nil, unable("Access/permission denied")
			case !open:
				return nil, unable(status.Convert(claim.Err()).Message())
			case response.GetLayout() != nil && waiting:
				s.infof("Step created for job %d", id)
				return response.GetLayout(), nil
			case response.GetLayout() != nil:
				return response.GetLayout(), nil
			case !waiting && s.immediate > 0:
				overdue = time.After(s.immediate)
			case !waiting:
				s.infof("Job %d step creation temporarily disabled, retrying (Requested nodes are busy)", id)
			}
			waiting = true
		}
	}
}
