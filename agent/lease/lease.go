package lease

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
)

// NonceSize is the length of a nonce.
const NonceSize = 8

const noncesKept = 64

// Lease is a keeper's right to run jobs. Its zero value admits no job. Its times are the host's uptime.
type Lease struct {
	epoch    uint64
	length   time.Duration
	revision uint64        // of the cluster document that gave the length
	dated    time.Duration // when the newest renewal was asked for
	fences   bool          // the leader may give the node up once the lease has run out
	requests []request     // oldest first
}

type request struct {
	nonce []byte
	made  time.Duration
}

// Expiry returns when the lease runs out.
func (l *Lease) Expiry() time.Duration { return l.dated + l.length }

func (l *Lease) live(now time.Duration) bool { return now < l.Expiry() }

// Deadline returns when requeueable attempts must be dead, or zero if the node has no witnesses.
func (l *Lease) Deadline() time.Duration {
	if !l.fences {
		return 0
	}
	return l.Expiry()
}

// Admits reports whether an attempt of the epoch may start a process now.
func (l *Lease) Admits(epoch uint64, now time.Duration) bool { return epoch == l.epoch && l.live(now) }

// Supersedes reports whether the lease is of a later epoch, which means that the node has been given up since.
func (l *Lease) Supersedes(epoch uint64) bool { return epoch < l.epoch }

// MustKill reports whether a requeueable attempt of the epoch, once admitted, must be killed now.
func (l *Lease) MustKill(epoch uint64, now time.Duration) bool {
	return l.fences && !l.live(now) || l.Supersedes(epoch)
}

// Request asks for a renewal. The renewal will be dated from now, however late its grant comes.
func (l *Lease) Request(nonce []byte, now time.Duration) *wire.LeaseRequest {
	l.requests = append(l.requests[max(0, len(l.requests)-noncesKept+1):], request{nonce, now})
	return &wire.LeaseRequest{
		Nonce:     nonce,
		Epoch:     l.epoch,
		Length:    durationpb.New(l.length),
		Remaining: durationpb.New(max(0, l.Expiry()-now)),
		Fences:    l.fences,
		Revision:  l.revision,
	}
}

// Renew takes a grant, unless a newer one has been taken. Witnesses can only extend a live lease:
// once it has run out, the leader may have given the node's jobs to others.
func (l *Lease) Renew(grant *wire.Grant, now time.Duration) {
	made, ok := l.requested(grant.GetNonces())
	switch {
	case !ok || made < l.dated || grant.GetEpoch() < l.epoch:
		// The grant is for another keeper, or out of date.
	case grant.GetWitnessed():
		if l.live(now) && grant.GetEpoch() == l.epoch {
			l.dated = made
		}
	case grant.GetEpoch() == l.epoch && l.cutShortBy(made, grant.GetLength().AsDuration(), now):
		// The next request will get the shorter lease.
	default:
		l.epoch, l.dated, l.length, l.revision = grant.GetEpoch(), made, grant.GetLength().AsDuration(), grant.GetRevision()
		// Fencing begins only with a grant that leaves the lease live, so a late one kills no job. That is safe,
		// because the node asks for its first witnesses only once every keeper has said that it fences.
		l.fences = grant.GetFences() && (l.fences || l.live(now))
	}
}

// cutShortBy reports whether a grant would end the lease sooner than it ends now, and is half gone already. That
// happens when node_timeout is lowered while a grant is slow to come. Such a grant is refused, and the next request gets
// the shorter lease with time to renew it. The leader waits for the longer lease until a request shows that it is gone.
func (l *Lease) cutShortBy(made, length, now time.Duration) bool {
	return l.live(now) && made+length < l.Expiry() && now-made > length/2
}

// requested returns when this keeper made the first of these nonces that is its own.
func (l *Lease) requested(nonces []byte) (made time.Duration, ok bool) {
	for nonce := range slices.Chunk(nonces, NonceSize) {
		for _, r := range l.requests {
			if bytes.Equal(r.nonce, nonce) {
				return r.made, true
			}
		}
	}
	return 0, false
}
