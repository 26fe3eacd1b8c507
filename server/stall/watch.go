package stall

import (
	"slices"
	"sync"
	"time"
)

// Work is a kind of work that a controller does. The value is the word that status and the metrics show.
type Work string

// The kinds of work. A controller cannot take part in Raft without the first two.
const (
	Log      Work = "log"
	Apply    Work = "apply"
	Snapshot Work = "snapshot"
	History  Work = "history"
	// HistoryCopy is the copying of jobs that have left the state, from another controller or from a backup.
	HistoryCopy Work = "history_copy"
)

// Stall is work that is overdue.
type Stall struct {
	Work     Work
	Duration time.Duration
}

// Watch times the calls that do one kind of work. It is safe for concurrent use, and its zero value is ready.
type Watch struct {
	mu      sync.Mutex
	running []*time.Time    // when each call that is under way began, or last made progress
	failing time.Time       // when the first call began of those that have failed since the last success
	recent  []time.Duration // how long the latest calls took
}

// recentCalls is how many calls in a row must be slow before the work counts as slow.
const recentCalls = 3

// Do runs a call and returns its error.
func (w *Watch) Do(call func() error) error {
	began := time.Now()
	progressed := new(began)
	w.mu.Lock()
	w.running = append(w.running, progressed)
	w.mu.Unlock()

	err := call()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = slices.DeleteFunc(w.running, func(other *time.Time) bool { return other == progressed })
	if len(w.recent) == recentCalls {
		w.recent = slices.Delete(w.recent, 0, 1)
	}
	w.recent = append(w.recent, time.Since(began))
	switch {
	case err == nil:
		w.failing = time.Time{}
	case w.failing.IsZero():
		w.failing = began
	}
	return err
}

// Progress says that the calls under way are getting on, so that a long one does not look stuck.
func (w *Watch) Progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, progressed := range w.running {
		*progressed = time.Now()
	}
}

// Waiting returns for how long a call has made no progress, or calls have only failed. It is zero while idle.
func (w *Watch) Waiting() (longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.failing.IsZero() {
		longest = time.Since(w.failing)
	}
	for _, progressed := range w.running {
		longest = max(longest, time.Since(*progressed))
	}
	return longest
}

// Usual returns how long a call takes at present: the quickest of the latest few, so that one that hung does
// not count. It is zero before the first.
func (w *Watch) Usual() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.recent) == 0 {
		return 0
	}
	return slices.Min(w.recent)
}

// Slowest returns how long the slowest of the latest few calls took. It is zero before the first.
func (w *Watch) Slowest() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.recent) == 0 {
		return 0
	}
	return slices.Max(w.recent)
}

// Overdue returns a stall of this work if it has been waiting for longer than the limit, and otherwise none.
func (w *Watch) Overdue(work Work, limit time.Duration) []Stall {
	waiting := w.Waiting()
	if waiting <= limit {
		return nil
	}
	return []Stall{{work, waiting}}
}
