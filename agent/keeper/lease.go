package keeper

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
)

const (
	nonceSize  = 8
	noncesKept = 64
)

// lease is a keeper's right to run jobs. It reads no clock and acts on nothing: every time is given
// to it, as the host's uptime.
type lease struct {
	epoch    uint64
	length   time.Duration
	dated    time.Duration // when the newest renewal was asked for
	fences   bool          // the leader may give the node up once the lease has run out
	requests []request     // oldest first
}

type request struct {
	nonce []byte
	made  time.Duration
}

func (l *lease) expiry() time.Duration { return l.dated + l.length }

func (l *lease) live(now time.Duration) bool { return now < l.expiry() }

// offer asks for a renewal, which will be dated from now however late it comes.
func (l *lease) offer(nonce []byte, now time.Duration) *wire.Offer {
	l.requests = append(l.requests[max(0, len(l.requests)-noncesKept+1):], request{nonce, now})
	return &wire.Offer{
		Nonce:     nonce,
		Epoch:     l.epoch,
		Length:    durationpb.New(l.length),
		Remaining: durationpb.New(max(0, l.expiry()-now)),
		Fences:    l.fences,
	}
}

// renew takes a grant, unless a newer one has been taken. Witnesses can only extend a live lease:
// once it has run out, the leader may have counted on that.
func (l *lease) renew(grant *wire.Grant, now time.Duration) {
	made, ok := l.requested(grant.GetNonces())
	switch {
	case !ok || made < l.dated || grant.GetEpoch() < l.epoch:
	case grant.GetWitnessed():
		if l.live(now) && grant.GetEpoch() == l.epoch {
			l.dated = made
		}
	default:
		l.epoch, l.dated, l.length = grant.GetEpoch(), made, grant.GetLength().AsDuration()
		// The node asks for its first witnesses only after it has seen fences set, so a grant that is
		// too late to be of use need not cost it its jobs.
		l.fences = grant.GetFences() && (l.fences || l.live(now))
	}
}

func (l *lease) requested(nonces []byte) (made time.Duration, ok bool) {
	for nonce := range slices.Chunk(nonces, nonceSize) {
		for _, r := range l.requests {
			if bytes.Equal(r.nonce, nonce) {
				return r.made, true
			}
		}
	}
	return 0, false
}
