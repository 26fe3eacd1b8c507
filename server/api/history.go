package api

import (
	"cmp"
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

// One page of history looks at this many jobs, or reads this many bytes, whether or not they match.
const pageScan, pageScanBytes = 50_000, 32 << 20

var errStillCopying = status.Error(codes.Unavailable, "the leader is still copying the history from another controller")

// searchPast prepares the caller's search for jobs that have left this state.
func (s *Server) searchPast(ctx context.Context, view *fsm.State, query history.Query) (*history.Search, error) {
	if mayMatchPast(query.Filter) && !s.history.Holds(view.History()) {
		return nil, errStillCopying
	}
	query.Reader, query.Skip = callOf(ctx).user.Uid, func(id uint64) bool { return view.Job(id) != nil }
	return s.history.Search(query), nil
}

// mayMatchPast reports whether a filter can pick a job that has finished. One that cannot needs no history.
func mayMatchPast(filter *rpc.JobFilter) bool {
	return len(filter.GetStates()) == 0 || slices.ContainsFunc(filter.States, rpc.JobState.Finished)
}

func historyError(err error) error {
	if err != nil {
		return status.Errorf(codes.Unavailable, "read the history: %v", err)
	}
	return nil
}

// pastMatcher returns a test of a filter for what a search yields. It gives nil for no match, which includes a job that
// is newer than the state.
func pastMatcher(view *fsm.State, filter *rpc.JobFilter) func(*fsm.Archive) *fsm.Match {
	match := fsm.ArchiveMatcher(filter)
	return func(archive *fsm.Archive) *fsm.Match {
		if archive == nil || archive.Job.HistoryIndex > view.History().Index {
			return nil
		}
		return match(archive.Job)
	}
}

// pastJobs yields, in order of id, the jobs that match a query, that have left this state, and that the caller may see.
func (s *Server) pastJobs(ctx context.Context, view *fsm.State, query history.Query, yield func(*fsm.Archive, *fsm.Match) bool) error {
	search, err := s.searchPast(ctx, view, query)
	if err != nil {
		return err
	}
	matchOf, rights := pastMatcher(view, query.Filter), callOf(ctx).rights
	return historyError(search.Each(ctx, func(_ uint64, archive *fsm.Archive) bool {
		match := matchOf(archive)
		return match == nil || !rights.SeesJob(archive.Job) || yield(archive, match)
	}))
}

// eachPastJob calls a function, until it returns false, for each past job that a reference names. The jobs may lack
// their launch data and their dependencies.
func (s *Server) eachPastJob(ctx context.Context, view *fsm.State, ref *rpc.JobRef, visit func(*fsm.Archive) bool) error {
	query := history.Query{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}}
	return s.pastJobs(ctx, view, query, func(archive *fsm.Archive, _ *fsm.Match) bool { return visit(archive) })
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
	filter, wasThere := fsm.SplitPlaces(callOf(ctx).rights.Narrow(request.Filter))
	search, err := s.searchPast(ctx, view, history.Query{
		Filter: filter, FromID: from, EndedAfter: boundedNanos(request.StartTime), SubmittedBefore: boundedNanos(request.EndTime),
		Details: !request.Brief, Steps: request.Steps,
	})
	if err != nil {
		return nil, err
	}
	page := &historyPage{view: view, forecast: s.forecasts.forPage(view, request.PageToken), search: search, wasThere: wasThere}
	page.items = encodedPage{specWriter: specWriter{call: callOf(ctx), shares: request.ShareSpecs, brief: request.Brief}, most: pageSize(request.PageSize)}
	if err := page.fill(ctx); err != nil {
		return nil, err
	}
	response := &rpc.ListHistoryResponse{NextPageToken: page.nextToken, Now: timestamppb.Now(), SharedSpecs: page.items.shared}
	return response, page.items.putInto(response)
}

// boundedNanos converts one end of a window, however far away it is. An unset one gives zero.
func boundedNanos(t *timestamppb.Timestamp) int64 {
	if t == nil {
		return 0
	}
	return min(max(t.Seconds, 1), fsm.Never/1_000_000_000-1)*1_000_000_000 + int64(t.Nanos)
}

type historyPage struct {
	view     *fsm.State
	forecast *sched.Forecast
	search   *history.Search
	wasThere func(*fsm.Job) bool

	items     encodedPage
	nextToken string
	scanned   int
}

// fill goes through the state and the history side by side, and no further in either than the page does.
func (p *historyPage) fill(ctx context.Context) error {
	filter := p.search.Filter
	next, stop := iter.Pull(p.view.Select(filter, p.search.FromID))
	defer stop()
	present, more := next()
	addPresentBefore := func(id uint64) bool {
		for ; more && present.Job.Id < id; present, more = next() {
			if !p.hasRoom(present.Job.Id) || !p.add(p.archiveOf(present.Job), &present) {
				return false
			}
		}
		return true
	}
	if mayMatchPast(filter) {
		matchOf := pastMatcher(p.view, filter)
		err := p.search.Each(ctx, func(id uint64, archive *fsm.Archive) bool {
			return addPresentBefore(id) && (archive == nil || p.hasRoom(id) && p.add(archive, matchOf(archive)))
		})
		if err != nil {
			return historyError(err)
		}
	}
	if p.nextToken == "" {
		addPresentBefore(p.view.NextJobID())
	}
	return nil
}

func (p *historyPage) archiveOf(job *fsm.Job) *fsm.Archive {
	if p.search.Steps {
		return p.view.Archive(job)
	}
	return p.view.ArchiveWithoutSteps(job)
}

// hasRoom reports whether the page may look at one more job. If not, the next page begins with it.
func (p *historyPage) hasRoom(id uint64) bool {
	if p.scanned >= pageScan || p.scanned > 0 && p.search.Bytes >= pageScanBytes || p.items.full() {
		p.nextToken = strconv.FormatUint(id, 10)
		return false
	}
	p.scanned++
	return true
}

// add takes in the next job if it matches, or reports false and leaves it for the next page.
func (p *historyPage) add(archive *fsm.Archive, match *fsm.Match) bool {
	job, rights := archive.Job, p.items.call.rights
	if match == nil || !p.search.Overlaps(job) || !p.wasThere(job) || !rights.SeesRecord(job) {
		return true
	}
	entry := &rpc.JobHistory{Job: p.items.describe(p.view, p.forecast, job, false), Steps: closeSteps(archive)}
	entry.Job.Attempts = rights.RedactAttempts(p.view, job, job.Attempts)
	entry.Job.Array = archive.Array.Info(job)
	if entry.Job.Array != nil {
		entry.Job.Array.Tasks = match.Tasks
	}
	added := p.items.add(&rpc.ListHistoryResponse{Jobs: []*rpc.JobHistory{entry}}, job.Id, func() {
		cutJob(entry.Job, entry.Steps)
		entry.Steps = nil
	})
	if !added {
		p.nextToken = strconv.FormatUint(job.Id, 10)
	}
	return added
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
		at, found := slices.BinarySearchFunc(job.Attempts, step.Attempt, func(a *rpc.Attempt, number uint32) int { return cmp.Compare(a.Number, number) })
		if found {
			step.EndTime = job.Attempts[at].EndTime
		}
		archive.Steps[i] = step
	}
	return archive.Steps
}

// CopyHistory implements peer.ControllerServiceServer.
func (s *Server) CopyHistory(request *peer.CopyHistoryRequest, stream peer.ControllerService_CopyHistoryServer) error {
	if err := needController(stream.Context()); err != nil {
		return err
	}
	return historyError(s.history.Send(stream.Context(), request, stream.Send))
}
