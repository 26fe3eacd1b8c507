package fleet

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/fleet/muster"
)

// queueLength bounds the messages that wait in each direction of a session.
const queueLength = 64

// line is one node's stream.
type line struct {
	node     string
	stream   peer.NodeService_SessionServer
	session  *muster.Session
	cancel   context.CancelCauseFunc
	detached chan struct{}

	news   bell                       // the state or the suggestion may have changed
	outbox chan *peer.SessionResponse // leases and queries

	pathQueries chan *peer.PathQuery // apart from the outbox, so that they crowd out no lease
	inquiries   chan struct{}        // has an entry for each of the node's failed paths that is being judged
}

func (l *line) Wake() { l.news.ring() }

func (l *line) End(cause error) { l.cancel(cause) }

func (l *line) Offer(message *peer.SessionResponse) {
	select {
	case l.outbox <- message:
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
	l := &line{
		node: node, stream: stream, cancel: cancel, detached: make(chan struct{}),
		news: newBell(), outbox: make(chan *peer.SessionResponse, queueLength),
		pathQueries: make(chan *peer.PathQuery, queueLength), inquiries: make(chan struct{}, inquiriesPerNode),
	}
	if l.session, err = f.roll.Open(node, first.Hello, l); err != nil {
		return err
	}
	if err := l.attach(ctx); err != nil {
		return err
	}
	defer close(l.detached)
	defer l.session.Detach()
	if err := l.session.Register(ctx); err != nil {
		return err
	}

	defer f.paths.connect(node, l.pathQueries)()

	// Send and Recv can block until this function returns, so they cannot be waited for here.
	inbox := make(chan *peer.SessionRequest, queueLength)
	inbox <- first
	go func() { cancel(l.feed(ctx)) }()
	go func() { cancel(f.listen(ctx, l, inbox)) }()
	cancel(l.handle(ctx, inbox))
	return context.Cause(ctx)
}

// attach makes the session its node's only one, and waits for the one before it to end.
func (l *line) attach(ctx context.Context) error {
	for {
		old, err := l.session.Attach()
		if old == nil {
			return err
		}
		select {
		case <-old.(*line).detached:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// feed sends the welcome, which nothing may overtake, and then whatever comes up.
func (l *line) feed(ctx context.Context) error {
	err := l.session.Update(l.stream.Send)
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case message := <-l.outbox:
			err = l.stream.Send(message)
		case query := <-l.pathQueries:
			err = l.stream.Send(&peer.SessionResponse{PathQuery: query})
		case <-l.news:
			err = l.session.Update(l.stream.Send)
		}
	}
	return err
}

func (f *Fleet) listen(ctx context.Context, l *line, inbox chan<- *peer.SessionRequest) error {
	for {
		request, err := l.stream.Recv()
		if err != nil {
			return status.Errorf(codes.Unavailable, "the session ended: %v", err)
		}
		l.session.Hear(request)
		if request.PathAnswer != nil {
			f.paths.hear(l.node, request.PathAnswer)
		}
		f.divertPaths(ctx, l, request, inbox)
		select {
		case inbox <- request:
		case <-ctx.Done():
			return nil
		}
	}
}

// handle acts on what the node says. All that arrives during one commit goes into the next.
func (l *line) handle(ctx context.Context, inbox <-chan *peer.SessionRequest) error {
	for {
		select {
		case first := <-inbox:
			batch := []*peer.SessionRequest{first}
			for range len(inbox) {
				batch = append(batch, <-inbox)
			}
			if err := l.session.Handle(ctx, batch); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}
