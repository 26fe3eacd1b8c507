package fsm

import (
	"cmp"

	"github.com/quorate/quorate/rpc"
)

// submit queues a job. It fails with PROBLEM_CONFLICT only if a blob that the command left out has
// been dropped meanwhile.
func (t *txn) submit(cmd *Submit) *Result {
	for _, blob := range []*Blob{cmd.Script, cmd.Environment} {
		if blob.Content == nil && t.Blob(blob.Hash) == nil {
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "a script or environment that the job shares is gone")
		}
	}
	if failure := cmp.Or(t.checkDependencies(cmd.Spec), t.checkRoomToSubmit(cmd.Owner, cmd.Spec)); failure != nil {
		return &Result{Failure: failure}
	}

	job := &Job{
		Id:               t.newJobID(),
		Spec:             cmd.Spec,
		Owner:            cmd.Owner,
		Script:           t.storeBlob(cmd.Script),
		Environment:      t.storeBlob(cmd.Environment),
		State:            pending,
		SubmitTime:       t.now,
		NotBefore:        Nanos(cmd.Spec.BeginTime),
		DependencyStates: presetStates(cmd.Spec),
	}
	if array := cmd.Spec.Array; array != nil {
		t.makeArray(job, array)
	}
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_SUBMITTED, "")
	if cmd.Hold {
		job.Hold = rpc.JobReason_JOB_REASON_JOB_HELD_USER
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, "")
	}
	t.cancelIfNever(job)
	t.save(job)
	t.startWaiting(job)
	return &Result{Id: job.Id}
}

func (t *txn) newJobID() uint64 {
	t.header.NextJobId++
	return t.header.NextJobId - 1
}
