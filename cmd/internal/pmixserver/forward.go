package pmixserver

import (
	"errors"
	"io"
	"net"
	"time"
)

// retryPause is the wait before a call that failed, as for lack of descriptors, is made again.
const retryPause = 100 * time.Millisecond

// forwardAll joins the first connection, and each that the listener gets, to the library at its address.
func forwardAll(listener net.Listener, first net.Conn, address string) error {
	library, err := net.Dial("tcp4", address)
	if err != nil {
		return err
	}
	go forward(first, library)
	for {
		task, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		}
		if err != nil {
			time.Sleep(retryPause)
			continue
		}
		library, err := net.Dial("tcp4", address)
		if err != nil {
			return err
		}
		go forward(task, library)
	}
}

// forward copies both ways until either side hangs up.
func forward(task, library net.Conn) {
	go func() {
		_, _ = io.Copy(library, task)
		_ = library.Close() // This ends the other copy too.
	}()
	_, _ = io.Copy(task, library)
	_ = task.Close()
}
