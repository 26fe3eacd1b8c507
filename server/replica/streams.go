package replica

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// sendBuffer bounds what a connection has on its way; Linux allows twice this. Left alone, TCP fills the queue of a slow
// link, where heartbeats then wait until the followers call an election.
const sendBuffer = 128 << 10

var errWithdrawn = errors.New("this controller is stalled, and has withdrawn from the group")

// streams carries Raft over mutual TLS, and can cut this controller off. A connection shakes hands at its
// first read, so a stranger cannot stall raft's accept loop.
type streams struct {
	net.Listener
	advertised address
	client     *tls.Config

	mu   sync.Mutex
	cut  bool
	open map[*stream]bool
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

func (s *streams) Addr() net.Addr { return s.advertised }

func (s *streams) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	if s.isCut() {
		return nil, errWithdrawn
	}
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: timeout}, "tcp", string(target), s.client)
	if err != nil {
		return nil, err
	}
	if err := conn.NetConn().(*net.TCPConn).SetWriteBuffer(sendBuffer); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return s.track(conn)
}

func (s *streams) Accept() (net.Conn, error) {
	for {
		conn, err := s.Listener.Accept()
		if err != nil {
			return nil, err
		}
		tracked, err := s.track(conn.(*tls.Conn))
		if err == nil {
			return tracked, nil
		}
	}
}

// track takes in a new connection, or closes it while the streams are cut.
func (s *streams) track(conn *tls.Conn) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cut {
		return nil, errors.Join(errWithdrawn, conn.NetConn().Close())
	}
	tracked := &stream{patientConn{Conn: conn}, conn.NetConn(), s}
	s.open[tracked] = true
	return tracked, nil
}

func (s *streams) isCut() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cut
}

// setCut closes every connection and refuses new ones, or allows them again.
func (s *streams) setCut(cut bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = cut
	if !cut {
		return
	}
	for open := range s.open {
		// Closing the TLS connection would first wait to send an alert. Raft learns of it at its next read or write.
		_ = open.socket.Close()
	}
	clear(s.open)
}

// stream is one open connection.
type stream struct {
	patientConn
	socket net.Conn // below TLS
	owner  *streams
}

func (s *stream) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.open, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}
