package replica

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/fsm"
)

// A state is kept this long after its Verify command, and at most this many are.
const pinLife, maxPins = time.Minute, 4

// pins keeps the states at recent Verify commands, to be hashed if the leader asks.
type pins struct {
	mu   sync.Mutex
	kept []*pin
}

type pin struct {
	index uint64
	hash  func() ([]byte, error)
}

func (p *pins) add(state *fsm.State) {
	added := &pin{state.Index(), sync.OnceValues(func() ([]byte, error) {
		hash := sha256.New()
		err := state.Snapshot(hash)
		return hash.Sum(nil), err
	})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kept = append(slices.Delete(p.kept, 0, max(0, len(p.kept)+1-maxPins)), added)
	index := added.index
	time.AfterFunc(pinLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.kept = slices.DeleteFunc(p.kept, func(kept *pin) bool { return kept.index == index })
	})
}

func (p *pins) find(index uint64) *pin {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.IndexFunc(p.kept, func(kept *pin) bool { return kept.index == index }); at >= 0 {
		return p.kept[at]
	}
	return nil
}

// Hash waits for the Verify command at an index to be applied, and returns the hash of the state then.
func (r *Replica) Hash(ctx context.Context, index uint64) ([]byte, error) {
	for state, changed := r.State(); state.Index() < index; state, changed = r.State() {
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, errors.New("it has not caught up")
		}
	}
	pin := r.machine.pins.find(index)
	if pin == nil {
		return nil, errors.New("it has not kept that state, or passed it in a snapshot")
	}
	return pin.hash()
}
