package replica

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/stall"
)

// Raft's heartbeats touch neither the disk nor the state machine, so a leader whose disk hangs would lead for
// ever, and followers whose disks hang would keep a leader in place that can commit nothing. A controller in
// that state therefore withdraws: it closes its Raft connections and accepts no others, and stops claiming
// to lead or to follow. To the others that is a partition, which Raft is made for.

const (
	watchdogInterval = 100 * time.Millisecond
	// writeLimit is how long a write of the log may take before it is a stall.
	writeLimit = 3 * time.Second
	// It has writeLimitPerMiB more for each whole MiB, so that large scripts cannot make a slow disk seem to hang.
	writeLimitPerMiB = 100 * time.Millisecond
	// On a disk that is always slow, a controller withdraws only for a write that takes slowWriteFactor times
	// the usual, or longestWrite. Otherwise a cluster of such disks could never keep a leader.
	slowWriteFactor, longestWrite = 4, 30 * time.Second
	// One command may take applyLimit, and applyLimitPerJob for each job, since it may change them all.
	applyLimit, applyLimitPerJob = 3 * time.Second, 30 * time.Microsecond
	// One command also loads all the pieces of a backup that is being restored, and each holds thousands of jobs.
	applyLimitPerPiece = 250 * time.Millisecond
	// snapshotLimit is how long one step of writing a snapshot may take.
	snapshotLimit = 10 * time.Second
)

// Stalls returns this replica's work that is overdue.
func (r *Replica) Stalls() []stall.Stall {
	return slices.Concat(
		r.logWrites.Overdue(stall.Log, r.entries.timeToWrite()),
		r.applyStall(),
		r.snapshotWrites.Overdue(stall.Snapshot, snapshotLimit),
	)
}

// timeToWrite returns how long the writes of the log that are under way may take.
func (l *logStore) timeToWrite() time.Duration {
	return writeLimit + time.Duration(l.writing.Load()>>20)*writeLimitPerMiB
}

// WriteTimes returns how long the quickest and the slowest of the last few writes of the log took, or zeros.
func (r *Replica) WriteTimes() (quickest, slowest time.Duration) {
	return r.logWrites.Usual(), r.logWrites.Slowest()
}

func (r *Replica) applyStall() []stall.Stall {
	state, _ := r.State()
	return r.machine.applies.Overdue(stall.Apply, timeToApply(state))
}

// timeToApply returns how long the next command may take to apply to a state.
func timeToApply(state *fsm.State) time.Duration {
	_, jobs := state.Size()
	return applyLimit + time.Duration(jobs)*applyLimitPerJob + time.Duration(state.StagedPieces())*applyLimitPerPiece
}

// causesToWithdraw returns the stalls with which this controller is of no use to the group.
func (r *Replica) causesToWithdraw() []stall.Stall {
	limit := min(max(r.entries.timeToWrite(), slowWriteFactor*r.logWrites.Usual()), longestWrite)
	return slices.Concat(r.logWrites.Overdue(stall.Log, limit), r.applyStall())
}

// watch withdraws this controller while it is stalled, until ctx ends.
func (r *Replica) watch(ctx context.Context) {
	tick := time.NewTicker(watchdogInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		causes := r.causesToWithdraw()
		withdrawn, _ := r.withdrawn.get()
		// Logging comes last, since the log may be on the disk that hangs.
		switch {
		case len(causes) > 0 && !withdrawn:
			r.setWithdrawn(true)
			r.log.Error("this controller is stalled, and withdraws from the group", "work", causes[0].Work, "duration", causes[0].Duration)
		case len(causes) == 0 && withdrawn:
			r.setWithdrawn(false)
			r.log.Info("this controller is no longer stalled, and returns to the group")
		}
	}
}

func (r *Replica) setWithdrawn(withdrawn bool) {
	r.streams.setCut(withdrawn)
	r.updateLeadership(func(s *Leadership) { s.Withdrawn = withdrawn })
	r.withdrawn.set(withdrawn)
}
