package quota

import (
	"context"
	"runtime"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/limits"
)

// smallAnswer is the least that an answer counts as, since its stream stays in memory with it. One that is no larger is never dropped.
const smallAnswer = 4 << 10

// Answer prepares an encoded answer to be sent. Its bytes count until they have been written, or the connection has closed. If
// the user has left too much unread, it frees the answer and returns an error, which does not say that nothing was done.
func (c *Call) Answer(answer mem.BufferSlice) (mem.BufferSlice, error) {
	size, held := max(answer.Len(), smallAnswer), 0
	fits := false
	c.users.update(c.user, func(u *usage) {
		held = u.answers
		fits = size == smallAnswer || held < limits.UserBytes
		if fits {
			u.answers += size
		}
	})
	if !fits {
		answer.Free()
		return nil, status.Errorf(codes.Unavailable, "at %s, %v has %d MiB of unread answers, and the limit is %d MiB",
			c.users.settings.Daemon, c.user, held>>20, limits.UserBytes>>20)
	}
	release := func() { c.users.update(c.user, func(u *usage) { u.answers -= size }) }
	unhook := context.AfterFunc(c.conn.open, release)
	return append(answer, whenFreed(func() {
		if unhook() {
			release()
		}
	})), nil
}

// whenFreed returns an empty buffer to put last in a message. gRPC sends a message in the background, and tells nobody when it
// has, except that it frees the buffers. If it drops one without that, the garbage collector calls the function.
func whenFreed(freed func()) mem.Buffer {
	m := &marker{data: markerSpace[:0], freed: sync.OnceFunc(freed)}
	m.cleanup = runtime.AddCleanup(m, func(freed func()) { freed() }, m.freed)
	return mem.NewBuffer(&m.data, m)
}

// markerSpace gives markers a capacity, since gRPC returns only buffers of over 1 KiB to their pool. Nothing is written to it.
var markerSpace [2 << 10]byte

// marker is the mem.BufferPool of one buffer.
type marker struct {
	mem.NopBufferPool
	data    []byte
	freed   func()
	cleanup runtime.Cleanup
}

func (m *marker) Put(*[]byte) {
	m.cleanup.Stop()
	m.freed()
}
