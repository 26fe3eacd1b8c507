package step

import (
	"bytes"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc/peer"
)

// maxPipeSize is the most that a pipe holds, unless root has allowed more.
const maxPipeSize = 1 << 20

// outputReader passes on what comes from a pipe or a terminal, and reads no more until that has been delivered.
type outputReader struct {
	from     *os.File
	caughtUp chan struct{}
	ended    chan struct{}
}

func startOutputReader(from *os.File, deliver func([]byte)) *outputReader {
	o := &outputReader{from: from, caughtUp: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(o.ended)
		for buffer := make([]byte, peer.Chunk); ; {
			n, err := from.Read(buffer)
			switch {
			case err == nil:
				deliver(bytes.Clone(buffer[:n]))
			case errors.Is(err, os.ErrDeadlineExceeded) && from.SetReadDeadline(time.Time{}) == nil: // catchUp has set it.
				o.drain(buffer, deliver)
				o.caughtUp <- struct{}{}
			default: // Its last writer has gone.
				return
			}
		}
	}()
	return o
}

// drain passes on what is there without waiting, and ends even if some process keeps writing.
func (o *outputReader) drain(buffer []byte, deliver func([]byte)) {
	raw, err := o.from.SyscallConn()
	for taken := 0; err == nil && taken < maxPipeSize; {
		var n int
		err = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) })
		if n <= 0 {
			return
		}
		deliver(bytes.Clone(buffer[:n]))
		taken += n
	}
}

// catchUp returns when all that was written before the call has been passed on. Waiting for the end of the stream
// would not do, since a process that the task left may hold it open.
func (o *outputReader) catchUp() {
	_ = o.from.SetReadDeadline(time.Now()) // Pipes and terminals take deadlines.
	select {
	case <-o.caughtUp:
	case <-o.ended:
	}
}

func (o *outputReader) close() {
	o.catchUp()
	_ = o.from.Close() // It was only read.
	<-o.ended
}
