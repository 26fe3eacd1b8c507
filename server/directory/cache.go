package directory

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	// An answer is used for foundLife, or for missingLife if it was that there is no such entry.
	foundLife, missingLife = time.Minute, 5 * time.Second
	// staleLife is how long an earlier answer is used after its entry has gone missing. A name
	// service that is down looks the same as one that has no such entry.
	staleLife = time.Hour
	// staleWait is how long a lookup is waited for when there is an earlier answer to fall back on.
	staleWait = 500 * time.Millisecond
	// Entries that are of no more use are dropped whenever a cache has doubled, from sweepSize on.
	sweepSize = 1024
)

// cache remembers answers, and lets all who want the same one share a lookup.
type cache[V any] struct {
	fetch   func(context.Context, string) (value V, found bool, err error)
	timeout time.Duration
	outages *outageLog
	// running, unless it is nil, has an element for each lookup. While it is full, new lookups wait.
	running chan struct{}

	mu      sync.Mutex
	entries map[string]*entry[V]
	swept   int // how many entries the last sweep left
}

// entry is one lookup.
type entry[V any] struct {
	began time.Time
	// stale is the previous answer, if that may serve while this lookup takes long.
	stale *V
	done  chan struct{}

	// These are set before done is closed.
	missed  bool
	value   V
	err     error
	found   time.Time // when the name service last had it
	expires time.Time
}

func (e *entry[V]) expired() bool {
	select {
	case <-e.done:
		return time.Now().After(e.expires)
	default:
		return false
	}
}

// useless reports whether an entry has expired, and cannot serve as a stale answer either.
func (e *entry[V]) useless() bool { return e.expired() && time.Since(e.found) >= staleLife }

var (
	errSlow     = errors.New("the name service is slow to answer")
	errVanished = errors.New("the name service no longer has an entry that it had")
)

// get returns the zero value if there is no such entry. The patience counts from the start of the lookup, not of
// this call, and the lookup goes on regardless. So a slow lookup holds up only its first callers.
func (c *cache[V]) get(ctx context.Context, key string, patience time.Duration) (value V, err error) {
	e, err := c.entry(ctx, key, patience)
	if err != nil {
		return value, err
	}
	select {
	case <-e.done:
		return e.value, e.err
	default:
	}
	if e.stale != nil {
		patience = min(patience, staleWait)
	}
	select {
	case <-e.done:
		return e.value, e.err
	case <-ctx.Done():
		return value, ctx.Err()
	case <-time.After(time.Until(e.began.Add(patience))):
	}
	if e.stale != nil {
		return *e.stale, nil
	}
	c.outages.note(key, errSlow)
	return value, errSlow
}

// entry returns the current lookup of a key. A key that was never found waits until there is room for another lookup.
func (c *cache[V]) entry(ctx context.Context, key string, patience time.Duration) (*entry[V], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.running == nil || c.known(key) {
		return c.start(key), nil
	}
	select {
	case c.running <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(patience):
		return nil, errSlow
	}
	e := c.start(key)
	go func() {
		<-e.done
		<-c.running
	}()
	return e, nil
}

// known reports whether a key is being looked up, has a current answer, or has been found of late.
func (c *cache[V]) known(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	return e != nil && !e.useless()
}

// start begins a lookup unless there is a current one.
func (c *cache[V]) start(key string) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.entries[key]
	if old != nil && !old.expired() {
		return old
	}
	if c.entries == nil {
		c.entries = map[string]*entry[V]{}
	} else if len(c.entries) >= max(sweepSize, 2*c.swept) {
		maps.DeleteFunc(c.entries, func(_ string, e *entry[V]) bool { return e.useless() })
		c.swept = len(c.entries)
	}
	e := &entry[V]{began: time.Now(), done: make(chan struct{})}
	if old != nil && e.began.Sub(old.found) < staleLife {
		e.stale = new(old.value)
	}
	c.entries[key] = e
	go c.fill(e, key, old)
	return e
}

func (c *cache[V]) fill(e *entry[V], key string, old *entry[V]) {
	defer close(e.done)
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	value, found, err := c.fetch(ctx, key)
	now := time.Now()
	e.missed = !found
	switch {
	case found:
		e.value, e.found, e.expires = value, now, now.Add(foundLife)
		if old != nil && old.missed {
			c.outages.end(key)
		}
	case e.stale != nil:
		e.value, e.found, e.expires = old.value, old.found, now.Add(missingLife)
		c.outages.note(key, cmp.Or(err, errVanished))
	default:
		e.err, e.expires = err, now.Add(missingLife)
		if err != nil {
			c.outages.note(key, err)
		}
	}
}
