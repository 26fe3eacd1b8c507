package pmix

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
)

func TestAConnectionIsItsUsersUntilItIsClosed(t *testing.T) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, linger := range []int{-1, 0} {
		near, dialErr := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
		far, acceptErr := listener.AcceptTCP()
		if err := errors.Join(dialErr, acceptErr); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = far.Close() })
		if uid, err := askUID(far); err != nil {
			t.Log("netlink does not serve here:", err)
		} else if uid != os.Getuid() {
			t.Errorf("netlink names uid %d", uid)
		}
		if own, err := FromUser(far, os.Getuid()); !own || err != nil {
			t.Errorf("an open connection gave %t, %v", own, err)
		}
		if err := errors.Join(near.SetLinger(linger), near.Close()); err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, far) // This waits for the end, or the reset.
		if own, err := FromUser(far, os.Getuid()); own || err != nil {
			t.Errorf("a closed connection gave %t, %v", own, err)
		}
	}
}
