package directory

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// An answer is used for foundLife, or for missingLife if it was that there is no such entry.
	foundLife, missingLife = time.Minute, 5 * time.Second
	// outageLife is how long an entry that was found stands in for one that has gone missing. A name
	// service that is down looks the same as one that has no such entry.
	outageLife = time.Hour
	// Past sweepSize entries, those that have expired are dropped.
	sweepSize = 100_000
)

// cache remembers answers, and lets all who want the same one share a lookup.
type cache[K comparable, V any] struct {
	fetch func(context.Context, K) (value V, found bool, err error)

	mu      sync.Mutex
	entries map[K]*entry[V]
}

// entry is one lookup. Its other fields are set before done is closed.
type entry[V any] struct {
	done    chan struct{}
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

func (c *cache[K, V]) get(ctx context.Context, key K) (V, error) {
	e := c.entry(key)
	select {
	case <-e.done:
		return e.value, e.err
	case <-ctx.Done():
		var none V
		return none, ctx.Err()
	}
}

func (c *cache[K, V]) entry(key K) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.entries[key]
	if old != nil && !old.expired() {
		return old
	}
	if c.entries == nil {
		c.entries = map[K]*entry[V]{}
	} else if len(c.entries) >= sweepSize {
		maps.DeleteFunc(c.entries, func(_ K, e *entry[V]) bool { return e.expired() })
	}
	e := &entry[V]{done: make(chan struct{})}
	c.entries[key] = e
	go c.fill(e, key, old)
	return e
}

func (c *cache[K, V]) fill(e *entry[V], key K, old *entry[V]) {
	defer close(e.done)
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	value, found, err := c.fetch(ctx, key)
	now := time.Now()
	switch {
	case found:
		e.value, e.found, e.expires = value, now, now.Add(foundLife)
	case old != nil && now.Sub(old.found) < outageLife:
		e.value, e.found, e.expires = old.value, old.found, now.Add(missingLife)
	default:
		e.value, e.err, e.expires = value, err, now.Add(missingLife)
	}
}
