package rest

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/rpc/limits"
)

const (
	// turnsPerUser is how many of a user's reads are served at once, and how many of their changes.
	turnsPerUser = limits.UserBytes / bodyBytes
	turnWait     = 10 * time.Second
)

// turns bounds what one user's requests hold. Reads and changes wait apart, so that users can cancel jobs while their own
// listings queue. Its zero value is ready.
type turns struct {
	mu    sync.Mutex
	lanes map[laneKey]*lane // of those who have or await a turn
}

type laneKey struct {
	uid     uint32
	changes bool
}

type lane struct {
	taken    chan struct{}
	requests int
}

// take waits for a turn, which lasts until end is called.
func (t *turns) take(ctx context.Context, key laneKey) (end func(), err error) {
	taken := t.count(key, 1)
	select {
	case taken <- struct{}{}:
		return func() {
			<-taken
			t.count(key, -1)
		}, nil
	case <-ctx.Done():
	case <-time.After(turnWait):
	}
	t.count(key, -1)
	return nil, tryAgain.because("uid %d has %d requests in progress, and none has ended in %v", key.uid, turnsPerUser, turnWait)
}

// count adds to the requests of a lane, and returns its turns.
func (t *turns) count(key laneKey, change int) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lanes == nil {
		t.lanes = map[laneKey]*lane{}
	}
	l := t.lanes[key]
	if l == nil {
		l = &lane{taken: make(chan struct{}, turnsPerUser)}
		t.lanes[key] = l
	}
	l.requests += change
	if l.requests == 0 {
		delete(t.lanes, key)
	}
	return l.taken
}
