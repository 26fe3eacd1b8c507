package members

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

const (
	autopilotInterval = 250 * time.Millisecond
	// stabilizationTime is how long a new member must keep up before it gets a vote.
	stabilizationTime = time.Second
)

// Promote gives a vote to each new member once it keeps up, until ctx ends. Autopilot runs only while
// there is such a member, since it asks every controller several times a second.
func (g *Group) Promote(ctx context.Context) error {
	pilot := g.replica.NewAutopilot(delegate{g}, autopilotInterval)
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
type delegate struct{ g *Group }

func (delegate) AutopilotConfig() *autopilot.Config {
	return &autopilot.Config{LastContactThreshold: maxSilence, MaxTrailingLogs: maxTrailingEntries, ServerStabilizationTime: stabilizationTime}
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
		stats[raft.ServerID(report.ID)] = &autopilot.ServerStats{LastContact: -1}
		if report.GetLastContact() != nil {
			stats[raft.ServerID(report.ID)] = &autopilot.ServerStats{LastContact: report.LastContact.AsDuration(), LastTerm: report.LastTerm, LastIndex: report.LastIndex}
		}
	}
	return stats
}

func (delegate) NotifyState(*autopilot.State)         {}
func (delegate) RemoveFailedServer(*autopilot.Server) {}
