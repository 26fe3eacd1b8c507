package api

import (
	"context"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// Statistics counts a leader's work. It is safe for concurrent use.
type Statistics struct {
	calls     atomic.Int32
	laterPage atomic.Pointer[time.Time] // when a page other than a listing's first was last asked for

	mu               sync.Mutex
	counts           counts
	backfilledInTerm uint64
}

// counts are those that a reset sets to zero.
type counts struct {
	began, lastPass                                 time.Time
	passes, groups, lastGroups, started, backfilled uint64
	last, longest, total                            time.Duration
	before                                          jobTotals // the state's, when the counts began
	byMethod                                        callCounts[string]
	byUser                                          callCounts[uint32]
}

// jobTotals are the state's counts of jobs, as Slurm's sdiag divides them.
type jobTotals struct{ submitted, completed, cancelled, failed uint64 }

func jobTotalsOf(view *fsm.State) jobTotals {
	totals := jobTotals{
		submitted: view.TotalSubmitted(),
		cancelled: view.TotalFinished(rpc.JobState_JOB_STATE_CANCELLED),
		failed:    view.TotalFinished(rpc.JobState_JOB_STATE_NODE_FAIL),
	}
	for _, state := range []rpc.JobState{
		rpc.JobState_JOB_STATE_COMPLETED, rpc.JobState_JOB_STATE_FAILED, rpc.JobState_JOB_STATE_TIMEOUT, rpc.JobState_JOB_STATE_OUT_OF_MEMORY,
	} {
		totals.completed += view.TotalFinished(state)
	}
	return totals
}

// BeginTerm sets every count to zero.
func (s *Statistics) BeginTerm(view *fsm.State) {
	s.reset(view)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backfilledInTerm = 0
}

func (s *Statistics) reset(view *fsm.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts = counts{began: time.Now(), before: jobTotalsOf(view)}
}

// listingPause is how long after a request for a later page its listing is taken to go on.
const listingPause = time.Second

func (s *Statistics) noteRequest(request proto.Message) {
	if paged, ok := request.(interface{ GetPageToken() string }); ok && paged.GetPageToken() != "" {
		s.laterPage.Store(new(time.Now()))
	}
}

// Listing reports whether someone is reading a listing of several pages.
func (s *Statistics) Listing() bool {
	asked := s.laterPage.Load()
	return asked != nil && time.Since(*asked) < listingPause
}

// CountPass adds one pass of the scheduler.
func (s *Statistics) CountPass(decisions sched.Decisions, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.counts
	c.passes++
	c.lastPass, c.lastGroups = time.Now(), uint64(decisions.Groups)
	c.started += uint64(len(decisions.Schedule.GetStarts()))
	c.groups += c.lastGroups
	c.backfilled += uint64(decisions.Backfilled)
	c.last, c.longest, c.total = took, max(c.longest, took), c.total+took
	s.backfilledInTerm += uint64(decisions.Backfilled)
}

// countCall adds a call that has just been served.
func (s *Statistics) countCall(method string, user *rpc.User, began time.Time) {
	took := time.Since(began)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.byMethod.add(method, path.Base(method), took)
	s.counts.byUser.add(user.Uid, user.Name, took)
}

// GetStatistics implements rpc.ClusterServiceServer.
func (s *Server) GetStatistics(ctx context.Context, _ *rpc.GetStatisticsRequest) (*rpc.GetStatisticsResponse, error) {
	c := callOf(ctx)
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	response := s.Statistics.report(view)
	if len(view.Config().GetPrivateData()) > 0 && !c.rights.Operator() {
		response.CallsByUser = slices.DeleteFunc(response.CallsByUser, func(user *rpc.CallCount) bool { return user.Id != c.user.Uid })
	}
	return response, nil
}

func (s *Statistics) report(view *fsm.State) *rpc.GetStatisticsResponse {
	past, jobs := view.History(), jobTotalsOf(view)
	pending, running := view.JobCounts()
	since := func(now, before uint64) uint64 { return now - min(now, before) } // A restore may take the totals back.
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.counts
	response := &rpc.GetStatisticsResponse{
		StartTime: timestamppb.New(c.began), Now: timestamppb.Now(),
		Passes: c.passes, GroupsConsidered: c.groups, LastGroups: c.lastGroups,
		Started: c.started, Backfilled: c.backfilled, BackfilledInTerm: s.backfilledInTerm,
		LastPass: durationpb.New(c.last), LongestPass: durationpb.New(c.longest), TotalPassTime: durationpb.New(c.total),
		CallsInFlight: uint32(s.calls.Load()), HistoryBacklog: past.Index - past.Confirmed,
		JobsSubmitted: since(jobs.submitted, c.before.submitted), JobsCompleted: since(jobs.completed, c.before.completed),
		JobsCancelled: since(jobs.cancelled, c.before.cancelled), JobsFailed: since(jobs.failed, c.before.failed),
		JobsPending: pending, JobsRunning: running,
		CallsByMethod: c.byMethod.list(methodNumber), CallsByUser: c.byUser.list(func(uid uint32) uint32 { return uid }),
	}
	if c.passes > 0 {
		response.LastPassTime = timestamppb.New(c.lastPass)
	}
	return response
}

// ResetStatistics implements rpc.ClusterServiceServer.
func (s *Server) ResetStatistics(ctx context.Context, _ *rpc.ResetStatisticsRequest) (*rpc.ResetStatisticsResponse, error) {
	c := callOf(ctx)
	if err := c.needOperator(scopeJobs); err != nil {
		return nil, err
	}
	if err := c.auditOnly(ctx, ""); err != nil {
		return nil, err
	}
	s.Statistics.reset(c.view())
	return new(rpc.ResetStatisticsResponse), nil
}
