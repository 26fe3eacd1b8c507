package history

import (
	"context"
	"sync"
)

// turns lets each user have searchesPerUser searches under way. Their others wait. Its zero value is ready.
type turns struct {
	mu    sync.Mutex
	users map[uint32]chan struct{}
}

// take waits for a user's turn, and returns the function that ends it.
func (t *turns) take(ctx context.Context, uid uint32) (func(), error) {
	t.mu.Lock()
	if t.users == nil {
		t.users = map[uint32]chan struct{}{}
	}
	if t.users[uid] == nil {
		t.users[uid] = make(chan struct{}, searchesPerUser)
	}
	running := t.users[uid]
	t.mu.Unlock()
	select {
	case running <- struct{}{}:
		return func() { <-running }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
