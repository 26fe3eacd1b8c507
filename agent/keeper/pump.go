package keeper

import (
	"bytes"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc/peer"
)

// fullestPipe is the most that a pipe holds, unless root has allowed more.
const fullestPipe = 1 << 20

// pump passes on what comes from a pipe or a terminal, and reads no more while that takes.
type pump struct {
	from     *os.File
	caughtUp chan struct{}
	ended    chan struct{}
}

func startPump(from *os.File, deliver func([]byte)) *pump {
	p := &pump{from: from, caughtUp: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		for buffer := make([]byte, peer.Chunk); ; {
			n, err := from.Read(buffer)
			switch {
			case err == nil:
				deliver(bytes.Clone(buffer[:n]))
			case errors.Is(err, os.ErrDeadlineExceeded) && from.SetReadDeadline(time.Time{}) == nil:
				p.drain(buffer, deliver)
				p.caughtUp <- struct{}{}
			default: // Its last writer has gone.
				return
			}
		}
	}()
	return p
}

// drain passes on what is there without waiting, and ends even if some process keeps writing.
func (p *pump) drain(buffer []byte, deliver func([]byte)) {
	raw, err := p.from.SyscallConn()
	for taken := 0; err == nil && taken < fullestPipe; {
		var n int
		if err = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) }); n <= 0 {
			return
		}
		deliver(bytes.Clone(buffer[:n]))
		taken += n
	}
}

// catchUp returns when all that was written before the call has been passed on. The end of the stream
// cannot say that, since a process that the task left may hold it open.
func (p *pump) catchUp() {
	_ = p.from.SetReadDeadline(time.Now()) // Pipes and terminals take deadlines.
	select {
	case <-p.caughtUp:
	case <-p.ended:
	}
}

func (p *pump) close() {
	p.catchUp()
	_ = p.from.Close() // It was only read.
	<-p.ended
}
