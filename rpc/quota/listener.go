package quota

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/peer"
)

const (
	// GreetingTime is how long a new connection has to finish its handshake.
	GreetingTime = 10 * time.Second
	// A Listener keeps unidentified connections up to a share of the limit of open files, within these bounds.
	leastUnidentified, mostUnidentified = 8, 16384
	// mostFromSource bounds those from one address or local user, as does half of what the Listener keeps.
	mostFromSource = 1024
	// hostWait is for how long after a host's handshake no connection is closed to make room. When thousands of nodes connect at
	// once, each would otherwise be closed before its turn. They wait in the kernel's backlog instead.
	hostWait = 100 * time.Millisecond
)

// Listener bounds the connections of which it is not known whose they are. It accepts a *Conn.
type Listener struct {
	net.Listener
	unidentified Unidentified
}

// Listen listens on a TCP address.
func Listen(address string) (*Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return Limit(listener), nil
}

// Limit wraps a listener on a TCP port or a Unix socket.
func Limit(listener net.Listener) *Listener { return &Listener{Listener: listener} }

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if conn, err := l.unidentified.Add(accepted); err == nil {
			return conn, nil
		}
	}
}

// Unidentified is the unidentified connections of one listener. Its zero value is empty.
type Unidentified struct {
	mu       sync.Mutex
	conns    []*Conn            // oldest first
	bySource map[string]*source // of those that have any of conns
	lastHost time.Time          // when a host last finished its handshake
}

// source is one address's or local user's part of Unidentified.
type source struct {
	conns    int
	lastHost time.Time
}

// Add takes in a connection that has just been accepted, and closes another if there are too many. With an error, it has
// closed this one.
func (u *Unidentified) Add(accepted net.Conn) (*Conn, error) {
	conn := &Conn{socket: accepted.(socket), unidentified: u}
	conn.open, conn.end = context.WithCancel(context.Background())
	if err := conn.findSource(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	for {
		oldest, wait := u.tryToAdd(conn)
		switch {
		case oldest == nil:
			return conn, nil
		case wait:
			time.Sleep(time.Millisecond)
		default:
			_ = oldest.Close() // Its reader hears of it.
		}
	}
}

// tryToAdd returns nil if there was room. Otherwise it returns the connection that is to go, and whether to wait for room instead.
func (u *Unidentified) tryToAdd(conn *Conn) (oldest *Conn, wait bool) {
	most := min(max(FileLimit()/32, leastUnidentified), mostUnidentified)
	u.mu.Lock()
	defer u.mu.Unlock()
	from := cmp.Or(u.bySource[conn.source], new(source))
	switch {
	case from.conns >= min(most/2, mostFromSource):
		// Every source waits while Add does, so the handshakes of others are no reason to.
		at := slices.IndexFunc(u.conns, func(other *Conn) bool { return other.source == conn.source })
		return u.conns[at], time.Since(from.lastHost) < hostWait
	case len(u.conns) >= most:
		return u.conns[0], time.Since(u.lastHost) < hostWait
	case u.bySource == nil:
		u.bySource = map[string]*source{}
	}
	u.conns, conn.listed = append(u.conns, conn), true
	u.bySource[conn.source] = from
	from.conns++
	return nil, false
}

func (u *Unidentified) removeHost(conn *Conn) {
	u.remove(conn)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.lastHost = time.Now()
	if from := u.bySource[conn.source]; from != nil {
		from.lastHost = u.lastHost
	}
}

func (u *Unidentified) remove(conn *Conn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !conn.listed {
		return
	}
	at := slices.Index(u.conns, conn)
	u.conns, conn.listed = slices.Delete(u.conns, at, at+1), false
	from := u.bySource[conn.source]
	from.conns--
	if from.conns == 0 {
		delete(u.bySource, conn.source)
	}
}

// socket is a *net.TCPConn or a *net.UnixConn.
type socket interface {
	net.Conn
	syscall.Conn
}

// Conn is a connection that a Listener has accepted.
type Conn struct {
	socket
	// Process is what the kernel says of the other end of a Unix socket. It is nil for TCP.
	Process *unix.Ucred

	source       string // the other end's IP address, or its uid
	unidentified *Unidentified
	listed       bool // it is among the unidentified, whose mu guards this

	open context.Context // ends with Close
	end  context.CancelFunc

	connect sync.Once
	refusal error // set by connect

	cutOff atomic.Bool // its user has had too many partial messages
}

func (c *Conn) findSource() error {
	if address, isTCP := c.RemoteAddr().(*net.TCPAddr); isTCP {
		c.source = address.IP.String()
		return nil
	}
	return c.control(func(fd int) (err error) {
		c.Process, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		c.source = strconv.FormatUint(uint64(c.Process.Uid), 10)
		return err
	})
}

func (c *Conn) control(use func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

// Stranger returns the user that stands for all callers at the connection's address who have not said who they are.
func (c *Conn) Stranger() User { return User{Host: c.source} }

// Close implements net.Conn.
func (c *Conn) Close() error {
	c.unidentified.remove(c)
	defer c.end()
	return c.socket.Close()
}

// LocalAddr implements net.Conn. gRPC shows a handler only the addresses of its connection, so this one leads back to the Conn.
func (c *Conn) LocalAddr() net.Addr { return localAddr{c.socket.LocalAddr(), c} }

type localAddr struct {
	net.Addr
	conn *Conn
}

// ConnOf returns the connection of an incoming call to a gRPC server, which must serve a Listener.
func ConnOf(ctx context.Context) *Conn {
	remote, _ := peer.FromContext(ctx)
	return remote.LocalAddr.(localAddr).conn
}
