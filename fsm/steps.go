package fsm

import (
	"cmp"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Steps are started and ended by their attempt's first node. The state only keeps its word of them,
// for the history.

func compareSteps(a, b *rpc.Step) int {
	return cmp.Or(cmp.Compare(a.JobId, b.JobId), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Number, b.Number))
}

func (s *State) stepsOf(job *Job) []*rpc.Step {
	if job.Steps == 0 {
		return nil
	}
	steps := make([]*rpc.Step, 0, job.Steps)
	for step := range s.steps.from(&rpc.Step{JobId: job.Id}) {
		if step.JobId != job.Id {
			break
		}
		steps = append(steps, step)
	}
	return steps
}

func (t *txn) reportStep(node string, step *rpc.Step) {
	job := t.Job(step.JobId)
	if job.GetRun() == nil || job.Run.Epoch != step.ClusterEpoch || job.LastAttempt().Number != step.Attempt || job.LastAttempt().Allocations[0].Node != node {
		return
	}
	old, known := t.steps.tree.Get(step)
	switch {
	case known && old.State == running:
		t.steps.set(step, true)
	case !known && job.Steps < limits.Steps:
		t.steps.set(step, true)
		job = edit(job)
		job.Steps++
		t.save(job)
	}
}
