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

// A checkpoint lasts for checkpointLife after its Verify command, which is as long as the leader waits for a hash, and at
// most maxCheckpoints are kept. Its state holds scripts that may have left since, and is let go once it is hashed.
const checkpointLife, maxCheckpoints = 30 * time.Second, 4

// checkpoints keeps the states at recent Verify commands, to be hashed if the leader asks.
type checkpoints struct {
	mu   sync.Mutex
	kept []*checkpoint
}

type checkpoint struct {
	index uint64
	hash  func() ([]byte, error)
}

func (c *checkpoints) add(state *fsm.State) {
	added := &checkpoint{state.Index(), sync.OnceValues(func() ([]byte, error) {
		hash := sha256.New()
		err := state.Snapshot(hash)
		return hash.Sum(nil), err
	})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = append(slices.Delete(c.kept, 0, max(0, len(c.kept)+1-maxCheckpoints)), added)
	index := added.index
	time.AfterFunc(checkpointLife, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.kept = slices.DeleteFunc(c.kept, func(kept *checkpoint) bool { return kept.index == index })
	})
}

func (c *checkpoints) find(index uint64) *checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.kept, func(kept *checkpoint) bool { return kept.index == index }); at >= 0 {
		return c.kept[at]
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
	checkpoint := r.machine.checkpoints.find(index)
	if checkpoint == nil {
		return nil, errors.New("it has not kept that state, or passed it in a snapshot")
	}
	return checkpoint.hash()
}
