package pmi

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
)

const (
	maxKey   = 64
	maxValue = 1024
	// maxPuts is how many bytes one node's tasks may put in all, counting putCost for each key.
	maxPuts = 8 << 20
	putCost = 32

	mappingKey = "PMI_process_mapping"
)

// store holds what the tasks have put: values for the whole step, and attributes for this node.
type store struct {
	exchange func(context.Context, []byte) ([]byte, error)
	grow     func(bytes int) bool
	tasks    int // on this node

	mu                sync.Mutex
	values            map[string]string
	unsent            []byte // keys and values put since the last fence, each ended by a NUL
	used              int
	current           *barrier
	attributes        map[string]string
	attributesChanged chan struct{} // closed and replaced when attributes change
}

// barrier counts this node's tasks as they arrive at one fence.
type barrier struct {
	arrived int
	over    chan struct{}
	err     error
}

func newStore(step Step) *store {
	s := &store{
		exchange: step.Fence, grow: step.Grow, values: map[string]string{}, current: &barrier{over: make(chan struct{})},
		attributes: map[string]string{}, attributesChanged: make(chan struct{}),
	}
	if s.grow == nil {
		s.grow = func(int) bool { return true }
	}
	for _, node := range step.NodeOfRank {
		if node == step.Node {
			s.tasks++
		}
	}
	if mapping := processMapping(step.NodeOfRank); mapping != "" {
		s.values[mappingKey] = mapping
	}
	return s
}

// admit reports whether a pair may be stored, and charges for it. The caller holds s.mu.
func (s *store) admit(key, value string) bool {
	cost := putCost + len(key) + len(value)
	if key == "" || len(key) > maxKey || len(value) > maxValue || strings.ContainsAny(key+value, "\x00\n") || s.used+cost > maxPuts || !s.grow(cost) {
		return false
	}
	s.used += cost
	return true
}

func (s *store) put(key, value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admit(key, value) {
		return false
	}
	s.values[key] = value
	s.unsent = fmt.Appendf(s.unsent, "%s\x00%s\x00", key, value)
	return true
}

func (s *store) get(key string) (value string, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, found = s.values[key]
	return value, found
}

// fence returns when every task has called it. The last on this node to arrive does the exchange with the other nodes.
func (s *store) fence(ctx context.Context) error {
	s.mu.Lock()
	b := s.current
	b.arrived++
	if b.arrived < s.tasks {
		s.mu.Unlock()
		select {
		case <-b.over:
			return b.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	puts := s.unsent
	s.unsent, s.current = nil, &barrier{over: make(chan struct{})}
	s.mu.Unlock()

	defer close(b.over)
	if s.exchange != nil {
		puts, b.err = s.exchange(ctx, puts)
		s.merge(puts)
	}
	return b.err
}

func (s *store) merge(puts []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Each pair has two ends.
	if !s.grow(len(puts) + putCost*(bytes.Count(puts, []byte{0})+1)/2) {
		return
	}
	for len(puts) > 0 {
		var key, value []byte
		key, puts, _ = bytes.Cut(puts, []byte{0})
		value, puts, _ = bytes.Cut(puts, []byte{0})
		s.values[string(key)] = string(value)
	}
}

func (s *store) putAttribute(key, value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admit(key, value) {
		return false
	}
	s.attributes[key] = value
	close(s.attributesChanged)
	s.attributesChanged = make(chan struct{})
	return true
}

func (s *store) getAttribute(ctx context.Context, key string, wait bool) (value string, found bool) {
	for {
		s.mu.Lock()
		value, found = s.attributes[key]
		changed := s.attributesChanged
		s.mu.Unlock()
		if found || !wait {
			return value, found
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return "", false
		}
	}
}
