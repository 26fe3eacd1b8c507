package view

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// LiveStep is a step that has not ended, with its job.
type LiveStep struct {
	Step
	Job Job
}

// Label returns the step's whole id, as in 12.0 or 7_3.batch.
func (s LiveStep) Label() string { return s.Job.Label() + "." + s.ID() }

// named reports whether JOB.STEP is this step, or JOB its job or its array.
func (s LiveStep) named(name string) bool {
	job, step, single := strings.Cut(name, ".")
	return (!single || step == s.ID()) &&
		(job == s.Job.Label() || job == strconv.FormatUint(s.Job.GetId(), 10) || !single && strings.HasPrefix(s.Job.Label(), job+"_"))
}

// LiveRuns calls visit for the present run of each running job that the filter picks, whose states it sets.
func LiveRuns(ctx context.Context, c Source, style *Style, filter *rpc.JobFilter, visit func(Run)) error {
	filter.States = []rpc.JobState{rpc.JobState_JOB_STATE_RUNNING, rpc.JobState_JOB_STATE_COMPLETING}
	return History(ctx, c, style, &rpc.ListHistoryRequest{Filter: filter, Steps: true, Brief: true}, func(job Job, all []*rpc.Step) {
		runs := job.Runs(all)
		visit(runs[len(runs)-1])
	})
}

// LiveSteps returns the steps of those runs that have not ended. Any names, each JOB or JOB.STEP, narrow them further.
func LiveSteps(ctx context.Context, c Source, style *Style, filter *rpc.JobFilter, names ...string) (steps []LiveStep, err error) {
	err = LiveRuns(ctx, c, style, filter, func(run Run) {
		for _, one := range run.Steps {
			if step := (LiveStep{one, run.Job}); one.GetEndTime() == nil && (len(names) == 0 || slices.ContainsFunc(names, step.named)) {
				steps = append(steps, step)
			}
		}
	})
	return steps, err
}
