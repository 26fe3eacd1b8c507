package replica

import (
	"time"

	"github.com/hashicorp/raft"
)

const (
	// ioTimeout bounds one call to another controller. Raft scales it up for snapshots.
	ioTimeout = 5 * time.Second
	// redialPause is the time between tries to reach a follower that is away.
	redialPause = 50 * time.Millisecond
)

// transport keeps offering entries to a follower that is away. Left to itself, raft backs off for up
// to ten seconds, during which a restarted follower looks healthy but gets nothing, and the loss of
// a second controller would stall every commit.
type transport struct {
	*raft.NetworkTransport
	leads, campaigns func(term uint64) bool
}

var _ raft.WithPreVote = transport{}

func (t transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	heartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0
	for {
		err := t.NetworkTransport.AppendEntries(id, target, args, reply)
		if err == nil || heartbeat || t.IsShutdown() || !t.leads(args.Term) {
			return err
		}
		time.Sleep(redialPause)
	}
}

// RequestVote asks again if the voter's disk takes longer than a call may. Raft answers a repeat alike.
func (t transport) RequestVote(id raft.ServerID, target raft.ServerAddress, args *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	for {
		began := time.Now()
		err := t.NetworkTransport.RequestVote(id, target, args, reply)
		if err == nil || time.Since(began) < ioTimeout || t.IsShutdown() || !t.campaigns(args.Term) {
			return err
		}
	}
}
