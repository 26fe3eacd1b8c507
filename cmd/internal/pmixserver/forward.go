package pmixserver

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/quorate/quorate/agent/step/pmix"
)

const (
	// retryPause is the wait before something that was not possible yet is tried again.
	retryPause = 10 * time.Millisecond
	// finalizeWait is how long a task's next program waits for the last one's other ranks to finalize.
	finalizeWait = 10 * time.Second
	// mostChecked is how many connections at once wait to be told apart.
	mostChecked = 64
)

// forwardAll joins the first connection, and each that the listener gets, to the library at its address.
func (s *server) forwardAll(listener net.Listener, task net.Conn, address string) error {
	guard, err := newGuard(address)
	if err != nil {
		return err
	}
	go guard.watch()
	tasks := make(chan net.Conn)
	go admit(listener, tasks)
	for {
		if err := s.forgetLastProgram(); err != nil {
			return err
		}
		library, err := guard.dial()
		if err != nil {
			return err
		}
		s.connections.Add(1)
		go s.forward(task, library, guard)
		task = <-tasks
	}
}

// admit passes on the connections of this process's user, and outlasts a lack of descriptors. Finding a connection's user can take
// milliseconds, so the tasks do not wait for each other's turn. Strangers hold only as many descriptors as are checked at once.
func admit(listener net.Listener, tasks chan<- net.Conn) {
	checking := make(chan struct{}, mostChecked)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryPause)
			continue
		}
		checking <- struct{}{}
		go func() {
			defer func() { <-checking }()
			// A connection whose user cannot be found out is left to the library, which asks for the step's secret.
			if own, err := pmix.FromUser(conn.(*net.TCPConn), os.Getuid()); own || err != nil {
				tasks <- conn
			} else {
				_ = conn.Close() // Nothing was written to it.
			}
		}()
	}
}

// forgetLastProgram registers the step anew if its tasks have finalized. A task may run one MPI program after another, and the
// library would give the second the addresses of the first.
func (s *server) forgetLastProgram() error {
	if len(s.job.NodeOfRank) == 1 || !s.finalized.Load() {
		return nil
	}
	for begun := time.Now(); s.connections.Load() > 0 && time.Since(begun) < finalizeWait; {
		time.Sleep(retryPause)
	}
	s.finalized.Store(false)
	if s.connections.Load() > 0 { // Some program still uses the step as it is.
		return nil
	}
	s.library.deregisterNamespace(s.job.Namespace, 0, 0)
	_, err := s.library.register(&s.job)
	return err
}

// forward copies both ways until either side hangs up.
func (s *server) forward(task, library net.Conn, guard *guard) {
	defer s.connections.Add(-1)
	go func() {
		_, _ = io.Copy(library, io.TeeReader(task, guard))
		_ = library.Close() // This ends the other copy too.
	}()
	_, _ = io.Copy(task, library)
	_ = task.Close()
}
