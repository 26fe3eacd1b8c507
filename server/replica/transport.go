package replica

import (
	"crypto/tls"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// ioTimeout bounds one call to another controller. Raft scales it up for snapshots.
	ioTimeout = 5 * time.Second
	// redialPause is the time between tries to reach a follower that is away.
	redialPause = 50 * time.Millisecond
)

// streams carries Raft over mutual TLS. A connection shakes hands at its first read, so a stranger
// cannot stall raft's accept loop.
type streams struct {
	net.Listener
	advertised address
	client     *tls.Config
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

func (s streams) Addr() net.Addr { return s.advertised }

func (s streams) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	return tls.DialWithDialer(&net.Dialer{Timeout: timeout}, "tcp", string(target), s.client)
}

// transport keeps offering entries to a follower that is away. Left to itself, raft backs off for up
// to ten seconds, during which a restarted follower looks healthy but gets nothing, and the loss of
// a second controller would stall every commit.
type transport struct {
	*raft.NetworkTransport
	leads func(term uint64) bool
}

var _ raft.WithPreVote = transport{}

func (t transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	heartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0
	for {
		err := t.NetworkTransport.AppendEntries(id, target, args, reply)
		if err == nil || heartbeat || t.IsShutdown() || !t.leads(args.Term) {
			return err
		}
		time.Sleep(redialPause)
	}
}
