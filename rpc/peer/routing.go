package peer

import (
	"context"
	"slices"
	"time"
)

// NodeTurn is the time between one compute node's hearing of a new leader and the next one's.
const NodeTurn = 500 * time.Microsecond

// TimeToTell returns how long a new leader takes to tell so many compute nodes of itself.
func TimeToTell(nodes int) time.Duration { return time.Duration(nodes) * NodeTurn }

const (
	// electionWait is how long after losing the leader a Link expects to hear from the next one itself.
	electionWait = time.Second
	// routeWait is how long a local call waits for a controller before it fails with UNAVAILABLE.
	routeWait = 2 * time.Second
)

// routeForCall returns the way to the leader: direct, or else through a controller that follows one.
// Just after a leader is lost its followers still believe in it, so they are not tried at once.
func (l *Link) routeForCall(ctx context.Context) (*route, error) {
	l.mu.Lock()
	leader, electionEnd := l.leader, l.leaderless.Add(electionWait)
	l.mu.Unlock()
	if leader != nil {
		return leader, nil
	}
	ctx, cancel := context.WithTimeout(ctx, routeWait)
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

// reachable returns a route to every controller that can be reached, the leader's first.
func (l *Link) reachable() []*route {
	l.mu.Lock()
	defer l.mu.Unlock()
	var routes []*route
	for _, c := range l.controllers {
		switch {
		case l.leader != nil && l.leader.conn == c.conn:
			routes = slices.Insert(routes, 0, l.leader)
		case c.open != nil:
			routes = append(routes, c.open)
		}
	}
	return routes
}
