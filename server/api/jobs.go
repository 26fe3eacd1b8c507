package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// eachOnPage calls add, which reports whether it had room, for each job of a page. It returns the token of the next page.
func (s *Server) eachOnPage(ctx context.Context, view *fsm.State, filter *rpc.JobFilter, token string, add func(fsm.Match) bool) (string, error) {
	start, err := pageStart(token)
	if err != nil {
		return "", err
	}
	if err := s.normalizeFilter(ctx, view, filter); err != nil {
		return "", err
	}
	for match := range callOf(ctx).visibleJobs(view, filter, start) {
		if !add(match) {
			return strconv.FormatUint(match.Job.Id, 10), nil
		}
	}
	return "", nil
}

// ListJobs implements rpc.JobServiceServer. Its response is only for sending, since the jobs in it are encoded already.
func (s *Server) ListJobs(ctx context.Context, request *rpc.ListJobsRequest) (*rpc.ListJobsResponse, error) {
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	response, forecast := &rpc.ListJobsResponse{Now: timestamppb.Now(), Cursor: cursorAt(view.LastEvent())}, s.forecasts.forPage(view, request.PageToken)
	page := encodedPage{specWriter: specWriter{call: callOf(ctx), shares: request.ShareSpecs}, most: pageSize(request.PageSize)}
	brief, single := briefDescriber{}, &rpc.ListJobsResponse{Jobs: []*rpc.Job{nil}}
	var hidden hiddenPartitions
	if request.SkipHiddenPartitions {
		hidden = callOf(ctx).hiddenPartitions(view)
	}
	response.NextPageToken, err = s.eachOnPage(ctx, view, request.Filter, request.PageToken, func(match fsm.Match) bool {
		if hidden.hide(match.Job) {
			return true
		}
		if page.full() {
			return false
		}
		var job *rpc.Job
		if request.Brief {
			job = brief.describe(view, forecast, match.Job, request.Details)
			page.call.rights.RedactJob(view, match.Job, job)
		} else {
			job = page.describe(view, forecast, match.Job, request.Details)
		}
		if job.Array != nil {
			job.Array.Tasks = match.Tasks
		}
		single.Jobs[0] = job
		return page.add(single, job.Id, func() { cutJob(job, nil) })
	})
	if err != nil {
		return nil, err
	}
	response.SharedSpecs = page.shared
	return response, page.putInto(response)
}

// CountJobs implements rpc.JobServiceServer.
func (s *Server) CountJobs(ctx context.Context, request *rpc.CountJobsRequest) (*rpc.CountJobsResponse, error) {
	room, err := callOf(ctx).windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.normalizeFilter(ctx, view, request.Filter); err != nil {
		return nil, err
	}
	type kind struct {
		state      rpc.JobState
		partitions string
	}
	counts := map[kind]*rpc.JobCount{}
	for match := range callOf(ctx).visibleJobs(view, request.Filter, 0) {
		partitions := match.Job.Partitions()
		key := kind{match.Job.State, strings.Join(partitions, ",")}
		count := counts[key]
		if count == nil {
			count = &rpc.JobCount{State: key.state, Partitions: partitions}
			counts[key] = count
		}
		count.Jobs += uint64(max(taskset.Count(match.Tasks), 1))
		count.Records++
	}
	sorted := take(room, slices.SortedFunc(maps.Values(counts), func(a, b *rpc.JobCount) int {
		return cmp.Or(cmp.Compare(a.State, b.State), slices.Compare(a.Partitions, b.Partitions))
	}))
	next, err := room.nextToken()
	return &rpc.CountJobsResponse{Counts: sorted, NextPageToken: next}, err
}

// ListReservedStarts implements rpc.JobServiceServer.
func (s *Server) ListReservedStarts(ctx context.Context, request *rpc.ListReservedStartsRequest) (*rpc.ListReservedStartsResponse, error) {
	room, err := callOf(ctx).windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	named, failure := nodeChoice(view, request.Nodes)
	if failure != nil {
		return nil, failure.Err()
	}
	response, rights := &rpc.ListReservedStartsResponse{Now: timestamppb.Now()}, callOf(ctx).rights
	for _, start := range s.forecasts.of(view).ReservedStarts() {
		start.Allocations = slices.DeleteFunc(start.Allocations, func(a *rpc.Allocation) bool { return !named(a.Node) })
		if len(start.Allocations) > 0 && rights.SeesJob(view.Job(start.JobId)) {
			response.Starts = append(response.Starts, start)
		}
	}
	response.Starts = take(room, response.Starts)
	response.NextPageToken, err = room.nextToken()
	return response, err
}

// ListPriorities implements rpc.JobServiceServer.
func (s *Server) ListPriorities(ctx context.Context, request *rpc.ListPrioritiesRequest) (*rpc.ListPrioritiesResponse, error) {
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	response, jobs, forecast := new(rpc.ListPrioritiesResponse), 0, s.forecasts.forPage(view, request.PageToken)
	response.NextPageToken, err = s.eachOnPage(ctx, view, request.Filter, request.PageToken, func(match fsm.Match) bool {
		if jobs >= pageSize(request.PageSize) || len(response.Priorities) >= pageItems {
			return false
		}
		if match.Job.State == rpc.JobState_JOB_STATE_PENDING && match.Job.EligibleTime != 0 && callOf(ctx).rights.SeesWhy(match.Job) {
			response.Priorities = append(response.Priorities, forecast.Priorities(match.Job)...)
			jobs++
		}
		return true
	})
	return response, err
}

// GetJobScript implements rpc.JobServiceServer.
func (s *Server) GetJobScript(ctx context.Context, request *rpc.GetJobScriptRequest) (*rpc.GetJobScriptResponse, error) {
	c := callOf(ctx)
	if err := c.needJobRights(); err != nil {
		return nil, err
	}
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	job, err := s.findJob(ctx, view, request.Job)
	if err != nil {
		return nil, err
	}
	if !c.actsAsOwner(job) {
		return nil, notPermitted.Refuse("", "the job belongs to %s", job.Owner.Name).Err()
	}
	return &rpc.GetJobScriptResponse{Script: job.Script(), Environment: job.Environment()}, nil
}
