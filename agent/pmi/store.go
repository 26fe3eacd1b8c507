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
	tasks    int // on this node

	mu         sync.Mutex
	values     map[string]string
	unsent     []byte // keys and values put since the last fence, each ended by a NUL
	spent      int
	gathering  *meeting
	attributes map[string]string
	attributed chan struct{} // closed and replaced when attributes change
}

// A meeting is one fence.
type meeting struct {
	arrived int
	over    chan struct{}
	err     error
}

func newStore(step Step) *store {
	s := &store{
		exchange: step.Fence, values: map[string]string{}, gathering: &meeting{over: make(chan struct{})},
		attributes: map[string]string{}, attributed: make(chan struct{}),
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
	if key == "" || len(key) > maxKey || len(value) > maxValue || strings.ContainsAny(key+value, "\x00\n") || s.spent+cost > maxPuts {
		return false
	}
	s.spent += cost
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

// fence returns when every task has called it. The last on this node to arrive meets the other nodes.
func (s *store) fence(ctx context.Context) error {
	s.mu.Lock()
	m := s.gathering
	if m.arrived++; m.arrived < s.tasks {
		s.mu.Unlock()
		select {
		case <-m.over:
			return m.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	puts := s.unsent
	s.unsent, s.gathering = nil, &meeting{over: make(chan struct{})}
	s.mu.Unlock()

	defer close(m.over)
	if s.exchange != nil {
		puts, m.err = s.exchange(ctx, puts)
		s.merge(puts)
	}
	return m.err
}

func (s *store) merge(puts []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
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
	close(s.attributed)
	s.attributed = make(chan struct{})
	return true
}

func (s *store) getAttribute(ctx context.Context, key string, wait bool) (value string, found bool) {
	for {
		s.mu.Lock()
		value, found = s.attributes[key]
		changed := s.attributed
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
