package fsm

import (
	"cmp"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// submit queues a job. It fails with PROBLEM_CONFLICT only if a blob that the command left out has
// been dropped meanwhile.
func (t *txn) submit(cmd *Submit) *Result {
	for _, blob := range []*Blob{cmd.Script, cmd.Environment} {
		if blob.Content == nil && t.Blob(blob.Hash) == nil {
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "a script or environment that the job shares is gone")
		}
	}
	if !cmd.EnvironmentDiff.fits(cmp.Or(t.Blob(cmd.Environment.Hash), cmd.Environment)) {
		return refuse(rpc.Problem_PROBLEM_INVALID_VALUE, "environment", "the environment does not fit its base")
	}
	if failure := t.checkDependencies(cmd.Spec, cmd.Spec.Array.GetTasks()); failure != nil {
		return &Result{Failure: failure}
	}
	job := newJob(cmd, t.now)
	if failure := t.CheckRoom(job.Owner, job.Shape, int64(max(1, taskset.Count(job.Tasks)))); failure != nil {
		return &Result{Failure: failure}
	}
	job.script, job.environment = cmp.Or(t.Blob(cmd.Script.Hash), cmd.Script), cmp.Or(t.Blob(cmd.Environment.Hash), cmd.Environment)
	if failure := t.checkStorage(job); failure != nil && !t.AtVersion1() {
		return &Result{Failure: failure}
	}

	job.Id = t.newJobID()
	if !t.AtVersion1() {
		t.header.SubmitTotal += uint64(job.TaskCount())
	}
	job.script, job.environment = t.storeBlob(job.script), t.storeBlob(job.environment)
	if cmd.Spec.Array != nil {
		t.addArray(job)
	}
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_SUBMITTED, "")
	if cmd.Hold {
		job.Hold = rpc.JobReason_JOB_REASON_JOB_HELD_USER
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, "")
	}
	t.cancelIfNever(job)
	t.work += job.specWork()
	for _, part := range t.saveInParts(job) {
		t.startWaitingFor(part, cmd.Spec.GetDependencies().GetConditions())
	}
	return &Result{Id: job.Id}
}

// newJob returns an edited job that has what a command asks for, but no id, script or environment yet.
func newJob(cmd *Submit, now int64) *Job {
	spec := withoutRecalledTasks(cmd.Spec)
	job := &Job{State: pending, SubmitTime: now, jobExtras: &jobExtras{
		Tasks: spec.Array.GetTasks(), NotBefore: Nanos(spec.BeginTime), DependencyStates: presetStates(spec.Dependencies),
	}}
	if spec.Array != nil {
		spec = table.Edit(spec)
		spec.Array = &rpc.ArraySpec{Throttle: spec.Array.Throttle}
	}
	var environmentDiff []byte
	if cmd.EnvironmentDiff != nil {
		environmentDiff = appendField(nil, recordEnvironmentDiffField, mustEncode(nil, cmd.EnvironmentDiff))
	}
	job.mustSetSpec(spec, environmentDiff)
	job.Owner = sharedOwner(cmd.Owner)
	return job
}

// submitMany queues several jobs, each of which may be refused by itself. It fails as a whole only if a blob is gone.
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
		switch job := candidate.Submit; {
		case job == nil:
		case t.tooMuch(t.work):
			result.Failure = TooMuchForOneCall()
		default:
			result = t.submit(&Submit{
				Spec: job.Spec, Owner: cmd.Owner, Hold: job.Hold,
				Script: whole(job.Script), Environment: whole(job.Environment), EnvironmentDiff: job.EnvironmentDiff,
			})
			t.wakeWaiters()
		}
		results.Submissions = append(results.Submissions, &rpc.Submission{JobId: result.Id, Failure: result.Failure})
	}
	return results
}

// TooMuchForOneCall is the refusal of a job of a SubmitMany that comes after too many large ones.
func TooMuchForOneCall() *rpc.Failure {
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("jobs", "the jobs before this one are as much as one call may submit; submit it in another")
}
