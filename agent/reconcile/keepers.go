package reconcile

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/wire"
)

const (
	never = time.Duration(math.MaxInt64)
	// startsBeforeDrain is how many keepers in a row may fail to start before the node asks to be drained.
	startsBeforeDrain = 3
	// A keeper counts as hung if it has missed this many renewals, over at least this long. Its watchdog acts
	// sooner, but only under a live lease that fences.
	missesBeforeDrain  = 3
	silenceBeforeDrain = time.Minute
)

// keepers follows the node's keepers, and sees that one of them can take new attempts.
type keepers struct {
	node        *Node
	unaccounted map[string]bool    // keepers whose attempts are not known: they have not said Hello, or are being cleaned up
	silent      map[string]silence // an entry for each live keeper
	current     string             // the keeper that gets new attempts

	failures  int // how many starts in a row have failed
	nextStart time.Duration
}

// silence counts the requests to renew that a keeper has not answered.
type silence struct {
	missed int
	since  time.Duration
}

// accounted reports whether everything that any keeper holds is known.
func (k *keepers) accounted() bool { return len(k.unaccounted) == 0 }

// ready returns the keeper that may be given new attempts now, or "".
func (k *keepers) ready() string {
	if !k.accounted() {
		return ""
	}
	return k.current
}

// ensure starts a keeper if one is needed, and returns when it should next be called.
func (k *keepers) ensure(now time.Duration) time.Duration {
	if k.current != "" || !k.accounted() {
		return never
	}
	if now < k.nextStart {
		return k.nextStart
	}
	id, err := k.node.host.StartKeeper()
	if err != nil {
		k.failed(err)
		return k.nextStart
	}
	k.current = id
	k.follow(id)
	return never
}

func (k *keepers) failed(err error) {
	k.failures++
	k.nextStart = k.node.host.Uptime() + min(time.Duration(k.failures)*time.Second, time.Minute)
	k.node.log.Error("the node has no keeper", "error", err)
	if k.failures >= startsBeforeDrain {
		k.node.Drain(err.Error())
	}
}

func (k *keepers) follow(id string) { k.unaccounted[id], k.silent[id] = true, silence{} }

func (k *keepers) heard(id string, update *wire.Update) {
	k.silent[id] = silence{}
	if hello := update.GetHello(); hello != nil {
		delete(k.unaccounted, id)
		if k.current == id || k.current == "" && k.node.host.Current(hello) {
			k.current, k.failures = id, 0
		} else {
			k.node.log.Info("an older keeper will exit with its last job", "keeper", id)
			k.node.host.TellKeeper(id, &wire.Request{Retire: true})
		}
		k.node.leases.keeperJoined(id)
	}
	k.node.attempts.fromKeeper(id, update)
	if request := update.GetLeaseRequest(); request != nil {
		k.node.leases.requested(id, request)
	}
}

func (k *keepers) died(id string) {
	if k.current == id {
		k.current = ""
		if k.unaccounted[id] {
			k.failed(errors.New("a keeper died as it started; see spool/keeper.log in the data directory"))
		} else {
			k.node.log.Error("the keeper died", "keeper", id)
		}
	}
	k.unaccounted[id] = true
	delete(k.silent, id)
	k.node.leases.keeperLeft(id)
}

func (k *keepers) cleanedUp(id string, records []*wire.Record, damage error) {
	if damage != nil {
		k.node.log.Error("a keeper's records are incomplete, so attempts without one count as lost", "keeper", id, "error", damage)
	}
	delete(k.unaccounted, id)
	k.node.attempts.cleanedUp(id, records, damage != nil)
}

// askToRenew asks every live keeper to renew its lease, and drains the node if one has stopped answering.
func (k *keepers) askToRenew(now time.Duration) {
	for _, id := range k.live() {
		s := k.silent[id]
		if s.missed == 0 {
			s.since = now
		} else if s.missed >= missesBeforeDrain && now-s.since >= silenceBeforeDrain {
			k.node.Drain("keeper " + id + " does not answer; killing it loses its jobs and frees the node")
			s.missed, s.since = 0, now
		}
		s.missed++
		k.silent[id] = s
		k.node.host.TellKeeper(id, &wire.Request{Renew: true})
	}
}

// live returns the ids of the live keepers, sorted.
func (k *keepers) live() []string { return slices.Sorted(maps.Keys(k.silent)) }
