package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
)

// Link keeps a connection to every controller, and knows which of them leads.
type Link struct {
	creds    *auth.Credentials
	log      *slog.Logger
	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	watchers sync.WaitGroup

	mu          sync.Mutex
	controllers []*controller
	leader      *route        // nil while no controller that can be reached claims to lead
	term        uint64        // the leader's
	leaderless  time.Time     // when leader last became nil
	changed     chan struct{} // closed and replaced at every change
}

// controller is what a Link knows of one controller. Link.mu guards open, following and unlisted.
type controller struct {
	address   string
	conn      *grpc.ClientConn
	ctx       context.Context // ends when the Link drops it
	drop      context.CancelFunc
	open      *route // nil while it cannot be reached
	following bool
	unlisted  bool
}

// A route is a connection together with a context. The context ends when the connection no longer serves its purpose,
// as when its controller is lost or stops leading.
type route struct {
	conn *grpc.ClientConn
	ctx  context.Context
	end  context.CancelFunc
}

func newRoute(ctx context.Context, conn *grpc.ClientConn) *route {
	ctx, end := context.WithCancel(ctx)
	return &route{conn: conn, ctx: ctx, end: end}
}

// bind returns a child of ctx that also ends, with errLost, when the route does.
func (r *route) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(r.ctx, func() { cancel(errLost) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// NewLink starts to connect to the controllers at these addresses, and to those of the host's trust bundle.
// It does not wait for any of them.
func NewLink(creds *auth.Credentials, controllers []string, log *slog.Logger) (*Link, error) {
	if len(controllers) == 0 {
		return nil, errors.New("no controller is named")
	}
	l := &Link{creds: creds, log: log, leaderless: time.Now(), changed: make(chan struct{})}
	l.ctx, l.stop = context.WithCancel(context.Background())
	for _, address := range slices.Concat(controllers, creds.TrustBundle().Controllers) {
		if _, err := l.Conn(address); err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

// SetControllers connects to the controllers at these addresses, and drops all others.
func (l *Link) SetControllers(addresses []string) error {
	for _, address := range addresses {
		if _, err := l.Conn(address); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.controllers = slices.DeleteFunc(l.controllers, func(c *controller) bool {
		c.unlisted = !slices.Contains(addresses, c.address)
		return c.dropIfUnlisted()
	})
	return nil
}

// dropIfUnlisted drops a controller that is not listed, and reports whether it did. An unlisted controller is
// kept for as long as it can be reached, since it may be the leader under another of its host's names.
func (c *controller) dropIfUnlisted() bool {
	if !c.unlisted || c.open != nil {
		return false
	}
	c.drop()
	return true
}

// Leader waits for a leader and returns the connection to it. The returned context is a child of ctx
// that ends when that leader is superseded or lost; calls made with it then fail with UNAVAILABLE.
// The caller must call the returned function when it is done. The error is an UNAVAILABLE status.
func (l *Link) Leader(ctx context.Context) (*grpc.ClientConn, context.Context, context.CancelFunc, error) {
	leader, err := l.await(ctx, func() *route { return l.leader })
	if err != nil {
		return nil, nil, nil, err
	}
	ctx, cancel := leader.bind(ctx)
	return leader.conn, ctx, cancel, nil
}

// Conn returns the connection to the controller at an address, which the Link follows from then on.
func (l *Link) Conn(address string) (*grpc.ClientConn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, errStopping
	}
	for _, c := range l.controllers {
		if c.address == address {
			return c.conn, nil
		}
	}
	conn, err := dial(l.creds.ClientTLS(), address, limits.Window)
	if err != nil {
		return nil, fmt.Errorf("connect to controller %s: %w", address, err)
	}
	c := &controller{address: address, conn: conn}
	c.ctx, c.drop = context.WithCancel(l.ctx)
	l.controllers = append(l.controllers, c)
	l.watchers.Go(func() {
		defer conn.Close()
		l.watch(c)
	})
	return conn, nil
}

func (l *Link) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.controllers)
}

// Close ends every call and connection.
func (l *Link) Close() {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.watchers.Wait()
}

// await calls pick, with l.mu held, at once and after every change, until it returns a route.
func (l *Link) await(ctx context.Context, pick func() *route) (*route, error) {
	for {
		l.mu.Lock()
		picked, changed := pick(), l.changed
		l.mu.Unlock()
		if picked != nil {
			return picked, nil
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
			return nil, errStopping
		case <-ctx.Done():
			return nil, status.Errorf(codes.Unavailable, "there is no leader; %d of %d controllers can be reached",
				len(l.reachable()), l.size())
		}
	}
}

// watch follows what one controller says of its leadership, until the Link drops it.
func (l *Link) watch(c *controller) {
	var lastCause string
	for {
		heard, err := l.listen(c)
		l.record(c, nil)
		if c.ctx.Err() != nil {
			return
		}
		if cause := status.Convert(err).Message(); heard || cause != lastCause {
			l.log.Warn("a controller cannot be reached", "address", c.address, "error", cause)
			lastCause = cause
		}
		c.awaitConnection()
	}
}

// listen reads one WatchLeader stream to its end, and reports whether the controller said anything.
func (l *Link) listen(c *controller) (heard bool, err error) {
	stream, err := NewControllerServiceClient(c.conn).WatchLeader(c.ctx, &WatchLeaderRequest{})
	if err != nil {
		return false, err
	}
	for ; ; heard = true {
		leadership, err := stream.Recv()
		if err != nil {
			return heard, err
		}
		l.record(c, leadership)
	}
}

// awaitConnection returns when the connection is up again, and now and then before that, so that a new
// cause of failure, such as a wrong certificate, reaches the log.
func (c *controller) awaitConnection() {
	conn := c.conn
	state, longest := conn.GetState(), 30*time.Second
	if state == connectivity.Ready {
		// The controller ended the stream but not the connection. Do not spin on it.
		longest = 100 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(c.ctx, longest)
	defer cancel()
	for {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			return
		}
		state = conn.GetState()
		if state == connectivity.Ready {
			return
		}
	}
}

// record takes in what a controller says of itself, or with nil that it cannot be reached. A claim
// that is outranked is forgotten, so a hung leader does not come back when its successor fails.
func (l *Link) record(c *controller, leadership *WatchLeaderResponse) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.following = leadership.GetFollowing()
	switch {
	case leadership != nil && c.open == nil:
		c.open = newRoute(l.ctx, c.conn)
	case leadership == nil && c.open != nil:
		c.open.end()
		c.open = nil
		l.controllers = slices.DeleteFunc(l.controllers, (*controller).dropIfUnlisted)
	}

	claim := leadership.GetLeadingTerm()
	if l.leader != nil && (claim > l.term || l.leader.conn == c.conn && claim != l.term) {
		l.leader.end()
		l.leader, l.term, l.leaderless = nil, 0, time.Now()
	}
	if claim > l.term {
		l.leader, l.term = newRoute(l.ctx, c.conn), claim
		l.log.Info("found the leader", "address", c.address, "term", claim)
	}
	close(l.changed)
	l.changed = make(chan struct{})
}
