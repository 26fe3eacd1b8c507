package fleet

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/fleet/tracker"
)

// queueLength bounds the messages that wait to be sent in a session.
const queueLength = 64

// nodeStream is one node's stream.
type nodeStream struct {
	node     string
	stream   peer.NodeService_SessionServer
	session  *tracker.Session
	cancel   context.CancelCauseFunc
	detached chan struct{}

	news   wakeup                     // the state or the suggestion may have changed
	outbox chan *peer.SessionResponse // leases and queries

	renewal  atomic.Pointer[peer.Renewal] // the latest, until a goroutine takes it
	renewing sync.Mutex                   // held while one is answered

	pathQueries    chan *peer.PathQuery // a queue of their own, so that they cannot fill the outbox and cost a lease
	pathCheckSlots chan struct{}        // has an entry for each of the node's failed paths that is being checked now
}

func (s *nodeStream) Wake() { s.news.notify() }

func (s *nodeStream) End(cause error) { s.cancel(cause) }

func (s *nodeStream) Offer(message *peer.SessionResponse) {
	select {
	case s.outbox <- message:
	default:
	}
}

func (f *Fleet) serve(ctx context.Context, node string, stream peer.NodeService_SessionServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &nodeStream{
		node: node, stream: stream, cancel: cancel, detached: make(chan struct{}),
		news: newWakeup(), outbox: make(chan *peer.SessionResponse, queueLength),
		pathQueries: make(chan *peer.PathQuery, queueLength), pathCheckSlots: make(chan struct{}, pathChecksPerNode),
	}
	s.session, err = f.tracker.Open(node, first.Hello, s)
	if err != nil {
		return err
	}
	if err := s.attach(ctx); err != nil {
		return err
	}
	defer close(s.detached)
	defer s.session.Detach()
	if err := s.session.Register(ctx); err != nil {
		return err
	}

	defer f.paths.connect(node, s.pathQueries)()

	// Send and Recv can block until this function returns, so they cannot be waited for here.
	inbox := newInbox(&f.inboxBytes)
	defer inbox.close()
	inbox.put(ctx, first)
	s.renew(ctx, first.Renewal)
	go func() { cancel(s.send(ctx)) }()
	go func() { cancel(f.receive(ctx, s, inbox)) }()
	cancel(s.handle(ctx, inbox))
	s.renewing.Lock() // No renewal begins once ctx has ended.
	defer s.renewing.Unlock()
	return context.Cause(ctx)
}

// attach makes the session its node's only one, and waits for the one before it to end.
func (s *nodeStream) attach(ctx context.Context) error {
	for {
		old, err := s.session.Attach()
		if old == nil {
			return err
		}
		select {
		case <-old.(*nodeStream).detached:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// send writes to the stream. The welcome must come first, and after it come updates, leases and queries.
func (s *nodeStream) send(ctx context.Context) error {
	err := s.session.Update(s.stream.Send)
	for err == nil {
		news := s.news
		if len(s.outbox) > 0 {
			news = nil // An update may be large, and a lease should not wait for it.
		}
		select {
		case <-ctx.Done():
			return nil
		case message := <-s.outbox:
			err = s.stream.Send(message)
		case query := <-s.pathQueries:
			err = s.stream.Send(&peer.SessionResponse{PathQuery: query})
		case <-news:
			err = s.session.Update(s.stream.Send)
		}
	}
	return err
}

func (f *Fleet) receive(ctx context.Context, s *nodeStream, inbox *inbox) error {
	for {
		request, err := s.stream.Recv()
		if errors.Is(err, io.EOF) {
			s.session.Leave()
		}
		if err != nil {
			return status.Errorf(codes.Unavailable, "the session ended: %v", err)
		}
		s.session.Receive(request)
		s.renew(ctx, request.Renewal)
		if request.PathAnswer != nil {
			f.paths.recordAnswer(s.node, request.PathAnswer)
		}
		f.holdFailedPaths(ctx, s, request, inbox)
		inbox.put(ctx, request)
		if !inbox.awaitRoom(ctx) {
			return nil
		}
	}
}

// renew answers a renewal in the background, if there is one. Of those that arrive meanwhile, the last is answered next.
func (s *nodeStream) renew(ctx context.Context, renewal *peer.Renewal) {
	if renewal == nil || s.renewal.Swap(renewal) != nil {
		return
	}
	go func() {
		s.renewing.Lock()
		defer s.renewing.Unlock()
		if ctx.Err() != nil {
			return
		}
		if err := s.session.Renew(ctx, s.renewal.Swap(nil)); err != nil {
			s.cancel(err)
		}
	}()
}

// handle acts on what the node says. All that arrives during one commit goes into the next, except for a backlog of steps.
func (s *nodeStream) handle(ctx context.Context, inbox *inbox) error {
	for ctx.Err() == nil {
		if batch := inbox.take(); len(batch) > 0 {
			if err := s.session.Handle(ctx, batch); err != nil {
				return err
			}
			continue
		}
		select {
		case <-inbox.arrived:
		case <-ctx.Done():
		}
	}
	return nil
}
