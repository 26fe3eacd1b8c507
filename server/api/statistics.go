package api

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// Statistics counts a leader's work. It is safe for concurrent use.
type Statistics struct {
	calls     atomic.Int32
	laterPage atomic.Pointer[time.Time] // when a page other than a listing's first was last asked for

	mu   sync.Mutex
	term termCounts
}

type termCounts struct {
	began                               time.Time
	passes, groups, started, backfilled uint64
	last, longest, total                time.Duration
}

// Reset begins a term.
func (s *Statistics) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term = termCounts{began: time.Now()}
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
	t := &s.term
	t.passes++
	t.started += uint64(len(decisions.Schedule.GetStarts()))
	t.groups, t.backfilled = t.groups+uint64(decisions.Groups), t.backfilled+uint64(decisions.Backfilled)
	t.last, t.longest, t.total = took, max(t.longest, took), t.total+took
}

// GetStatistics implements rpc.ClusterServiceServer.
func (s *Server) GetStatistics(ctx context.Context, _ *rpc.GetStatisticsRequest) (*rpc.GetStatisticsResponse, error) {
	past := callOf(ctx).view().History()
	s.Statistics.mu.Lock()
	defer s.Statistics.mu.Unlock()
	t := s.Statistics.term
	return &rpc.GetStatisticsResponse{
		StartTime: timestamppb.New(t.began), Now: timestamppb.Now(),
		Passes: t.passes, GroupsConsidered: t.groups, Started: t.started, Backfilled: t.backfilled,
		LastPass: durationpb.New(t.last), LongestPass: durationpb.New(t.longest), TotalPassTime: durationpb.New(t.total),
		CallsInFlight: uint32(s.Statistics.calls.Load()), HistoryBacklog: past.Index - past.Confirmed,
	}, nil
}
