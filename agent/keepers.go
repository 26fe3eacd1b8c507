package agent

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/agent/keeper"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
)

const (
	never = time.Duration(math.MaxInt64)
	// startsBeforeDrain is how many keepers in a row may fail to start before the node gives up its work.
	startsBeforeDrain = 3
	// A keeper hangs if it has missed this many renewals, over at least this long. Its watchdog acts
	// sooner, but only under a live lease that fences.
	missesBeforeDrain  = 3
	silenceBeforeDrain = time.Minute
)

// keepers follows the node's keepers, and sees that one of them can take new attempts.
type keepers struct {
	node    *node
	dataDir string
	handles map[string]*keeper.Handle
	unheard map[string]bool    // what these hold is not known: they have not spoken, or are being buried
	silent  map[string]silence // the live ones
	current string

	failures  int // of starts in a row
	nextStart time.Duration
	patience  atomic.Int64 // unkillable_timeout; never, until the leader has said
}

// silence is the renewals that a keeper has not answered.
type silence struct {
	missed int
	since  time.Duration
}

func findKeepers(ctx context.Context, n *node, dataDir string) (*keepers, error) {
	k := &keepers{
		node: n, dataDir: dataDir,
		handles: map[string]*keeper.Handle{}, unheard: map[string]bool{}, silent: map[string]silence{},
	}
	k.patience.Store(int64(never))
	handles, err := keeper.Find(dataDir)
	for _, handle := range handles {
		k.follow(ctx, handle)
	}
	return k, err
}

// accounted reports whether everything that any keeper holds is known.
func (k *keepers) accounted() bool { return len(k.unheard) == 0 }

// ready returns the keeper that may be given new attempts now, or "".
func (k *keepers) ready() string {
	if !k.accounted() {
		return ""
	}
	return k.current
}

// ensure starts a keeper if one is needed, and returns when it should next be called.
func (k *keepers) ensure(ctx context.Context, now time.Duration) time.Duration {
	if k.current != "" || !k.accounted() {
		return never
	}
	if now < k.nextStart {
		return k.nextStart
	}
	handle, err := keeper.Start(k.dataDir)
	if err != nil {
		k.failed(err)
		return k.nextStart
	}
	k.current = handle.ID()
	k.follow(ctx, handle)
	return never
}

func (k *keepers) failed(err error) {
	k.failures++
	k.nextStart = proc.Uptime() + min(time.Duration(k.failures)*time.Second, time.Minute)
	k.node.log.Error("the node has no keeper", "error", err)
	if k.failures >= startsBeforeDrain {
		k.node.drain(err.Error())
	}
}

func (k *keepers) follow(ctx context.Context, handle *keeper.Handle) {
	n, id := k.node, handle.ID()
	k.handles[id], k.unheard[id], k.silent[id] = handle, true, silence{}
	n.workers.Go(func() {
		if err := handle.Follow(ctx, func(news *wire.News) { n.inbox.Put(func() { k.heard(id, news) }) }); err != nil {
			n.stop(err)
			return
		}
		n.inbox.Put(func() { k.died(id) })
		if remains, err := handle.Bury(ctx, func() time.Duration { return time.Duration(k.patience.Load()) }); err == nil {
			n.inbox.Put(func() { k.buried(id, remains) })
		}
	})
}

func (k *keepers) heard(id string, news *wire.News) {
	k.silent[id] = silence{}
	if hello := news.GetHello(); hello != nil {
		delete(k.unheard, id)
		if k.current == id || k.current == "" && keeper.Current(hello) {
			k.current, k.failures = id, 0
		} else {
			k.node.log.Info("an older keeper will exit with its last job", "keeper", id)
			k.send(id, &wire.Request{Retire: true})
		}
		k.node.leases.keeperJoined(id)
	}
	k.node.ledger.fromKeeper(id, news)
	if offer := news.GetOffer(); offer != nil {
		k.node.leases.offered(id, offer)
	}
}

func (k *keepers) died(id string) {
	if k.current == id {
		k.current = ""
		if k.unheard[id] {
			k.failed(errors.New("a keeper died as it started; see spool/keeper.log in the data directory"))
		} else {
			k.node.log.Error("the keeper died", "keeper", id)
		}
	}
	k.unheard[id] = true
	delete(k.silent, id)
	k.node.leases.keeperLeft(id)
}

func (k *keepers) buried(id string, remains keeper.Remains) {
	if remains.Damage != nil {
		k.node.log.Error("a keeper's records are incomplete, so attempts without one count as lost", "keeper", id, "error", remains.Damage)
	}
	delete(k.unheard, id)
	k.node.ledger.buried(id, remains)
}

// askOffers asks every live keeper to renew its lease, and drains the node if one has stopped answering.
func (k *keepers) askOffers(now time.Duration) {
	for id, s := range k.silent {
		if s.missed == 0 {
			s.since = now
		} else if s.missed >= missesBeforeDrain && now-s.since >= silenceBeforeDrain {
			k.node.drain("keeper " + id + " does not answer; killing it loses its jobs and frees the node")
			s.missed, s.since = 0, now
		}
		s.missed++
		k.silent[id] = s
		k.send(id, &wire.Request{Renew: true})
	}
}

func (k *keepers) broadcast(request *wire.Request) {
	for id := range k.silent {
		k.send(id, request)
	}
}

func (k *keepers) send(id string, request *wire.Request) {
	if handle := k.handles[id]; handle != nil {
		handle.Send(request)
	}
}

func (k *keepers) discard(id string) {
	if err := k.handles[id].Discard(); err != nil {
		k.node.log.Warn("cannot remove a dead keeper's files", "error", err)
	}
	delete(k.handles, id)
}

func (k *keepers) close() {
	for _, handle := range k.handles {
		handle.Close()
	}
}
