package step

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/x11"
)

// The numbers that a display may get. Lower ones are left to the node's own X servers and to sshd.
const firstDisplay, lastDisplay = 100, 9999

// mostDisplays is how many displays one attempt may have on the node.
const mostDisplays = 16

// display is an X11 display on the node's loopback address, whose connections go to the srun or salloc that asked for it.
type display struct {
	set      *Set
	client   *client
	cookie   []byte
	listener net.Listener
	arrived  chan uint64 // the numbers of connections that wait, for the client
	// open ends when the display is removed.
	open   context.Context
	remove func()

	mu         sync.Mutex
	unverified []net.Conn // those that have yet to show the cookie, oldest first
	waiting    map[uint64]*displayConnection
	last       uint64 // the number of the latest connection
}

func (s service) ForwardDisplay(stream peer.StepService_ForwardDisplayServer) error {
	set, err := s.authorizeOpen(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	d, err := set.findOrAddDisplay(first)
	if err != nil {
		return err
	}
	ended := d.client.track(func() error {
		for {
			if _, err := stream.Recv(); err != nil {
				return err
			}
		}
	})
	err = stream.Send(&peer.ForwardDisplayResponse{})
	for err == nil {
		select {
		case number := <-d.arrived:
			err = stream.Send(&peer.ForwardDisplayResponse{Connection: number})
		case <-d.open.Done():
			return nil
		case err := <-ended:
			return err
		}
	}
	return err
}

// findOrAddDisplay returns the display of a request, which it makes unless the request is a repeat.
func (s *Set) findOrAddDisplay(request *peer.ForwardDisplayRequest) (*display, error) {
	id := request.GetDisplayId()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case id == "" || len(id) > limits.RequestID:
		return nil, status.Error(codes.InvalidArgument, "a display needs an id")
	case s.displays[id] != nil:
		return s.displays[id], nil
	case isClosed(s.closed):
		return nil, errEnded
	case len(s.displays) >= mostDisplays:
		return nil, status.Errorf(codes.ResourceExhausted, "the job has %d displays on this node, which is the limit", mostDisplays)
	}
	share := s.newShare()
	if err := share.take(holding{bytes: reservationBytes, files: 1 + mostUnverified}); err != nil {
		return nil, err
	}
	d := &display{set: s, cookie: make([]byte, 16), arrived: make(chan uint64), waiting: map[uint64]*displayConnection{}}
	_, _ = rand.Read(d.cookie) // It never fails.
	unpublish, err := d.listen(request.Step)
	if err != nil {
		share.close()
		return nil, status.Errorf(codes.FailedPrecondition, "cannot make a display: %v", err)
	}
	open, shut := context.WithCancel(context.Background())
	d.client, d.open = newClient(), open
	d.remove = sync.OnceFunc(func() {
		shut()
		unpublish()
		_ = d.listener.Close() // It fails only if it is closed already.
		share.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.displays, id)
	})
	s.displays[id] = d
	go d.accept()
	go func() {
		select {
		case <-d.client.gone:
			d.remove()
		case <-open.Done():
		}
	}()
	return d, nil
}

// listen takes the first free number, and tells the launcher of it.
func (d *display) listen(step *uint32) (unpublish func(), err error) {
	for number := firstDisplay; number <= lastDisplay; number++ {
		d.listener, err = net.Listen("tcp4", fmt.Sprint("127.0.0.1:", x11.FirstPort+number))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			return nil, err
		}
		unpublish, err = d.set.attempt.AddDisplay(d.set.attempt.UserFiles, step, number, d.cookie)
		if err != nil {
			return nil, errors.Join(err, d.listener.Close())
		}
		return unpublish, nil
	}
	return nil, fmt.Errorf("the ports of displays %d to %d are all in use", firstDisplay, lastDisplay)
}

// removeDisplays returns once nothing of any display is left. The set must be closed.
func (s *Set) removeDisplays() {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.displays))
	s.mu.Unlock()
	for _, d := range all {
		d.remove()
	}
}
