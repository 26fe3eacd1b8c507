package pmix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// exitWait is how long the helper has to remove what the tasks have left, once it has been hung up on.
const exitWait = 2 * time.Second

// maxFences is how many fences the helper may have open. Each names the whole step, so the library has only one.
const maxFences = 4

// Step is what a Server knows of its step, and how it reaches the rest of it.
type Step struct {
	Job
	// UID is the job's owner.
	UID int
	// RunHelper runs the helper's ServeCommand with these files from ControlDescriptor on, and closes them once it has started.
	// It returns when the helper is gone, and kills it if ctx ends. Its error says why PMIx cannot be served, and what to do.
	RunHelper func(ctx context.Context, files []*os.File) error
	// Fence returns when every node of the step has made its call, with all their arguments joined end to end.
	Fence func(ctx context.Context, data []byte) ([]byte, error)
	// Abort must end every task of the step, on every node, because one has asked for that. The status is from 1 to 255.
	Abort func(rank, status int, message string)
	// Fail must end every task of the step, on every node, because PMIx cannot be served.
	Fail func(error)
}

// Server serves one step's tasks on one node.
type Server struct {
	step     Step
	listener *net.TCPListener
	ctx      context.Context
	stop     context.CancelFunc
	done     chan struct{}

	mu        sync.Mutex
	connected map[int]bool // by rank: it has begun to use PMIx, and not finalized
}

// Listen returns a Server that waits for the first task. The caller must Close it.
func Listen(step Step) (*Server, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	s := &Server{step: step, listener: listener, done: make(chan struct{}), connected: map[int]bool{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	go func() {
		defer close(s.done)
		first, err := s.awaitTask()
		if err == nil {
			// A task that is hung up on would go on alone, so this one waits until it is killed.
			defer first.Close()
			err = s.runHelper(first)
		}
		if s.ctx.Err() == nil {
			step.Fail(err)
		}
		<-s.ctx.Done()
	}()
	return s, nil
}

// Environment returns a task's variables, as NAME=value. They are those that PMIx_server_setup_fork gives, with this Server's
// port in place of the library's.
func (s *Server) Environment(rank int) []string {
	variables := []string{
		"PMIX_NAMESPACE=" + s.step.Namespace,
		"PMIX_RANK=" + strconv.Itoa(rank),
		"PMIX_HOSTNAME=" + s.step.Nodes[s.step.Node],
		"PMIX_SECURITY_MODE=native",
		"PMIX_GDS_MODULE=" + DataStore,
		"PMIX_BFROP_BUFFER_TYPE=PMIX_BFROP_BUFFER_NON_DESC",
		"PMIX_SERVER_TMPDIR=" + s.step.Directory,
		"PMIX_SYSTEM_TMPDIR=" + s.step.Directory,
	}
	// A client takes the latest version of the protocol that it knows.
	for _, version := range []string{"2", "21", "3", "4", "41"} {
		variables = append(variables, fmt.Sprintf("PMIX_SERVER_URI%s=%s.0;tcp4://%s", version, ServerNamespace, s.listener.Addr()))
	}
	return variables
}

// Unfinished reports whether a task has begun to use PMIx and not finalized. If it has ended, the others may wait for it forever.
func (s *Server) Unfinished(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected[rank]
}

// Close returns when the helper is gone.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.Close() // Nothing was written through it.
	<-s.done
}

// awaitTask returns the first connection of the job's owner. No other user may start the helper, or abort the step by its lack.
func (s *Server) awaitTask() (*net.TCPConn, error) {
	for {
		conn, err := s.listener.AcceptTCP()
		if err != nil {
			return nil, fmt.Errorf("cannot accept a task: %w", err)
		}
		own, err := FromUser(conn, s.step.UID)
		if own {
			return conn, nil
		}
		_ = conn.Close() // Nothing was written through it.
		if err != nil {
			return nil, fmt.Errorf("cannot tell who has connected: %w", err)
		}
	}
}

// runHelper returns why the helper has ended.
func (s *Server) runHelper(first *net.TCPConn) error {
	control, files, err := s.helperFiles(first)
	if err != nil {
		return fmt.Errorf("cannot make the sockets of %s: %w", Program, err)
	}
	defer control.Close()
	ctx, kill := context.WithCancelCause(context.Background())
	defer kill(nil)
	defer context.AfterFunc(s.ctx, func() {
		_ = control.Close() // This tells the helper to exit.
		time.AfterFunc(exitWait, func() { kill(nil) })
	})()
	go func() {
		if err := s.converse(NewControl(control, maxMessage)); s.ctx.Err() == nil && err != nil {
			kill(fmt.Errorf("has broken its protocol: %w", err))
		}
	}()
	return s.step.RunHelper(ctx, files)
}

// helperFiles returns this end of the control connection, and the files for the helper.
func (s *Server) helperFiles(first *net.TCPConn) (*os.File, []*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	control, theirs := os.NewFile(uintptr(ends[0]), "pmix control"), os.NewFile(uintptr(ends[1]), "pmix control")
	listener, listenerErr := s.listener.File()
	conn, connErr := first.File()
	if err := errors.Join(listenerErr, connErr); err != nil {
		for _, file := range []*os.File{control, theirs, listener, conn} {
			_ = file.Close() // It may be nil.
		}
		return nil, nil, err
	}
	return control, []*os.File{theirs, listener, conn}, nil
}

// converse answers the helper. It returns nil if the helper hangs up, since its exit then says why.
func (s *Server) converse(control *Control) error {
	if control.Send(s.step.Job) != nil {
		return nil
	}
	fences := make(chan []byte, maxFences)
	defer close(fences)
	go func() {
		for data := range fences {
			if all, err := s.step.Fence(s.ctx, data); err == nil { // Otherwise the step is over.
				_ = control.Send(Message{Kind: Fence, Data: all})
			}
		}
	}()
	for {
		var m Message
		switch err := control.Receive(&m); {
		case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET):
			return nil
		case err != nil:
			return err
		case m.Kind == Fence && len(fences) < maxFences:
			fences <- m.Data
		case m.Kind != Connected && m.Kind != Finalized && m.Kind != Abort:
			return fmt.Errorf("an unexpected message %.20q", m.Kind)
		case m.Rank < 0 || m.Rank >= len(s.step.NodeOfRank) || s.step.NodeOfRank[m.Rank] != s.step.Node:
			return fmt.Errorf("rank %d is not on this node", m.Rank)
		case m.Kind == Abort:
			// As in an exit status, only the low byte counts. An abort is never a success.
			s.step.Abort(m.Rank, max(m.Status&0xff, 1), string(m.Data))
			return nil
		default:
			s.mu.Lock()
			s.connected[m.Rank] = m.Kind == Connected
			s.mu.Unlock()
			_ = control.Send(Message{Kind: m.Kind}) // If the helper is gone, Receive says so.
		}
	}
}
