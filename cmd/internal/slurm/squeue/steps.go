package squeue

import (
	"cmp"
	"context"
	"slices"

	"github.com/quorate/quorate/cmd/internal/slurm/console"
	"github.com/quorate/quorate/cmd/internal/slurm/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/table"
	"github.com/quorate/quorate/cmd/internal/slurm/view"
	"github.com/quorate/quorate/rpc"
)

const stepFormat = "%.15i %.8j %.9P %.8u %.9M %N"

type step struct {
	view.Step
	job view.Job
}

func (s step) label() string { return s.job.Label() + "." + s.ID() }

type stepJSON struct {
	JobID uint64 `json:"job_id"`
	view.StepJSON
}

func stepFields() table.Set[step] {
	text := table.Text[step]
	return table.Set[step]{Noun: "job step", Fields: []table.Field[step]{
		text("%i StepID STEPID", step.label),
		text("%j StepName NAME", step.GetName),
		text("%P Partition PARTITION", func(s step) string { return s.job.Partition() }),
		text("%u UserName USER", func(s step) string { return s.job.GetOwner().GetName() }),
		table.Number("%U UserID UID", func(s step) uint32 { return s.job.GetOwner().GetUid() }),
		text("%M TimeUsed TIME", func(s step) string { return notation.Short(s.job.Style.Between(s.GetStartTime(), nil)) }).Whole(),
		text("%S StartTime START_TIME", func(s step) string { return s.job.Style.Time(s.GetStartTime(), notAvailable) }),
		text("%N Nodes NODELIST", step.GetNodes),
		table.Number("%A NumTasks TASKS", func(s step) uint32 { return s.GetTotals().GetTasks() }),
	}}
}

func (s *command) runForSteps(ctx context.Context) error {
	layout, err := stepFields().Layout(s.Choice(true), stepFormat)
	if err != nil {
		return err
	}
	order, err := stepFields().Order(cmp.Or(s.Sort, "P,i"))
	if err != nil {
		return err
	}
	s.filter.States = []rpc.JobState{rpc.JobState_JOB_STATE_RUNNING, rpc.JobState_JOB_STATE_COMPLETING}
	return s.Repeat(ctx, s.interval, func() error {
		var steps []step
		request := &rpc.ListHistoryRequest{Filter: &s.filter, Steps: true}
		err := view.History(ctx, s.Console, view.NewStyle(s.Console), request, func(job view.Job, all []*rpc.Step) {
			runs := job.Runs(all)
			for _, one := range runs[len(runs)-1].Steps {
				if row := (step{one, job}); one.GetEndTime() == nil && (len(s.stepIDs) == 0 || slices.Contains(s.stepIDs, row.label())) {
					steps = append(steps, row)
				}
			}
		})
		switch steps = order.Sort(steps); {
		case err != nil:
			return err
		case s.JSON:
			return console.JSON(s.Console, "steps", view.Each(steps, func(s step) stepJSON { return stepJSON{s.job.GetId(), s.JSON()} }))
		}
		return layout.Print(s.Out, !s.NoHeader, steps)
	})
}
