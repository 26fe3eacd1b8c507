package step

import (
	"errors"
	"io"
	"sync"
	"time"
)

// absenceWait is how long a client may have no stream, as while an agent restarts, before it counts as gone.
const absenceWait = time.Minute

// client tells whether the srun or salloc that holds a step or an allocation is still there.
type client struct {
	gone  chan struct{}
	leave func()

	mu      sync.Mutex
	streams int
	absent  *time.Timer
}

// newClient returns a client whose first stream is yet to come.
func newClient() *client {
	c := &client{gone: make(chan struct{})}
	c.leave = sync.OnceFunc(func() { close(c.gone) })
	c.absent = time.AfterFunc(absenceWait, c.leave)
	return c
}

// track runs read, which reads one of the client's streams, on a goroutine of its own, and counts the client as present until
// that returns. The channel yields read's error. A client that half-closes its stream has gone for good.
func (c *client) track(read func() error) <-chan error {
	c.count(1)
	ended := make(chan error, 1)
	go func() {
		err := read()
		if errors.Is(err, io.EOF) {
			c.leave()
			err = nil
		}
		c.count(-1)
		ended <- err
	}()
	return ended
}

// away reports whether the client has no stream.
func (c *client) away() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streams == 0
}

func (c *client) count(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams += change
	if c.streams == 0 {
		c.absent.Reset(absenceWait)
	} else {
		c.absent.Stop()
	}
}
