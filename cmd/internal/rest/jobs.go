package rest

import (
	"context"
	"slices"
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

func (c *call) jobs(ctx context.Context) (*slurmjson.JobsResponse, error) {
	jobs, err := view.Jobs(ctx, c.encoder, c.encoder.Style, &rpc.ListJobsRequest{Details: true})
	if err != nil {
		return nil, err
	}
	return c.encoder.Jobs(ctx, jobs)
}

func (c *call) job(ctx context.Context) (*slurmjson.JobsResponse, error) {
	jobs, err := c.jobsInPath(ctx)
	if err != nil {
		return nil, err
	}
	return c.encoder.Jobs(ctx, jobs)
}

// jobsInPath returns at least one job.
func (c *call) jobsInPath(ctx context.Context) ([]view.Job, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	jobs, err := view.Jobs(ctx, c.encoder, c.encoder.Style, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, Details: true})
	if err == nil && len(jobs) == 0 {
		err = rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "Unable to query JobId=%s", notation.FormatJob(ref)).Err()
	}
	return jobs, err
}

func (c *call) resources(ctx context.Context) (*slurmjson.LayoutResponse, error) {
	jobs, err := c.jobsInPath(ctx)
	if err != nil {
		return nil, err
	}
	ref, _ := c.jobInPath() // jobsInPath has checked it.
	job := jobs[max(slices.IndexFunc(jobs, func(j view.Job) bool { return j.GetId() == ref.GetId() }), 0)]
	switch {
	case job.GetState().Finished():
		return nil, rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "job %s is %s", job.Label(), job.GetState().Name()).Err()
	case job.Current() == nil:
		return nil, rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "job %s has not started", job.Label()).Err()
	}
	return c.encoder.Layout(ctx, job)
}
