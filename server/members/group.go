package members

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/replica"
)

const (
	// surveyTimeout is how long a controller has to answer before it counts as unreachable.
	surveyTimeout = 600 * time.Millisecond
	// A member keeps up while it is at most this far behind the leader, and has heard from it this lately.
	maxTrailingEntries, maxTrailingBytes, maxSilence = 1000, 24 << 20, time.Second
)

// Group is the controllers as one of them sees them.
type Group struct {
	replica *replica.Replica
	link    *peer.Link
	history *history.Store
	started time.Time
	log     *slog.Logger

	changing sync.Mutex // held from a check of the quorum until the step that it allows has been taken
	diverged atomic.Bool
}

// New returns the group of a replica.
func New(member *replica.Replica, link *peer.Link, past *history.Store, log *slog.Logger) *Group {
	return &Group{replica: member, link: link, history: past, started: time.Now(), log: log}
}

// Describe returns this controller's status.
func (g *Group) Describe() *peer.DescribeResponse {
	view, _ := g.replica.State()
	progress := g.replica.Progress()
	leadership, _ := g.replica.Leadership()
	description := &peer.DescribeResponse{
		MemberId: g.replica.ID(), LastIndex: progress.LastIndex, LastTerm: progress.LastTerm, HistoryId: g.history.ID(),
		Leads: leadership.Term != nil,
		Controller: &rpc.Controller{
			Reachable: true, Version: release.Version, Term: progress.Term, Uptime: durationpb.New(time.Since(g.started)),
			HistoryIndex: g.history.Index(), AppliedIndex: view.Index(), SnapshotIndex: progress.SnapshotIndex,
			Withdrawn: leadership.Withdrawn,
		},
	}
	for _, overdue := range g.Stalls() {
		description.Controller.Stalls = append(description.Controller.Stalls, &rpc.Stall{Work: string(overdue.Work), Duration: durationpb.New(overdue.Duration)})
	}
	if _, slowest := g.replica.WriteTimes(); slowest > 0 {
		description.SlowestWrite = durationpb.New(slowest)
	}
	if !progress.LastContact.IsZero() {
		description.LastContact = durationpb.New(time.Since(progress.LastContact))
	}
	return description
}

// Report is a member and what it says of itself, which is nil if it did not answer.
type Report struct {
	replica.Member
	*peer.DescribeResponse
}

// Survey asks every member for its status.
func (g *Group) Survey(ctx context.Context) []Report {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	members := g.replica.Members()
	reports := make([]Report, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		reports[i].Member = member
		if member.ID == g.replica.ID() {
			reports[i].DescribeResponse = g.Describe()
			continue
		}
		asking.Go(func() {
			if other, err := g.client(member); err == nil {
				// Whatever answers at its address under another id is not this member.
				if reply, _ := other.Describe(ctx, new(peer.DescribeRequest)); reply.GetMemberId() == member.ID {
					reports[i].DescribeResponse = reply
				}
			}
		})
	}
	asking.Wait()
	return reports
}

func (g *Group) client(member replica.Member) (peer.ControllerServiceClient, error) {
	conn, err := g.link.Conn(member.Address)
	return peer.NewControllerServiceClient(conn), err
}

// Others returns a client of each other member.
func (g *Group) Others() []peer.ControllerServiceClient {
	return g.clients(func(replica.Member) bool { return true })
}

// OtherVoters returns a client of each other member that has a vote.
func (g *Group) OtherVoters() []peer.ControllerServiceClient {
	return g.clients(func(member replica.Member) bool { return member.Voter })
}

func (g *Group) clients(wanted func(replica.Member) bool) (others []peer.ControllerServiceClient) {
	for _, member := range g.replica.Members() {
		if member.ID == g.replica.ID() || !wanted(member) {
			continue
		}
		if other, err := g.client(member); err == nil {
			others = append(others, other)
		}
	}
	return others
}

// Follow connects to each member that the log comes to name, until ctx ends. So a controller finds the
// leader even if all the controllers that it knew were replaced while it was away.
func (g *Group) Follow(ctx context.Context) error {
	for ctx.Err() == nil {
		g.Others()
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return nil
}

// mostTrailing returns how many of the newest entries a member may lack, and yet keep up.
func (g *Group) mostTrailing() uint64 {
	return g.replica.EntriesWithin(maxTrailingEntries, maxTrailingBytes)
}

// keepsUp reports whether a member could stand in for the leader that took a poll.
func (r Report) keepsUp(p poll) bool {
	return r.GetLastContact() != nil && !r.Controller.GetWithdrawn() && r.LastContact.AsDuration() <= maxSilence &&
		r.LastTerm >= p.leader.LastTerm && r.LastIndex+p.mostTrailing >= p.leader.LastIndex
}

// canLead reports whether a member could take over from the leader that made a poll.
func (r Report) canLead(p poll) bool {
	return r.Voter && r.keepsUp(p) && len(r.Controller.GetStalls()) == 0 && r.holds(p.past)
}

// holds reports whether a member that answered has stored every job that has left a state.
func (r Report) holds(past fsm.History) bool { return r.HistoryLacks(past.ID, past.Purged) == 0 }

// HistoryLacks returns how many of the finished jobs up to an index a member that answered has yet to store
// in the history with this id.
func (r Report) HistoryLacks(id, through uint64) uint64 {
	if r.HistoryId != id {
		return through
	}
	return through - min(through, r.Controller.GetHistoryIndex())
}
