package step

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/x11"
)

const (
	// mostUnverified is how many connections may have yet to show the cookie. Any user of the node can make those, so each further
	// one ends the oldest, and none is refused for them.
	mostUnverified = 64
	// setupWait is how long a connection has to show the cookie.
	setupWait = 10 * time.Second
	// acceptPause follows a failure to accept, as when the keeper has no file left.
	acceptPause = 100 * time.Millisecond
)

// displayConnection is the connection of an X client that has shown the cookie.
type displayConnection struct {
	net.Conn
	setup       []byte // its opening request, without the cookie
	taken, over chan struct{}
}

func (d *display) accept() {
	for {
		conn, err := d.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		d.mu.Lock()
		if len(d.unverified) == mostUnverified {
			_ = d.unverified[0].Close() // It may have been closed already.
			d.unverified = slices.Delete(d.unverified, 0, 1)
		}
		d.unverified = append(d.unverified, conn)
		d.mu.Unlock()
		go d.serve(conn)
	}
}

// serve keeps a connection from its opening request to its end.
func (d *display) serve(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(d.open, func() { _ = conn.Close() })()
	setup := d.verify(conn)
	if setup == nil {
		return
	}
	share := d.set.newShare()
	defer share.close()
	if share.take(holding{bytes: 2 * peer.UserWindow, files: 1}) != nil {
		_, _ = conn.Write(setup.Refusal("Too many connections to the job's display\n"))
		return
	}
	c := &displayConnection{Conn: conn, setup: setup.With(nil), taken: make(chan struct{}), over: make(chan struct{})}
	d.mu.Lock()
	d.last++
	number := d.last
	d.waiting[number] = c
	d.mu.Unlock()
	defer d.take(number)

	overdue, arrived := time.After(absenceWait), d.arrived
	for {
		select {
		case arrived <- number:
			arrived = nil
		case <-c.taken:
			<-c.over
			return
		case <-overdue:
			return
		case <-d.open.Done():
			return
		}
	}
}

// verify returns a connection's opening request, or nil unless that has the cookie.
func (d *display) verify(conn net.Conn) *x11.Setup {
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.unverified = slices.DeleteFunc(d.unverified, func(other net.Conn) bool { return other == conn })
	}()
	defer time.AfterFunc(setupWait, func() { _ = conn.Close() }).Stop()
	setup, err := x11.ReadSetup(conn)
	if err != nil {
		return nil
	}
	if subtle.ConstantTimeCompare(setup.Cookie, d.cookie) != 1 {
		_, _ = conn.Write(setup.Refusal("This display takes only the cookie in its job's $XAUTHORITY\n"))
		return nil
	}
	return setup
}

// take returns a connection that waits, or nil. It then waits no more.
func (d *display) take(number uint64) *displayConnection {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.waiting[number]
	delete(d.waiting, number)
	return c
}

func (s service) ConnectDisplay(stream peer.StepService_ConnectDisplayServer) error {
	set, err := s.authorizeOpen(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	set.mu.Lock()
	d := set.displays[first.GetDisplayId()]
	set.mu.Unlock()
	var c *displayConnection
	if d != nil {
		c = d.take(first.GetConnection())
	}
	if c == nil {
		return status.Error(codes.NotFound, "no such connection waits")
	}
	close(c.taken)
	defer close(c.over)
	return c.carry(stream)
}

// carry copies both ways until either end has closed.
func (c *displayConnection) carry(stream peer.StepService_ConnectDisplayServer) error {
	defer context.AfterFunc(stream.Context(), func() { _ = c.Close() })() // The write below may be waiting for the X client.
	go func() {
		defer c.Close()
		for {
			request, err := stream.Recv()
			if err != nil || len(request.GetData()) > peer.Chunk {
				return
			}
			// An X client that has gone may have left requests that are still to be read, so a failure here ends nothing.
			_, _ = c.Write(request.GetData())
		}
	}()
	err := stream.Send(&peer.ConnectDisplayResponse{Data: c.setup})
	for buffer := make([]byte, peer.Chunk); err == nil; {
		n, readErr := c.Read(buffer)
		if readErr != nil {
			return nil
		}
		err = stream.Send(&peer.ConnectDisplayResponse{Data: bytes.Clone(buffer[:n])})
	}
	return err
}
