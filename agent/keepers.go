package agent

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/agent/keeper"
	"github.com/quorate/quorate/agent/wire"
)

// keepers holds a handle on each of the node's keepers, and passes their updates and deaths on to the reconciler.
type keepers struct {
	node              *node
	dataDir           string
	watch             func(*keeper.Handle) // follows one in the background, for as long as the agent runs
	handles           map[string]*keeper.Handle
	unkillableTimeout atomic.Int64 // endless until the leader has sent its settings
}

func findKeepers(ctx context.Context, n *node, dataDir string) (*keepers, error) {
	k := &keepers{node: n, dataDir: dataDir, handles: map[string]*keeper.Handle{}}
	k.unkillableTimeout.Store(math.MaxInt64)
	k.watch = func(handle *keeper.Handle) {
		k.handles[handle.ID()] = handle
		n.workers.Go(func() { k.follow(ctx, handle) })
	}
	handles, err := keeper.Find(dataDir)
	for _, handle := range handles {
		k.watch(handle)
	}
	return k, err
}

func (k *keepers) follow(ctx context.Context, handle *keeper.Handle) {
	n, id := k.node, handle.ID()
	if err := handle.Follow(ctx, func(update *wire.Update) { n.inbox.Put(func() { n.reconciler.FromKeeper(id, update) }) }); err != nil {
		n.stop(err)
		return
	}
	n.inbox.Put(func() { n.reconciler.KeeperDied(id) })
	if journal, err := handle.CleanUp(ctx, func() time.Duration { return time.Duration(k.unkillableTimeout.Load()) }); err == nil {
		n.inbox.Put(func() { n.reconciler.KeeperCleanedUp(id, journal.Records, journal.Damage) })
	}
}

func (k *keepers) StartKeeper() (string, error) {
	handle, err := keeper.Start(k.dataDir)
	if err != nil {
		return "", err
	}
	k.watch(handle)
	return handle.ID(), nil
}

func (*keepers) Current(hello *wire.Hello) bool { return keeper.Current(hello) }

func (k *keepers) TellKeeper(id string, request *wire.Request) {
	if handle := k.handles[id]; handle != nil {
		handle.Send(request)
	}
}

func (k *keepers) DiscardKeeper(id string) {
	handle := k.handles[id]
	delete(k.handles, id)
	k.node.workers.Go(func() {
		if err := handle.Discard(); err != nil {
			k.node.log.Warn("cannot remove a dead keeper's files", "error", err)
		}
	})
}

func (k *keepers) close() {
	for _, handle := range k.handles {
		handle.Close()
	}
}
