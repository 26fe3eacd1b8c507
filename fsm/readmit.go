package fsm

import (
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// Requeues reports whether the verb puts jobs back in the queue.
func (v Verb) Requeues() bool { return v == Verb_VERB_REQUEUE || v == Verb_VERB_REQUEUE_HOLD }

// readmissions are the leader's verdicts on finished jobs, by job id. A job that has none is admitted as
// it is: either the leader found it so, or it was still in the queue when the leader looked.
type readmissions map[uint64]*Readmission

func readmissionsOf(cmd *ControlJobs) readmissions {
	verdicts := readmissions{}
	for _, verdict := range cmd.Readmissions {
		for _, id := range verdict.JobIds {
			verdicts[id] = verdict
		}
	}
	return verdicts
}

// shapeOf returns the shape with which a finished job goes back to the queue.
func (r readmissions) shapeOf(job *Job) *Shape {
	if spec := r[job.Id].GetSpec(); spec != nil {
		return ShapeOf(spec)
	}
	return job.Shape
}

// checkReadmission says why the tasks of a match may not go back to the queue, if they have finished.
func (t *txn) checkReadmission(match Match, verdicts readmissions) *rpc.Failure {
	job := match.Job
	if !job.State.Finished() || t.AtVersion1() {
		return nil
	}
	if failure := verdicts[job.Id].GetFailure(); failure != nil {
		return failure
	}
	if failure := t.CheckDependencyWork(job.conditions(), match.Tasks); failure != nil {
		return failure
	}
	return t.CheckRoom(job.Owner, verdicts.shapeOf(job), int64(max(1, taskset.Count(match.Tasks))))
}
