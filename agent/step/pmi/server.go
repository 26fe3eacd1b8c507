package pmi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Step is what a Server knows of its step, and how it reaches the rest of it.
type Step struct {
	// Name tells the step from all others, as in "12.0". It holds no space, = or semicolon.
	Name string
	// NodeOfRank gives, for every task of the step, the index of its node within the step.
	NodeOfRank []int
	// AppOfRank gives the number of each task's program. It is nil if all run the same.
	AppOfRank []int
	// Node is the index of this node.
	Node int
	// Fence is called once all of this node's tasks wait at a fence, and never twice at a time. It returns
	// when every node of the step has made its call, with all their arguments, this one's too, joined
	// end to end in any order. It may be nil in a step of one node. An error aborts the step.
	Fence func(ctx context.Context, puts []byte) ([]byte, error)
	// Abort must end every task of the step, on every node. The status is from 1 to 255.
	Abort func(rank, status int, message string)
	// Grow, if it is set, is asked before so many more bytes are stored. If it says no, it must end the step.
	Grow func(bytes int) bool
}

// Server serves one step's tasks on one node.
type Server struct {
	step  Step
	store *store
	ctx   context.Context
	stop  context.CancelFunc
}

// NewServer returns a Server that has no tasks yet.
func NewServer(step Step) *Server {
	ctx, stop := context.WithCancel(context.Background())
	return &Server{step: step, store: newStore(step), ctx: ctx, stop: stop}
}

// Connect returns the socket for the task of this rank to inherit. The caller closes it once the task
// has started.
func (s *Server) Connect(rank int) (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a PMI socket: %w", err)
	}
	// The task's end must block. This one must not, so that closing it ends a read.
	if err := unix.SetNonblock(ends[0], true); err != nil {
		return nil, errors.Join(fmt.Errorf("make a PMI socket: %w", err), unix.Close(ends[0]), unix.Close(ends[1]))
	}
	go s.serve(rank, os.NewFile(uintptr(ends[0]), "pmi server"))
	return os.NewFile(uintptr(ends[1]), "pmi task"), nil
}

// Environment returns the variables, as NAME=value, for a task that has its socket as descriptor fd.
func (s *Server) Environment(rank, fd int) []string {
	return []string{
		"PMI_FD=" + strconv.Itoa(fd),
		"PMI_RANK=" + strconv.Itoa(rank),
		"PMI_SIZE=" + strconv.Itoa(len(s.step.NodeOfRank)),
		"PMI_JOBID=" + s.step.Name,
	}
}

// Close hangs up on every task, and cancels a Fence in progress.
func (s *Server) Close() { s.stop() }

// task is the conversation with one task.
type task struct {
	*Server
	rank int
	in   *bufio.Reader
	out  io.Writer
}

func (t task) appnum() int {
	if t.step.AppOfRank == nil {
		return 0
	}
	return t.step.AppOfRank[t.rank]
}

func (s *Server) serve(rank int, socket *os.File) {
	defer socket.Close()
	defer context.AfterFunc(s.ctx, func() { _ = socket.Close() })()
	t := task{Server: s, rank: rank, in: bufio.NewReaderSize(socket, maxLine), out: socket}
	// Whatever ends the conversation, the task learns of it from the closed socket.
	for t.answerLine() == nil {
		continue
	}
}

// fence waits for all the step's tasks. If the exchange between the nodes fails, it aborts the step, since no task could go on.
func (t task) fence() error {
	err := t.store.fence(t.ctx)
	if err != nil && t.ctx.Err() == nil {
		t.step.Abort(t.rank, 1, "PMI fence failed: "+err.Error())
	}
	return err
}
