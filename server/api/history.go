package api

import (
	"context"
	"iter"
	"slices"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/sched"
)

// pageScan bounds the jobs that one page of history looks at, whether or not they match.
const pageScan = 50_000

// pastJobs yields, in order of id, the jobs that a query finds and that have left this state. The Match
// is nil for one that the rest of the query's filter rules out.
func (s *Server) pastJobs(ctx context.Context, view *fsm.State, query history.Query, yield func(*fsm.Archive, *fsm.Match) bool) error {
	if !s.history.Holds(view.History()) {
		return status.Error(codes.Unavailable, "the leader is still copying the history from another controller")
	}
	match := fsm.ArchiveMatcher(query.Filter)
	err := s.history.Find(ctx, query, func(archive *fsm.Archive) bool {
		if job := archive.Job; view.Job(job.Id) != nil || job.HistoryIndex > view.History().Index {
			return true
		}
		return yield(archive, match(archive.Job))
	})
	if err != nil {
		return status.Errorf(codes.Unavailable, "read the history: %v", err)
	}
	return nil
}

// eachPastJob calls a function, until it returns false, for each past job that a reference names.
func (s *Server) eachPastJob(ctx context.Context, view *fsm.State, ref *rpc.JobRef, visit func(*fsm.Archive) bool) error {
	query := history.Query{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}}
	return s.pastJobs(ctx, view, query, func(archive *fsm.Archive, match *fsm.Match) bool { return match == nil || visit(archive) })
}

// ListHistory implements rpc.AccountingServiceServer. It merges the history with the jobs that are
// still in the state, which is the better source for any job that is in both. As with ListJobs, its response is only
// for sending.
func (s *Server) ListHistory(ctx context.Context, request *rpc.ListHistoryRequest) (*rpc.ListHistoryResponse, error) {
	from, err := pageStart(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := normalizeAnyFilter(view, request.Filter); err != nil {
		return nil, err
	}
	if err := s.addPastOwners(ctx, request.Filter); err != nil {
		return nil, err
	}
	filter, wasThere := fsm.SplitPlaces(request.Filter)
	query := history.Query{Filter: filter, FromID: from, EndedAfter: boundedNanos(request.StartTime), SubmittedBefore: boundedNanos(request.EndTime)}
	page := &historyPage{call: callOf(ctx), view: view, forecast: s.forecasts.of(view), query: query, wasThere: wasThere, steps: request.Steps}
	page.items.most = pageSize(request.PageSize)
	page.response.Now = timestamppb.Now()

	next, stop := iter.Pull(view.Select(filter, from))
	defer stop()
	present, more := next()
	addPresentBefore := func(id uint64) bool {
		for ; more && present.Job.Id < id; present, more = next() {
			if !page.add(view.Archive(present.Job), &present) {
				return false
			}
		}
		return true
	}
	err = s.pastJobs(ctx, view, query, func(archive *fsm.Archive, match *fsm.Match) bool {
		return addPresentBefore(archive.Job.Id) && page.add(archive, match)
	})
	if err != nil {
		return nil, err
	}
	if page.response.NextPageToken == "" {
		addPresentBefore(view.NextJobID())
	}
	return &page.response, page.items.putInto(&page.response)
}

// boundedNanos converts one end of a window, however far away it is. An unset one gives zero.
func boundedNanos(t *timestamppb.Timestamp) int64 {
	if t == nil {
		return 0
	}
	return min(max(t.Seconds, 1), fsm.Never/1_000_000_000-1)*1_000_000_000 + int64(t.Nanos)
}

type historyPage struct {
	call     *call
	view     *fsm.State
	forecast *sched.Forecast
	query    history.Query
	wasThere func(*fsm.Job) bool
	steps    bool

	response rpc.ListHistoryResponse
	items    encodedPage
	scanned  int
}

// add takes in the next job, or reports false and leaves it for the next page.
func (p *historyPage) add(archive *fsm.Archive, match *fsm.Match) bool {
	job := archive.Job
	p.scanned++
	if p.scanned > pageScan || p.items.full() {
		p.response.NextPageToken = strconv.FormatUint(job.Id, 10)
		return false
	}
	if match == nil || !p.query.Overlaps(job) || !p.wasThere(job) {
		return true
	}
	entry := &rpc.JobHistory{Job: p.call.describeJobToSend(p.view, p.forecast, job, false)}
	entry.Job.Attempts = job.Attempts
	entry.Job.Array = archive.Array.Info(job)
	if entry.Job.Array != nil {
		entry.Job.Array.Tasks = match.Tasks
	}
	if p.steps {
		entry.Steps = closeSteps(archive)
	}
	p.items.add(&rpc.ListHistoryResponse{Jobs: []*rpc.JobHistory{entry}})
	return true
}

// closeSteps returns a job's steps, of which none outlasts its attempt.
func closeSteps(archive *fsm.Archive) []*rpc.Step {
	job := archive.Job
	for i, step := range archive.Steps {
		if step.State != rpc.JobState_JOB_STATE_RUNNING || job.Run != nil && job.LastAttempt().Number == step.Attempt {
			continue
		}
		step = proto.CloneOf(step)
		step.State, step.EndTime = rpc.JobState_JOB_STATE_CANCELLED, step.StartTime
		if at := slices.IndexFunc(job.Attempts, func(a *rpc.Attempt) bool { return a.Number == step.Attempt }); at >= 0 {
			step.EndTime = job.Attempts[at].EndTime
		}
		archive.Steps[i] = step
	}
	return archive.Steps
}

// ReadHistory implements peer.ControllerServiceServer.
func (s *Server) ReadHistory(ctx context.Context, request *peer.ReadHistoryRequest) (*peer.ReadHistoryResponse, error) {
	if err := needController(ctx); err != nil {
		return nil, err
	}
	before := s.history.ID()
	part, err := s.history.Since(ctx, request.After)
	if before != request.HistoryId || s.history.ID() != before {
		return nil, status.Error(codes.Unavailable, "this controller has yet to load the history of a restore")
	}
	return part, err
}
