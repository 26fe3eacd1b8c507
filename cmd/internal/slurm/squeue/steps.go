package squeue

import (
	"cmp"
	"context"
	"slices"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
)

const stepFormat = "%.15i %.8j %.9P %.8u %.9M %N"

type step = view.LiveStep

func (s *command) stepFields() table.Set[step] {
	text := table.Text[step]
	return table.Set[step]{Noun: "job step", Refused: refusedStepFields(), Fields: []table.Field[step]{
		text("%i StepID STEPID", step.Label),
		text("%j StepName NAME", step.GetName),
		text("%P Partition PARTITION", func(s step) string { return s.Job.Partition() }),
		text("%u UserName USER", func(s step) string { return s.Job.GetOwner().GetName() }),
		table.Number("%U UserID UID", func(s step) uint32 { return s.Job.GetOwner().GetUid() }),
		text("%M TimeUsed TIME", func(s step) string { return notation.Short(s.Job.Style.Between(s.GetStartTime(), nil)) }).Whole(),
		text("%l TimeLimit TIME_LIMIT", func(s step) string { return view.Duration(s.Limit(), notation.Short) }).Whole(),
		text("%S StartTime START_TIME", func(s step) string { return s.Job.Style.Time(s.GetStartTime(), notAvailable) }),
		text("%N Nodes NODELIST", step.GetNodes),
		table.Number("%A NumTasks TASKS", func(s step) uint32 { return s.GetTotals().GetTasks() }),
		table.Number("- NumCPUs NUM_CPUS", func(s step) uint32 { return s.GetTotals().GetCpus() }),
		text("- tres-per-step TRES_PER_STEP", func(s step) string { return s.Job.Style.StepTRES(s.GetTotals()) }),
		text("- StepState STATE", func(s step) string { return s.GetState().Name() }),
		table.Number("- JobID JOB_ID", func(s step) uint64 { return s.Job.GetId() }),
		table.Number("- ArrayJobID ARRAY_JOB_ID", func(s step) uint64 { return s.Job.GetArray().GetJobId() }),
		text("- ArrayTaskID ARRAY_TASK_ID", func(s step) string { return cmp.Or(s.Job.Tasks(), notAvailable) }),
		clusterField[step](s),
		table.Constant[step]("- Container CONTAINER", view.Null),
		table.Constant[step]("- ContainerID CONTAINER_ID", view.Null),
		table.Constant[step]("- CPUFreq CPU_FREQ", "Unknown-Unknown:Unknown"),
		table.Constant[step]("- Network NETWORK", view.Null),
		table.Constant[step]("- ResvPort RESERVED_PORTS", view.Null),
		table.Constant[step]("- tres-freq TRES_FREQ", view.Null),
	}}
}

func (s *command) runForSteps(ctx context.Context) error {
	layout, err := s.stepFields().Layout(s.Choice(true), stepFormat)
	if err != nil {
		return err
	}
	order, err := s.stepFields().Order(cmp.Or(s.Sort, "P,i"))
	if err != nil {
		return err
	}
	if err := findClusterName(ctx, s, layout.Fields()); err != nil {
		return err
	}
	return s.Repeat(ctx, s.interval, func() error {
		steps, err := view.LiveSteps(ctx, s.Console, view.NewStyle(s.Console), &s.filter, s.stepIDs...)
		if err == nil {
			steps, err = s.withoutHiddenSteps(ctx, steps)
		}
		steps = order.Sort(slices.DeleteFunc(steps, func(one step) bool { return s.fails(one.Job) }))
		switch {
		case err != nil:
			return err
		case s.json.Wanted():
			return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Steps(steps), nil })
		}
		return layout.Print(s.Out, !s.NoHeader, steps)
	})
}
