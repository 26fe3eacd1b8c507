package fsm

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// stepTable has the steps of the jobs, for the history. The controllers do not start or end steps: the first
// node of an attempt does, and reports them.
type stepTable struct {
	steps table.Set[orderedStep]
}

type orderedStep struct{ *rpc.Step }

func (a orderedStep) Compare(b orderedStep) int {
	return cmp.Or(cmp.Compare(a.JobId, b.JobId), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Number, b.Number))
}

func (t *stepTable) len() int { return t.steps.Len() }

func (t *stepTable) save(w *snapshotWriter) {
	for step := range t.steps.All() {
		w.write(step.Step)
	}
}

func (t *stepTable) load(s *State, encoded []byte) error {
	return decodeInto(encoded, func(step *rpc.Step) { s.storeStep(nil, step) })
}

// storeStep replaces one version of a step with another. Either may be nil. The step's job must be in the state.
func (s *State) storeStep(old, step *rpc.Step) {
	if step == nil {
		s.steps.Delete(orderedStep{old})
	} else {
		s.steps.Add(orderedStep{step})
	}
	s.addStorage(s.Job(cmp.Or(step, old).JobId).Owner.Uid, storageUse{bytes: bytesOfStep(step) - bytesOfStep(old)})
}

func (t *stepTable) stepsOf(job *Job) []*rpc.Step {
	if job.Steps == 0 {
		return nil
	}
	steps := make([]*rpc.Step, 0, job.Steps)
	for step := range t.steps.From(orderedStep{&rpc.Step{JobId: job.Id}}) {
		if step.JobId != job.Id {
			break
		}
		steps = append(steps, step.Step)
	}
	return steps
}

// lastStep returns the latest step on record of a job's last attempt, or nil.
func (t *stepTable) lastStep(job *Job) *rpc.Step {
	attempt := job.LastAttempt().Number
	for step := range t.steps.DownFrom(orderedStep{&rpc.Step{JobId: job.Id, Attempt: attempt, Number: math.MaxUint32}}) {
		if step.JobId == job.Id && step.Attempt == attempt {
			return step.Step
		}
		break
	}
	return nil
}

func (t *txn) reportStep(node string, step *rpc.Step) {
	job := t.Job(step.JobId)
	if job.GetRun() == nil || job.Run.Epoch != step.ClusterEpoch || job.LastAttempt().Number != step.Attempt || job.LastAttempt().Allocations[0].Node != node {
		return
	}
	if step.AutoResume {
		t.turnOnAutoResume(job)
		job = t.Job(job.Id)
	}
	old, known := t.steps.Get(orderedStep{step})
	switch {
	case known && old.State == running:
		t.storeStep(old.Step, step)
	case !known && job.Steps < limits.Steps && (t.AtVersion1() || !t.atQuota(job.Owner.Uid)):
		t.storeStep(nil, step)
		job = job.edit()
		job.Steps++
		t.save(job)
	}
}
