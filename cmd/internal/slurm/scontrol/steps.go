package scontrol

import (
	"context"
	"strings"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func (s *command) showSteps(ctx context.Context, name string) error {
	filter := &rpc.JobFilter{}
	var names []string
	if name != "" {
		id, _, _ := strings.Cut(name, ".")
		job, err := notation.ParseJob(id)
		if err != nil {
			return err
		}
		filter.Jobs, names = []*rpc.JobRef{job}, []string{name}
	}
	steps, err := view.LiveSteps(ctx, s.Console, s.style, filter, names...)
	switch {
	case err != nil:
		return err
	case len(steps) == 0 && name != "":
		return s.notFound("Job step", name)
	case s.json.Wanted():
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Steps(steps), nil })
	}
	return showAll(s, "steps", steps, s.describeStep)
}

func (s *command) describeStep(step view.LiveStep) record {
	var r record
	totals := step.GetTotals()
	r.addf("StepId=%s UserId=%d StartTime=%s TimeLimit=%s", step.Label(), step.Job.GetOwner().GetUid(), s.style.Time(step.GetStartTime(), unknown),
		view.Duration(step.Limit(), notation.Long))
	r.addf("State=%s Partition=%s NodeList=%s", step.GetState().Name(), step.Job.Partition(), step.GetNodes())
	r.addf("Nodes=%d CPUs=%d Tasks=%d Name=%s Network=(null)", totals.GetNodes(), totals.GetCpus(), totals.GetTasks(), step.GetName())
	r.addf("TRES=%s", s.style.StepTRES(totals))
	return r
}
