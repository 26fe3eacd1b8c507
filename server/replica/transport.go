package replica

import (
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// ioTimeout is how long a call to another controller may go without progress. Raft scales it up for snapshots.
	ioTimeout = 5 * time.Second
	// redialPause is the time between tries to reach a follower that is away.
	redialPause = 50 * time.Millisecond
)

// transport bounds a call to a follower in bytes, and keeps offering entries to one that is away. Left to itself, raft
// backs off for up to ten seconds, during which a restarted follower looks healthy but gets nothing, and the loss of
// a second controller would stall every commit.
type transport struct {
	*raft.NetworkTransport
	entries          *logStore
	followers        *followers
	leads, campaigns func(term uint64) bool
}

var _ raft.WithPreVote = transport{}

// AppendEntriesPipeline declines. In a pipeline raft sends one batch for each new entry or tenth of a second, however
// far behind the follower is. Without one it sends batch after batch.
func (transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	if heartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0; heartbeat {
		return t.NetworkTransport.AppendEntries(id, target, args, reply)
	}
	if err := t.entries.fill(args); err != nil {
		return err
	}
	for {
		err := t.NetworkTransport.AppendEntries(id, target, args, reply)
		if err == nil {
			if reply.Success {
				t.followers.note(id, args.Term, args.PrevLogEntry+uint64(len(args.Entries)))
			}
			return nil
		}
		t.followers.forget(id)
		if t.IsShutdown() || !t.leads(args.Term) {
			return err
		}
		time.Sleep(redialPause)
	}
}

// fill cuts a request down to one batch, and loads its large commands. Raft learns from the request itself what the
// follower has been sent, and goes on from there.
func (l *logStore) fill(args *raft.AppendEntriesRequest) (err error) {
	if batch := firstBatch(args.Entries); len(batch) < len(args.Entries) {
		// The follower would take whatever it has beyond the batch for committed.
		args.Entries, args.LeaderCommitIndex = batch, min(args.LeaderCommitIndex, batch[len(batch)-1].Index)
	}
	for i, entry := range args.Entries {
		args.Entries[i], err = l.load(entry)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, args *raft.InstallSnapshotRequest, reply *raft.InstallSnapshotResponse, data io.Reader) error {
	t.followers.note(id, args.Term, args.LastLogIndex)
	err := t.NetworkTransport.InstallSnapshot(id, target, args, reply, data)
	if err != nil {
		t.followers.forget(id)
	}
	return err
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

// followers knows how far each follower that answers has come, or will have once it has installed a snapshot.
type followers struct {
	progress sync.Map // of followerProgress, by raft.ServerID
}

type followerProgress struct{ term, index uint64 }

func (f *followers) note(id raft.ServerID, term, index uint64) {
	f.progress.Store(id, followerProgress{term, index})
}

func (f *followers) forget(id raft.ServerID) { f.progress.Delete(id) }

// matched returns the last index of each follower in the term that this controller leads.
func (f *followers) matched(leads func(term uint64) bool) (indexes []uint64) {
	for _, value := range f.progress.Range {
		if progress := value.(followerProgress); leads(progress.term) {
			indexes = append(indexes, progress.index)
		}
	}
	return indexes
}
