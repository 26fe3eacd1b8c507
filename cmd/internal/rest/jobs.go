package rest

import (
	"context"
	"strings"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func (c *call) jobInPath() (*rpc.JobRef, error) {
	id := c.PathValue("job_id")
	if strings.Contains(id, ".") {
		return nil, notSupported.because("%.40q names a step, and only a host of the cluster reaches those; name its job", id)
	}
	return notation.ParseJob(id)
}

// jobPages returns the next of pages for the jobs of the queue that a filter picks.
func (c *call) jobPages(filter *rpc.JobFilter) func(context.Context) ([]view.Job, bool, error) {
	request := &rpc.ListJobsRequest{Filter: filter, Details: true, PageSize: slurmjson.PageSize}
	return func(ctx context.Context) ([]view.Job, bool, error) {
		jobs, err := view.JobPage(ctx, c.encoder, c.encoder.Style, request)
		return jobs, request.PageToken != "", err
	}
}

func (c *call) encodeJobs(ctx context.Context, jobs []view.Job) (slurmjson.List[slurmjson.Job], error) {
	page, err := c.encoder.Jobs(ctx, jobs)
	if err != nil {
		return nil, err
	}
	return page.Jobs, nil
}

func (c *call) jobs(ctx context.Context) (*slurmjson.JobsResponse, error) {
	jobs, err := pages[view.Job, slurmjson.Job]{c.jobPages(nil), c.encodeJobs}.list(ctx, c)
	if err != nil {
		return nil, err
	}
	return c.encoder.JobList(jobs), nil
}

func (c *call) job(ctx context.Context) (*slurmjson.JobsResponse, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	jobs, err := pages[view.Job, slurmjson.Job]{c.jobPages(&rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}), c.encodeJobs}.list(ctx, c)
	if err != nil {
		return nil, err
	}
	if jobs == nil {
		return nil, unknownJob(ref)
	}
	return c.encoder.JobList(jobs), nil
}

func unknownJob(ref *rpc.JobRef) error {
	return rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "Unable to query JobId=%s", notation.FormatJob(ref)).Err()
}

// oneJob returns the job that has the very id, or else the first task that is named.
func (c *call) oneJob(ctx context.Context, ref *rpc.JobRef) (job view.Job, err error) {
	next := c.jobPages(&rpc.JobFilter{Jobs: []*rpc.JobRef{ref}})
	for more := true; more && job.GetId() != ref.GetId(); {
		var page []view.Job
		page, more, err = next(ctx)
		if err != nil {
			return job, err
		}
		for _, named := range page {
			if job.Job == nil || named.GetId() == ref.GetId() {
				job = named
			}
		}
	}
	if job.Job == nil {
		return job, unknownJob(ref)
	}
	return job, nil
}

func (c *call) resources(ctx context.Context) (*slurmjson.LayoutResponse, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	job, err := c.oneJob(ctx, ref)
	if err != nil {
		return nil, err
	}
	switch {
	case job.GetState().Finished():
		return nil, rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "job %s is %s", job.Label(), job.GetState().Name()).Err()
	case job.Current() == nil:
		return nil, rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "job %s has not started", job.Label()).Err()
	}
	return c.encoder.Layout(ctx, job)
}
