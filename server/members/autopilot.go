package members

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

const (
	autopilotInterval = 250 * time.Millisecond
	// stabilizationTime is how long a new member must keep up before it gets a vote.
	stabilizationTime = time.Second
)

// Promote gives a vote to each new member once it keeps up and has the history, until ctx ends. Autopilot runs only while
// there is such a member, since it asks every controller several times a second.
func (g *Group) Promote(ctx context.Context) error {
	pilot := g.replica.NewAutopilot(delegate{g, map[string]fsm.History{}}, autopilotInterval)
	defer func() { <-pilot.Stop() }()
	for ctx.Err() == nil {
		if hasLearner(g.replica.Members()) {
			pilot.Start(ctx)
		} else {
			<-pilot.Stop()
		}
		select {
		case <-ctx.Done():
		case <-time.After(autopilotInterval):
		}
	}
	return nil
}

func hasLearner(members []replica.Member) bool {
	for _, member := range members {
		if !member.Voter {
			return true
		}
	}
	return false
}

// delegate answers autopilot.
type delegate struct {
	g *Group
	// awaited has, by id, the history when a member without a vote was first seen. Jobs go on leaving the state, so the
	// member may never have all of them for a whole stabilizationTime.
	awaited map[string]fsm.History
}

// hasHistory reports whether a member that answered has copied the history.
func (d delegate) hasHistory(report Report) bool {
	view, _ := d.g.replica.State()
	if past, seen := d.awaited[report.ID]; !seen || past.ID != view.History().ID {
		d.awaited[report.ID] = view.History()
	}
	return report.holds(d.awaited[report.ID])
}

func (d delegate) AutopilotConfig() *autopilot.Config {
	return &autopilot.Config{LastContactThreshold: maxSilence, MaxTrailingLogs: d.g.mostTrailing(), ServerStabilizationTime: stabilizationTime}
}

func (d delegate) KnownServers() map[raft.ServerID]*autopilot.Server {
	servers := map[raft.ServerID]*autopilot.Server{}
	for _, member := range d.g.replica.Members() {
		servers[raft.ServerID(member.ID)] = &autopilot.Server{
			ID: raft.ServerID(member.ID), Name: member.Name, Address: raft.ServerAddress(peer.RaftAddress(member.Address)),
			NodeStatus: autopilot.NodeAlive, RaftVersion: raft.ProtocolVersionMax, IsLeader: member.ID == d.g.replica.ID(),
		}
	}
	return servers
}

func (d delegate) FetchServerStats(ctx context.Context, _ map[raft.ServerID]*autopilot.Server) map[raft.ServerID]*autopilot.ServerStats {
	stats := map[raft.ServerID]*autopilot.ServerStats{}
	for _, report := range d.g.Survey(ctx) {
		// Autopilot would keep the last figures of a member that is left out, so a silent one is marked as never in contact.
		// So is a new one that lacks the history.
		stats[raft.ServerID(report.ID)] = &autopilot.ServerStats{LastContact: -1}
		if report.GetLastContact() != nil && (report.Voter || d.hasHistory(report)) {
			stats[raft.ServerID(report.ID)] = &autopilot.ServerStats{LastContact: report.LastContact.AsDuration(), LastTerm: report.LastTerm, LastIndex: report.LastIndex}
		}
	}
	return stats
}

func (delegate) NotifyState(*autopilot.State)         {}
func (delegate) RemoveFailedServer(*autopilot.Server) {}
