package peer

import (
	"context"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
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
)

// Node is a node's name and its agent's address.
type Node struct{ Name, Address string }

// ToNode returns a context whose StepService calls on the local socket go to this node, about this job.
func ToNode(ctx context.Context, node Node, job uint64) context.Context {
	return metadata.AppendToOutgoingContext(ctx, nodeKey, node.Name, addressKey, node.Address, JobKey, strconv.FormatUint(job, 10))
}

// nodeRelay passes local calls on to nodes, over connections that they share.
type nodeRelay struct {
	creds   *auth.Credentials
	serving context.Context // ends before the socket's own calls are cut off

	mu    sync.Mutex
	conns map[Node]*nodeConn
}

type nodeConn struct {
	*grpc.ClientConn
	users int // guarded by nodeRelay.mu
}

// proxy passes one call on. A node takes a half-close to mean that the caller has gone for good, and any
// other end to mean that it will be back. So when the caller goes, the call to the node stays open for long enough to send
// that half-close.
func (r *nodeRelay) proxy(method string, caller auth.Caller, local grpc.ServerStream) error {
	md, _ := metadata.FromIncomingContext(local.Context())
	if len(md[nodeKey]) != 1 || len(md[addressKey]) != 1 || len(md[JobKey]) != 1 {
		return status.Errorf(codes.InvalidArgument, "a call to a node needs the metadata %s, %s and %s", nodeKey, addressKey, JobKey)
	}
	conn, release, err := r.connect(Node{md[nodeKey][0], md[addressKey][0]})
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	defer release()

	ctx, cancel := context.WithCancel(context.WithoutCancel(local.Context()))
	defer cancel()
	defer context.AfterFunc(r.serving, cancel)()
	defer context.AfterFunc(local.Context(), func() { time.AfterFunc(halfCloseWait, cancel) })()
	ctx = auth.WithCaller(metadata.AppendToOutgoingContext(ctx, JobKey, md[JobKey][0]), caller)
	remote, err := conn.NewStream(ctx, anyStream, method, grpc.ForceCodecV2(rawCodec{}))
	if err == nil {
		go func() {
			if copyRequests(remote, local) != nil && r.serving.Err() == nil {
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

// connect returns the connection to a node, and a function to call when done with it.
func (r *nodeRelay) connect(node Node) (*grpc.ClientConn, func(), error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	conn := r.conns[node]
	if conn == nil {
		dialled, err := dial(r.creds.NodeTLS(node.Name), node.Address)
		if err != nil {
			return nil, nil, err
		}
		conn = &nodeConn{ClientConn: dialled}
		r.conns[node] = conn
	}
	conn.users++
	leave := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		conn.users--
		if conn.users == 0 {
			delete(r.conns, node)
			_ = conn.Close() // it fails only if it is closed already
		}
	}
	return conn.ClientConn, func() { time.AfterFunc(nodeIdleWait, leave) }, nil
}
