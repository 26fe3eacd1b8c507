package fleet

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/backlog"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// An inbox is full once it holds ownInboxBytes, and all inboxes together hold sharedInboxBytes.
	ownInboxBytes, sharedInboxBytes = 4 << 20, 512 << 20
	// decodedBytes is about what a request, a step or a report takes in memory beyond its encoded size.
	decodedBytes = 512
	// batchPiece is how many bytes of the backlog go in one batch.
	batchPiece = 128 << 10
)

// inbox holds what a node has said until it is committed. Step records wait in a backlog, and all else passes them.
type inbox struct {
	shared        *atomic.Int64 // the bytes in all inboxes
	arrived, left wakeup

	mu      sync.Mutex
	ready   []*peer.SessionRequest
	backlog backlog.Backlog
	bytes   int64
}

func newInbox(shared *atomic.Int64) *inbox {
	return &inbox{shared: shared, arrived: newWakeup(), left: newWakeup()}
}

// put adds a request, unless the session's context has ended. It does not wait for room.
func (b *inbox) put(ctx context.Context, request *peer.SessionRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	b.count(bytesOf(request))
	if rest := b.backlog.Add(request); rest != nil {
		b.ready = append(b.ready, rest)
		b.count(decodedBytes)
	}
	b.arrived.notify()
}

// take removes all that is not in the backlog, and one piece of that.
func (b *inbox) take() (batch []*peer.SessionRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	batch, b.ready = b.ready, nil
	b.count(-decodedBytes * int64(len(batch)))
	if piece := b.backlog.Next(batchPiece); piece != nil {
		batch = append(batch, piece)
	}
	for _, request := range batch {
		b.count(-bytesOf(request))
	}
	b.left.notify()
	return batch
}

// awaitRoom waits while the inbox is full. It reports false if ctx ends meanwhile.
func (b *inbox) awaitRoom(ctx context.Context) bool {
	for b.full() {
		select {
		case <-b.left:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (b *inbox) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes >= ownInboxBytes && b.shared.Load() >= sharedInboxBytes
}

// close gives back the inbox's share. The session's context must have ended.
func (b *inbox) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count(-b.bytes)
}

func (b *inbox) count(bytes int64) {
	b.bytes += bytes
	b.shared.Add(bytes)
}

// bytesOf gives the same sum however steps and reports are divided among requests.
func bytesOf(request *peer.SessionRequest) int64 {
	return int64(proto.Size(request) + decodedBytes*(len(request.Steps)+len(request.Reports)))
}
