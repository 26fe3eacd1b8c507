package pmixserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/step/pmix"
)

// server passes the library's requests on to the keeper.
type server struct {
	library *library
	job     pmix.Job
	control *pmix.Control

	connections atomic.Int32 // those that are being forwarded
	finalized   atomic.Bool  // some task has, since the step was registered

	mu      sync.Mutex
	waiting map[pmix.Kind][]func(data []byte) // what to do with the keeper's next answers of each kind
}

// Serve serves the step that the keeper describes, until the keeper hangs up.
func Serve() error {
	l, err := load()
	if err != nil {
		return err
	}
	control, controlErr := net.FileConn(os.NewFile(pmix.ControlDescriptor, "control"))
	listener, listenerErr := net.FileListener(os.NewFile(pmix.ListenerDescriptor, "listener"))
	first, firstErr := net.FileConn(os.NewFile(pmix.ConnectionDescriptor, "connection"))
	if err := errors.Join(controlErr, listenerErr, firstErr); err != nil {
		return fmt.Errorf("only a node starts this command: %w", err)
	}
	s := &server{library: l, control: pmix.NewControl(control, math.MaxInt), waiting: map[pmix.Kind][]func([]byte){}}
	if err := s.control.Receive(&s.job); err != nil {
		return fmt.Errorf("read the step's description: %w", err)
	}

	if err := os.Mkdir(s.job.Directory, 0o700); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(s.job.Directory) }() // The keeper tries again.
	if err := l.startServer(&s.job, s.callbacks()); err != nil {
		return err
	}
	address, err := l.register(&s.job)
	if err != nil {
		return err
	}

	ended := make(chan error, 2)
	go func() { ended <- s.forwardAll(listener, first, address) }()
	go func() { ended <- s.takeAnswers() }()
	if err := <-ended; !errors.Is(err, io.EOF) && !errors.Is(err, unix.ECONNRESET) {
		return err
	}
	return l.check("PMIx_server_finalize", l.serverFinalize())
}

// callbacks returns the functions that the library calls on its own thread. None may wait for the keeper, or keep an argument.
func (s *server) callbacks() (table callbacks) {
	announce := func(kind pmix.Kind) uintptr {
		return purego.NewCallback(func(task *process, _, done, doneData uintptr) status {
			if kind == pmix.Finalized {
				s.finalized.Store(true)
			}
			s.ask(pmix.Message{Kind: kind, Rank: int(task.rank)}, func([]byte) { completeOperation(done, doneData) })
			return success
		})
	}
	table[placeConnected], table[placeFinalized] = announce(pmix.Connected), announce(pmix.Finalized)

	// An abort is never completed, so the task waits to be killed with the others.
	table[placeAbort] = purego.NewCallback(func(task *process, _ uintptr, code int32, text *byte) status {
		request := pmix.Message{Kind: pmix.Abort, Rank: int(task.rank), Status: int(code)}
		if reason := unix.BytePtrToString(text); reason != "N/A" { // Open MPI 4 says that for none.
			request.Data = []byte(reason)
		}
		_ = s.control.Send(request) // If the keeper has hung up, takeAnswers says so.
		return success
	})

	table[placeFence] = purego.NewCallback(func(tasks *process, count, _, _ uintptr, data *byte, size, done, doneData uintptr) status {
		if !s.wholeStep(unsafe.Slice(tasks, count)) {
			return notSupported
		}
		request := pmix.Message{Kind: pmix.Fence, Data: bytes.Clone(unsafe.Slice(data, size))}
		s.ask(request, func(all []byte) { s.library.completeFence(done, doneData, all) })
		return success
	})

	// Open MPI asks by job control that its files in /dev/shm be removed when it ends. The library does that itself, but only if
	// this callback exists.
	table[placeJobControl] = purego.NewCallback(func() status { return notSupported })
	return table
}

// wholeStep reports whether a fence names every task. No other kind can be served, since every node takes part in each.
func (s *server) wholeStep(tasks []process) bool {
	named := map[uint32]bool{}
	for _, task := range tasks {
		named[task.rank] = true
	}
	return named[allRanks] || len(named) == len(s.job.NodeOfRank)
}

// ask sends the keeper a request, and has its answer passed to a function.
func (s *server) ask(request pmix.Message, then func(data []byte)) {
	s.mu.Lock()
	s.waiting[request.Kind] = append(s.waiting[request.Kind], then)
	s.mu.Unlock()
	_ = s.control.Send(request) // If the keeper has hung up, takeAnswers says so.
}

func (s *server) takeAnswers() error {
	for {
		var answer pmix.Message
		if err := s.control.Receive(&answer); err != nil {
			return err
		}
		s.mu.Lock()
		waiting := s.waiting[answer.Kind]
		s.waiting[answer.Kind] = waiting[min(1, len(waiting)):]
		s.mu.Unlock()
		if len(waiting) == 0 {
			return fmt.Errorf("an answer %q has come that nothing asked for", answer.Kind)
		}
		waiting[0](answer.Data)
	}
}
