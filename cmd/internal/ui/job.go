package ui

import (
	"context"
	"net/http"
	"net/url"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

type jobPage struct {
	jobRow
	Why []string
	// WholeArray is set if the address names a whole array. The page then shows one of its jobs, and its buttons apply
	// to all of them.
	WholeArray bool
	ArrayJobs  tally
	// Mine is set if the user may act on the job. For a coordinator the cluster decides that once they try.
	Mine bool
	// Used is nil unless the job has finished and its memory was measured.
	Used *memoryUse
}

// Dependencies returns what the job waits for, as sbatch takes it.
func (j *jobPage) Dependencies() string {
	if len(j.Spec.GetDependencies().GetConditions()) == 0 {
		return ""
	}
	return notation.FormatDependencies(j.Spec.Dependencies)
}

func jobOf(q query) (*rpc.JobRef, error) {
	ref, err := notation.ParseJob(q.Get("id"))
	if err != nil {
		return nil, invalid.Refuse("id", "%.80q is not a job id, such as 7 or 7_3", q.Get("id")).Err()
	}
	return ref, nil
}

func (d *Dashboard) job(ctx context.Context, v *pageRequest) (*jobPage, error) {
	ref, err := jobOf(v.Query)
	if err != nil {
		return nil, err
	}
	answer, err := d.cluster.ExplainJob(ctx, &rpc.ExplainJobRequest{Job: ref})
	if err != nil {
		return nil, err
	}
	job := answer.Job
	p := &jobPage{
		jobRow: v.jobRow(job), Why: answer.Explanation.GetSentences(), WholeArray: job.Array.GetJobId() == ref.Id && len(ref.Tasks) == 0,
		Mine: !v.Caller.ReadOnly && (v.Caller.Operator || v.Caller.User.Uid == job.Owner.GetUid() || len(v.Caller.CoordinatedAccounts) > 0),
	}
	if job.State != rpc.JobState_JOB_STATE_PENDING {
		p.Why = append(view.DescribeProgress(job), p.Why...)
	}
	if job.State.Finished() {
		p.Used = d.memoryUse(ctx, p.Job)
	}
	if job.Array == nil {
		return p, nil
	}
	counts, err := d.cluster.CountJobs(ctx, &rpc.CountJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: job.Array.JobId}}}})
	for _, count := range counts.GetCounts() {
		p.ArrayJobs.add(count)
	}
	return p, err
}

// memoryUse is seff's verdict on a job's last attempt.
type memoryUse struct {
	MB       uint64
	Fraction float64
}

// memoryUse returns nil if the history does not say. The rest of the page does not depend on that.
func (d *Dashboard) memoryUse(ctx context.Context, job view.Job) *memoryUse {
	ref := &rpc.JobRef{Id: job.GetId()}
	if job.GetArray() != nil { // An array's id would name all its tasks.
		ref = &rpc.JobRef{Id: job.ArrayID(), Tasks: job.GetArray().GetTasks()}
	}
	page, err := d.cluster.ListHistory(ctx, &rpc.ListHistoryRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, Steps: true, Brief: true})
	if err != nil || len(page.GetJobs()) == 0 {
		return nil
	}
	runs := job.Runs(page.GetJobs()[0].GetSteps())
	last := runs[len(runs)-1]
	bytes, _ := last.MemoryUsed()
	held := last.MostMemoryMB()
	if bytes == 0 || held == 0 {
		return nil
	}
	return &memoryUse{MB: (bytes + 1<<20 - 1) >> 20, Fraction: float64(bytes) / float64(held<<20)}
}

// control cancels, holds or releases a job. It redirects to the job's page, or answers with the error in plain text.
func (d *Dashboard) control(w http.ResponseWriter, r *http.Request) {
	q := query{r.URL.Query()}
	ref, err := jobOf(q)
	if err == nil {
		err = d.changeJobs(r.Context(), r.PostFormValue("verb"), &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}})
	}
	if err != nil {
		http.Error(w, status.Convert(err).Message(), httpStatus(err))
		return
	}
	http.Redirect(w, r, d.Path()+"job?id="+url.QueryEscape(q.Get("id")), http.StatusSeeOther)
}

func (d *Dashboard) changeJobs(ctx context.Context, verb string, filter *rpc.JobFilter) (err error) {
	var answer interface{ GetResults() *rpc.JobResults }
	switch verb {
	case "cancel":
		answer, err = d.cluster.CancelJobs(ctx, &rpc.CancelJobsRequest{Filter: filter})
	case "hold":
		answer, err = d.cluster.HoldJobs(ctx, &rpc.HoldJobsRequest{Filter: filter})
	case "release":
		answer, err = d.cluster.ReleaseJobs(ctx, &rpc.ReleaseJobsRequest{Filter: filter})
	default:
		return invalid.Refuse("verb", "the verb is cancel, hold or release").Err()
	}
	if failures := answer.GetResults().GetFailures(); len(failures) > 0 {
		return failures[0].Failure.Err()
	}
	return err
}
