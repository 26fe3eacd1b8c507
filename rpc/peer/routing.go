package peer

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/rpc/limits"
)

// AnnounceInterval is the pause that a new leader makes between announcing itself to one compute node and to the next.
const AnnounceInterval = 500 * time.Microsecond

// AnnounceTime returns how long a new leader takes to announce itself to this many compute nodes.
func AnnounceTime(nodes int) time.Duration { return time.Duration(nodes) * AnnounceInterval }

const (
	// electionWait is how long after losing the leader a Link expects to hear from the next one itself.
	electionWait = time.Second
	// routeWait is how long a call waits for a leader before it fails with UNAVAILABLE.
	routeWait = 2 * time.Second
)

// leaderWait returns how long a call may be held while there is no leader to pass it to. The wait ends
// well before the call's deadline, since a caller that times out cannot tell that its request went nowhere.
func leaderWait(ctx context.Context) time.Duration {
	deadline, set := ctx.Deadline()
	if !set {
		return routeWait
	}
	return max(0, min(routeWait, time.Until(deadline)-limits.AnswerTime))
}

// LeaderForCall is Leader for a user's call that a controller passes on. It waits only as long as leaderWait.
func (l *Link) LeaderForCall(ctx context.Context) (*grpc.ClientConn, context.Context, context.CancelFunc, error) {
	waiting, endWait := context.WithTimeout(ctx, leaderWait(ctx))
	defer endWait()
	leader, err := l.await(waiting, func() *route { return l.leader })
	if err != nil {
		return nil, nil, nil, err
	}
	ctx, cancel := leader.bind(ctx)
	return leader.conn, ctx, cancel, nil
}

// routeForCall returns the way to the leader: direct, or else through a controller that follows one.
// Just after a leader is lost its followers still believe in it, so they are not tried at once.
func (l *Link) routeForCall(ctx context.Context) (*route, error) {
	l.mu.Lock()
	leader, electionEnd := l.leader, l.leaderless.Add(electionWait)
	l.mu.Unlock()
	if leader != nil {
		return leader, nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaderWait(ctx))
	defer cancel()
	election, endElection := context.WithDeadline(ctx, electionEnd)
	defer endElection()
	if leader, err := l.await(election, func() *route { return l.leader }); err == nil {
		return leader, nil
	}
	return l.await(ctx, func() *route {
		if l.leader != nil {
			return l.leader
		}
		for _, c := range l.controllers {
			if c.following {
				return c.open
			}
		}
		return nil
	})
}

// reachable returns a route to every controller that can be reached, the leader's first. Those that
// neither lead nor follow come last, since their state may be old.
func (l *Link) reachable() []*route {
	l.mu.Lock()
	defer l.mu.Unlock()
	var routes, last []*route
	for _, c := range l.controllers {
		switch {
		case l.leader != nil && l.leader.conn == c.conn:
			routes = slices.Insert(routes, 0, l.leader)
		case c.open != nil && c.following:
			routes = append(routes, c.open)
		case c.open != nil:
			last = append(last, c.open)
		}
	}
	return append(routes, last...)
}
