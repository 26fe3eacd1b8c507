package replica

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/rpc/limits"
)

const (
	tuningInterval = 100 * time.Millisecond
	// A controller's pauses, for garbage collection or a crowd of nodes, grow with what it holds. So each node
	// and each job adds to the silence that is taken for a failure, in whole steps.
	silencePerNode, silencePerJob, silenceStep = 100 * time.Microsecond, 250 * time.Nanosecond, 25 * time.Millisecond
	// So does each MiB of scripts and environments, which a snapshot copies, up to mostForBlobs.
	silencePerBlobMiB, mostForBlobs = 400 * time.Microsecond, time.Second
	// A large entry is copied several times, and no copy can be interrupted. So the largest one of late adds
	// silencePerMiB for each whole MiB, until largeEntryTime has passed without another.
	silencePerMiB, largeEntryTime = 50 * time.Millisecond, 10 * time.Second
	// Bulk work fills the CPUs and makes much garbage, on every controller at once. So one that has spent busyShare of a second
	// applying entries adds silenceWhileBusy, until busyTime has passed without another such second.
	busyShare, silenceWhileBusy, busyTime = 150 * time.Millisecond, 500 * time.Millisecond, 10 * time.Second
	// writesPerElection is how many writes of the log a candidate allows for. The candidate needs three writes for its
	// term and its vote, and then the voter needs three. The other two are a margin.
	writesPerElection = 8
	// A candidate's time doubles with each election that fails, at most maxDoublings times. It is never longer than
	// longestElection, unless the silence itself is.
	maxDoublings, longestElection = 6, 30 * time.Second
)

// conditions are what raft's timeouts depend on.
type conditions struct {
	setting         time.Duration // election_timeout
	nodes, jobs     int
	blobMiB         int64
	largestMiB      int64 // of the entries that were written lately
	busy            bool
	write           time.Duration // how long a write of the log takes here
	failedElections uint64        // terms that have begun since a leader was last known
}

// timeouts are how long raft waits.
type timeouts struct {
	// silence is how long a follower waits to hear from the leader, and the leader from a majority. Heartbeats
	// do not touch the disk, so it depends only on the state and the log, and all controllers soon agree on it.
	silence time.Duration
	// election is how long a candidate waits for votes, each of which must first reach a disk. The doubling
	// allows for voters whose disks are slower than its own.
	election time.Duration
}

func (c conditions) timeouts() timeouts {
	forSize := time.Duration(c.nodes)*silencePerNode + time.Duration(c.jobs)*silencePerJob +
		min(time.Duration(c.blobMiB)*silencePerBlobMiB, mostForBlobs)
	silence := c.setting + forSize.Truncate(silenceStep) + time.Duration(c.largestMiB)*silencePerMiB
	if c.busy {
		silence += silenceWhileBusy
	}
	forDisk := writesPerElection * c.write
	afterFailures := silence << min(c.failedElections, maxDoublings)
	return timeouts{silence: silence, election: max(silence, min(max(forDisk, afterFailures), longestElection))}
}

// largestEntry keeps the size of the largest entry, for as long as entries of a MiB or more keep coming.
type largestEntry struct {
	mu    sync.Mutex
	size  int64
	until time.Time
}

func (l *largestEntry) note(size int64) {
	if size < 1<<20 {
		return
	}
	known := l.mebibytes() << 20
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size, l.until = min(max(known, size), limits.Message), time.Now().Add(largeEntryTime)
}

func (l *largestEntry) mebibytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.until) {
		return 0
	}
	return l.size >> 20
}

// workload tells whether the state machine has been busy of late.
type workload struct {
	mu            sync.Mutex
	second, until time.Time // when the second that is being counted began, and until when it counts as busy
	applying      time.Duration
}

func (w *workload) note(applying time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if now.Sub(w.second) > time.Second {
		w.second, w.applying = now, 0
	}
	w.applying += applying
	if w.applying >= busyShare {
		w.until = now.Add(busyTime)
	}
}

func (w *workload) busy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Before(w.until)
}

// tune keeps raft's timeouts fit for the disk and the cluster until ctx ends.
func (r *Replica) tune(ctx context.Context) error {
	started := r.raft.Load()
	lastLed := started.CurrentTerm()
	current := timeouts{silence: r.settings.ElectionTimeout, election: r.settings.ElectionTimeout}
	tick := time.NewTicker(tuningInterval)
	defer tick.Stop()
	for {
		term := started.CurrentTerm()
		if _, leader := started.LeaderWithID(); leader != "" {
			lastLed = term
		}
		state, _ := r.State()
		now := conditions{setting: r.settings.ElectionTimeout, write: r.logWrites.Usual(), failedElections: term - min(term, lastLed)}
		now.nodes, now.jobs = state.Size()
		now.blobMiB, now.largestMiB = state.BlobBytes()>>20, r.entries.largest.mebibytes()
		now.busy = r.machine.workload.busy()
		if wanted := now.timeouts(); wanted != current {
			if err := setTimeouts(started, wanted); err != nil {
				return err
			}
			current = wanted
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}

// ElectionTime returns how long a candidate now has to win an election.
func (r *Replica) ElectionTime() time.Duration {
	return r.raft.Load().ReloadableConfig().ElectionTimeout
}

// setTimeouts changes the timeouts of a running raft. Nothing else may reload its configuration.
//
// ReloadConfig leaves out the leader's lease, and raft refuses to start with a lease above the heartbeat
// timeout. A lease that is short enough for a small cluster would depose the leader of a large one at every
// pause. Raft reads the lease from its private field conf at each check, so it is replaced there.
func setTimeouts(started *raft.Raft, wanted timeouts) error {
	field := reflect.ValueOf(started).Elem().FieldByName("conf")
	if !field.IsValid() || field.Type() != reflect.TypeFor[atomic.Value]() {
		return errors.New("this release of hashicorp/raft keeps its configuration elsewhere")
	}
	stored := (*atomic.Value)(field.Addr().UnsafePointer())
	options := stored.Load().(raft.Config)
	options.HeartbeatTimeout, options.LeaderLeaseTimeout, options.ElectionTimeout = wanted.silence, wanted.silence, wanted.election
	if err := raft.ValidateConfig(&options); err != nil {
		return err
	}
	stored.Store(options)
	return nil
}
