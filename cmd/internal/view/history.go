package view

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
)

// History calls visit for each job that the request picks, and sets the style's clock to the leader's.
func History(ctx context.Context, c Source, style *Style, request *rpc.ListHistoryRequest, visit func(Job, []*rpc.Step)) error {
	for request.PageToken = ""; ; {
		if err := HistoryPage(ctx, c, style, request, visit); err != nil || request.PageToken == "" {
			return err
		}
	}
}

// HistoryPage visits one page of what History does, and moves the request's token to the next. That is empty after the last.
func HistoryPage(ctx context.Context, c Source, style *Style, request *rpc.ListHistoryRequest, visit func(Job, []*rpc.Step)) error {
	cluster, err := c.Client(ctx)
	if err != nil {
		return err
	}
	request.ShareSpecs = true
	page, err := cluster.ListHistory(ctx, request)
	if err != nil {
		return err
	}
	style.setClock(page.GetNow())
	for _, history := range page.GetJobs() {
		visit(NewJob(history.GetJob(), style), history.GetSteps())
	}
	request.PageToken = page.GetNextPageToken()
	return nil
}

// Run is what Slurm's accounting calls a job: one wait in the queue, and the attempt that ended it.
type Run struct {
	Job
	Attempt            *rpc.Attempt // nil if it never started
	State              rpc.JobState
	Submit, Start, End *timestamppb.Timestamp
	// Steps begin with the script, if the job has one.
	Steps []Step

	// unresized is the attempt as the cluster has it. Attempt is that at its last size; see Parts.
	unresized *rpc.Attempt
	// uncutStart is what Start was before Cut.
	uncutStart *timestamppb.Timestamp
}

// Cut gives the run the times that it has within some window. How long it waited stays as it was.
func (r *Run) Cut(start, end *timestamppb.Timestamp) {
	r.uncutStart = cmp.Or(r.uncutStart, r.Start)
	r.Start, r.End = start, end
}

// Waited returns how long the run was eligible before it started, or has been so far.
func (r Run) Waited() time.Duration {
	return r.Style.Between(r.Eligible(), cmp.Or(r.uncutStart, r.Start))
}

// Account returns the account that the run is charged to.
func (r Run) Account() string {
	account, _ := r.Attempt.ChargedTo(r.GetSpec())
	return account
}

// QOS returns the run's quality of service.
func (r Run) QOS() string {
	_, qos := r.Attempt.ChargedTo(r.GetSpec())
	return qos
}

// Step is an srun, or a job's script.
type Step struct {
	*rpc.Step
	Batch bool
}

// ID returns what follows the dot in a step's id.
func (s Step) ID() string {
	if s.Batch {
		return "batch"
	}
	return strconv.Itoa(int(s.GetNumber()))
}

// Limit returns the step's own time limit, or Unlimited.
func (s Step) Limit() time.Duration { return cmp.Or(s.GetTimeLimit().AsDuration(), Unlimited) }

// Runs returns a job's runs, oldest first, given its steps in order. There is at least one.
func (j Job) Runs(steps []*rpc.Step) []Run {
	var runs []Run
	queued := j.GetSubmitTime()
	for _, a := range j.GetAttempts() {
		run := Run{Job: j, Attempt: a.Final(), unresized: a, State: a.GetOutcome(), Submit: queued, Start: a.GetStartTime(), End: a.GetEndTime()}
		current := a == j.Current()
		switch {
		case current && j.GetState().Finished():
			run.State, run.End = j.GetState(), cmp.Or(run.End, j.GetEndTime())
		case current:
			run.State, run.End = rpc.JobState_JOB_STATE_RUNNING, nil
		case run.State != rpc.JobState_JOB_STATE_NODE_FAIL && run.State != rpc.JobState_JOB_STATE_PREEMPTED:
			run.State = rpc.JobState_JOB_STATE_REQUEUED
		}
		if !j.GetSpec().GetAllocation() && len(a.GetAllocations()) > 0 {
			run.Steps = append(run.Steps, batchStep(a))
		}
		for ; len(steps) > 0 && steps[0].GetAttempt() <= a.GetNumber(); steps = steps[1:] {
			if steps[0].GetAttempt() == a.GetNumber() {
				run.Steps = append(run.Steps, Step{Step: steps[0]})
			}
		}
		runs, queued = append(runs, run), cmp.Or(run.End, queued)
	}
	if j.Current() == nil {
		run := Run{Job: j, State: j.GetState(), Submit: queued}
		if j.GetState().Finished() {
			run.Start, run.End = j.GetEndTime(), j.GetEndTime()
		}
		runs = append(runs, run)
	}
	return runs
}

func batchStep(a *rpc.Attempt) Step {
	first := a.GetAllocations()[0]
	step := &rpc.Step{
		Name: "batch", State: rpc.JobState_JOB_STATE_COMPLETED, Nodes: first.GetNode(),
		Totals:    &rpc.Totals{Nodes: 1, Tasks: 1, Cpus: first.GetCpus(), MemoryMb: first.GetMemoryMb(), Gpus: uint32(len(first.GetGpuIndexes()))},
		StartTime: a.GetStartTime(), EndTime: a.GetEndTime(), ExitCode: a.GetExitCode(), ExitSignal: a.GetExitSignal(), Usage: a.GetUsage(),
	}
	outcome := a.GetOutcome()
	switch {
	case a.GetEndTime() == nil:
		step.State = rpc.JobState_JOB_STATE_RUNNING
	case outcome == rpc.JobState_JOB_STATE_OUT_OF_MEMORY:
		step.State = outcome
	case a.GetExitSignal() != 0, outcome == rpc.JobState_JOB_STATE_NODE_FAIL:
		step.State = rpc.JobState_JOB_STATE_CANCELLED
	case a.GetExitCode() != 0, outcome == rpc.JobState_JOB_STATE_FAILED:
		step.State = rpc.JobState_JOB_STATE_FAILED
	}
	return Step{step, true}
}

// Allocated returns the resources that the run holds or held. They are zero if it never started.
func (r Run) Allocated() *rpc.Totals {
	t := &rpc.Totals{}
	for _, a := range r.Attempt.GetAllocations() {
		t.Nodes, t.Tasks, t.Cpus = t.Nodes+1, t.Tasks+a.GetTasks(), t.Cpus+a.GetCpus()
		t.MemoryMb, t.Gpus = t.MemoryMb+a.GetMemoryMb(), t.Gpus+uint32(len(a.GetGpuIndexes()))
	}
	return t
}

// Exit returns the run's exit status and signal, as Slurm's accounting gives them.
func (r Run) Exit() (code, signal uint32) {
	code, signal = r.Attempt.GetExitCode(), r.Attempt.GetExitSignal()
	switch {
	case r.State == rpc.JobState_JOB_STATE_OUT_OF_MEMORY:
		return 0, outOfMemory
	case r.State != rpc.JobState_JOB_STATE_FAILED:
		return 0, 0
	case code == 0 && signal == 0:
		return 0, neverRan
	}
	return code, signal
}

// Between returns the whole seconds from start to end, or to now if there is no end.
func (s *Style) Between(start, end *timestamppb.Timestamp) time.Duration {
	if start == nil {
		return 0
	}
	until := s.Now
	if end != nil {
		until = end.AsTime()
	}
	return max(until.Sub(start.AsTime()), 0).Truncate(time.Second)
}

// SortRuns orders runs by job, with the tasks of an array together.
func SortRuns(runs []Run) {
	slices.SortStableFunc(runs, func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.ArrayID(), b.ArrayID()), cmp.Compare(a.FirstTask(), b.FirstTask()))
	})
}

// Exit returns the step's highest exit status and signal, as Slurm's accounting gives them.
func (s Step) Exit() (code, signal uint32) {
	if s.GetState() == rpc.JobState_JOB_STATE_OUT_OF_MEMORY {
		return Run{State: s.GetState()}.Exit()
	}
	return s.GetExitCode(), s.GetExitSignal()
}

// DerivedExit returns the highest exit status and the highest signal of the run's steps, without its script.
func (r Run) DerivedExit() (code, signal uint32) {
	for _, step := range r.Steps {
		if !step.Batch {
			code, signal = max(code, step.GetExitCode()), max(signal, step.GetExitSignal())
		}
	}
	return code, signal
}

// Reason returns why the run waits, or None.
func (r Run) Reason() string {
	if r.State.Finished() {
		return "None"
	}
	return r.GetReason().Name()
}

// Eligible returns from when only resources kept the run waiting, or nil if that has yet to come.
func (r Run) Eligible() *timestamppb.Timestamp {
	t, start := r.GetEligibleTime(), cmp.Or(r.uncutStart, r.Start)
	if start == nil || t.GetSeconds() > r.Submit.GetSeconds() && t.GetSeconds() <= start.GetSeconds() {
		return t
	}
	return r.Submit
}

// TimeLimit returns the run's own time limit, or Unlimited.
func (r Run) TimeLimit() time.Duration {
	if r.Attempt == nil {
		return r.Limit()
	}
	return cmp.Or(r.Attempt.GetTimeLimit().AsDuration(), Unlimited)
}

// Size returns the resources that the run held. If it never started, Size returns those that it would have got.
func (r Run) Size() *rpc.Totals {
	if r.Attempt == nil {
		return r.GetTotals()
	}
	return r.Allocated()
}

// Billing returns what those cost each second, in thousandths.
func (r Run) Billing() uint64 {
	if r.Attempt == nil {
		return r.GetLeastBillingThousandths()
	}
	return r.Attempt.GetBillingThousandths()
}
