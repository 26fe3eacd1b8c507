package peer

import (
	"context"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/quota"
)

// The metadata of a call to StepService.
const (
	// JobKey holds the job's id. It is the only key of the caller's that reaches the node.
	JobKey     = "quorate-job"
	nodeKey    = "quorate-node"
	addressKey = "quorate-address"
)

const (
	// halfCloseWait is how long a node has to answer the half-close that says that a caller has gone.
	halfCloseWait = 5 * time.Second
	// nodeIdleWait is how long a connection to a node outlives its last call, in case another follows.
	nodeIdleWait = 30 * time.Second
	// mostAddresses is at how many addresses at once one user may have the daemon connect to one node. Each takes one of the node's files.
	mostAddresses = 4
)

// Node is a node's name and its agent's address.
type Node struct{ Name, Address string }

// ToNode returns a context whose StepService calls on the local socket go to this node, about this job. The zero Node is
// the caller's own host.
func ToNode(ctx context.Context, node Node, job uint64) context.Context {
	return metadata.AppendToOutgoingContext(ctx, nodeKey, node.Name, addressKey, node.Address, JobKey, strconv.FormatUint(job, 10))
}

// nodeRelay passes local calls on to nodes, over connections that they share.
type nodeRelay struct {
	creds   *auth.Credentials
	serving context.Context // ends before the socket's own calls are cut off
	users   *quota.Users
	own     Node // for calls that name none

	mu     sync.Mutex
	conns  map[Node]*nodeConn
	dialed map[dialer]int // how many of conns
}

// dialer is the user for whom a connection was made, and the name of its node.
type dialer struct {
	uid  uint32
	node string
}

// nodeConn is a connection to a node. nodeRelay.mu guards calls and idle.
type nodeConn struct {
	*grpc.ClientConn
	dialer      dialer
	releaseFile func()
	calls       int
	idle        *time.Timer // set while it has no call
}

func newNodeRelay(serving context.Context, creds *auth.Credentials, users *quota.Users) *nodeRelay {
	return &nodeRelay{creds: creds, serving: serving, users: users, conns: map[Node]*nodeConn{}, dialed: map[dialer]int{}}
}

// proxy passes one call on. A node takes a half-close to mean that the caller has gone for good, and any
// other end to mean that it will be back. So when the caller goes, the call to the node stays open for long enough to send
// that half-close. A call that this daemon breaks off gets none.
func (r *nodeRelay) proxy(method string, caller auth.Caller, local *countedStream) error {
	md, _ := metadata.FromIncomingContext(local.Context())
	if len(md[nodeKey]) != 1 || len(md[addressKey]) != 1 || len(md[JobKey]) != 1 {
		return status.Errorf(codes.InvalidArgument, "a call to a node needs the metadata %s, %s and %s", nodeKey, addressKey, JobKey)
	}
	node := Node{md[nodeKey][0], md[addressKey][0]}
	if node == (Node{}) {
		node = r.own
	}
	if node == (Node{}) {
		return status.Error(codes.FailedPrecondition, "this host is not a compute node")
	}
	conn, err := r.connect(node, caller.UID)
	if err != nil {
		return err
	}
	defer r.leave(node, conn)

	ctx, cancel := context.WithCancel(context.WithoutCancel(local.Context()))
	defer cancel()
	defer context.AfterFunc(r.serving, cancel)()
	defer context.AfterFunc(local.Context(), func() { time.AfterFunc(halfCloseWait, cancel) })()
	ctx = auth.WithCaller(metadata.AppendToOutgoingContext(ctx, JobKey, md[JobKey][0]), caller)
	remote, err := conn.NewStream(ctx, anyStream, method, passedOn...)
	if err == nil {
		go func() {
			switch {
			case copyRequests(remote, local) == nil:
			case local.overQuota():
				cancel()
			case ctx.Err() == nil && r.serving.Err() == nil:
				_ = remote.CloseSend() // it has no error to give
			}
		}()
		err = copyResponses(local, remote)
		for local.Context().Err() != nil && remote.RecvMsg(new([]byte)) == nil {
			continue
		}
	}
	if r.serving.Err() != nil {
		return errStopping
	}
	return err
}

// connect returns the connection to a node. The caller must leave it. A new one counts against the user for as long as it lasts.
func (r *nodeRelay) connect(node Node, uid uint32) (conn *nodeConn, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	conn = r.conns[node]
	if conn == nil {
		conn, err = r.dial(node, dialer{uid, node.Name})
		if err != nil {
			return nil, err
		}
		r.conns[node] = conn
		r.dialed[conn.dialer]++
	}
	if conn.idle != nil {
		conn.idle.Stop()
		conn.idle = nil
	}
	conn.calls++
	return conn, nil
}

func (r *nodeRelay) dial(node Node, by dialer) (*nodeConn, error) {
	if r.dialed[by] >= mostAddresses {
		return nil, rpc.Problem_PROBLEM_TOO_MANY_OPEN.Refuse("", "uid %d has connections to %s at %d addresses, which is the limit",
			by.uid, node.Name, mostAddresses).Err()
	}
	release, err := r.users.Dial(quota.User{UID: by.uid, Local: true})
	if err != nil {
		return nil, err
	}
	conn, err := dial(r.creds.NodeTLS(node.Name), node.Address, UserWindow)
	if err != nil {
		release()
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &nodeConn{ClientConn: conn, dialer: by, releaseFile: release}, nil
}

// leave ends a call's use of a connection. One that does not work is not kept for the next call, since gRPC would go on dialling.
func (r *nodeRelay) leave(node Node, conn *nodeConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	conn.calls--
	if conn.calls > 0 {
		return
	}
	var wait time.Duration
	if conn.GetState() == connectivity.Ready {
		wait = nodeIdleWait
	}
	conn.idle = time.AfterFunc(wait, func() {
		if r.forgetIfIdle(node, conn) {
			_ = conn.Close() // it fails only if it is closed already
			conn.releaseFile()
		}
	})
}

func (r *nodeRelay) forgetIfIdle(node Node, conn *nodeConn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if conn.calls > 0 || r.conns[node] != conn {
		return false
	}
	delete(r.conns, node)
	r.dialed[conn.dialer]--
	if r.dialed[conn.dialer] == 0 {
		delete(r.dialed, conn.dialer)
	}
	return true
}
