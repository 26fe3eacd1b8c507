package keeper

import (
	"errors"
	"io"
	"sync"
	"time"
)

// absenceWait is how long a client may have no stream, as while an agent restarts, before it counts as gone.
const absenceWait = time.Minute

// presence tells whether the client that holds something is still there.
type presence struct {
	gone  chan struct{}
	leave func()

	mu      sync.Mutex
	streams int
	absent  *time.Timer
}

// newPresence returns that of a client whose first stream is yet to come.
func newPresence() *presence {
	p := &presence{gone: make(chan struct{})}
	p.leave = sync.OnceFunc(func() { close(p.gone) })
	p.absent = time.AfterFunc(absenceWait, p.leave)
	return p
}

// attend counts a stream for as long as read, which runs on a goroutine of its own, reads from it. The
// channel yields read's error. A stream that the client half-closes says that it has gone.
func (p *presence) attend(read func() error) <-chan error {
	p.count(1)
	ended := make(chan error, 1)
	go func() {
		err := read()
		if errors.Is(err, io.EOF) {
			p.leave()
			err = nil
		}
		p.count(-1)
		ended <- err
	}()
	return ended
}

func (p *presence) count(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams += change; p.streams == 0 {
		p.absent.Reset(absenceWait)
	} else {
		p.absent.Stop()
	}
}
