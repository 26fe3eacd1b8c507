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
		Spec:             withoutRecalledTasks(cmd.Spec),
		Owner:            cmd.Owner,
		Script:           t.storeBlob(cmd.Script),
		Environment:      t.storeBlob(cmd.Environment),
		State:            pending,
		SubmitTime:       t.now,
		NotBefore:        Nanos(cmd.Spec.BeginTime),
		DependencyStates: presetStates(cmd.Spec),
	}
	t.shareParts(job)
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
	t.startWaitingFor(job, cmd.Spec.GetDependencies().GetConditions())
	return &Result{Id: job.Id}
}

// submitMany fails as a whole only as submit does, for want of a blob.
func (t *txn) submitMany(cmd *SubmitMany) *Result {
	given := make(map[string]*Blob, len(cmd.Blobs))
	for _, blob := range cmd.Blobs {
		given[string(blob.Hash)] = blob
	}
	whole := func(blob *Blob) *Blob { return cmp.Or(given[string(blob.Hash)], t.Blob(blob.Hash)) }
	for _, candidate := range cmd.Candidates {
		if job := candidate.Submit; job != nil && (whole(job.Script) == nil || whole(job.Environment) == nil) {
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "a script or environment that a job shares is gone")
		}
	}

	results := new(Result)
	for _, candidate := range cmd.Candidates {
		result := &Result{Failure: candidate.Failure}
		if job := candidate.Submit; job != nil {
			result = t.submit(&Submit{Spec: job.Spec, Owner: cmd.Owner, Script: whole(job.Script), Environment: whole(job.Environment), Hold: job.Hold})
			t.wakeWaiters()
		}
		results.Submissions = append(results.Submissions, &rpc.Submission{JobId: result.Id, Failure: result.Failure})
	}
	return results
}

func (t *txn) newJobID() uint64 {
	t.header.NextJobId++
	return t.header.NextJobId - 1
}
