package replica

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallOfAnySizePassesASlowLinkAndOneThatStopsFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		caller, callee := &patientConn{Conn: near}, &patientConn{Conn: far}
		call := make([]byte, 100*writePiece)
		sent := make(chan error)
		send := func(data []byte) {
			_ = caller.SetDeadline(time.Now().Add(ioTimeout)) // which cannot fail
			_, err := caller.Write(data)
			if err == nil {
				_, err = caller.Read(make([]byte, 1))
			}
			sent <- err
		}

		go send(call)
		for range len(call) / writePiece {
			<-time.After(ioTimeout / 2)
			_, err := io.ReadFull(callee, make([]byte, writePiece))
			must(t, err)
		}
		_, err := callee.Write([]byte{1})
		must(t, errors.Join(err, <-sent))

		time.AfterFunc(time.Hour, func() { send(call[:1]) })
		if n, err := io.ReadFull(callee, make([]byte, 2)); n != 1 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("half a call after an idle hour gave %d bytes and %v", n, err)
		}
		if err := <-sent; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a call that is not answered gave %v", err)
		}
		go send(call)
		if err := <-sent; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a call that is not read gave %v", err)
		}
	})
}
