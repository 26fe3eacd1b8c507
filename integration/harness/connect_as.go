package harness

import (
	"io"
	"net"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/quorate/quorate/rpc/client"
)

// DialAs connects to a Unix socket as another user. It takes root.
func DialAs(uid uint32, socket string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // The thread ends with this goroutine, and its ids with it.
		// These are raw calls, since Go's own would change every thread.
		for _, call := range []uintptr{syscall.SYS_SETRESGID, syscall.SYS_SETRESUID} {
			if _, _, errno := syscall.RawSyscall(call, uintptr(uid), uintptr(uid), 0); errno != 0 {
				err = errno
				return
			}
		}
		conn, err = net.Dial("unix", socket)
	}()
	<-done
	return conn, err
}

// ConnectAs returns a client whose calls reach the login agent from another user. It takes root.
func (c *Cluster) ConnectAs(uid uint32) *client.Client {
	c.t.Helper()
	path := filepath.Join(TempDir(c.t), "relay")
	relay, err := net.Listen("unix", path)
	if err != nil {
		c.t.Fatal(err)
	}
	go func() {
		for {
			near, err := relay.Accept()
			if err != nil {
				return
			}
			far, err := DialAs(uid, c.socket)
			if err != nil {
				_ = near.Close() // which the client reports
				continue
			}
			go pass(far, near)
			go pass(near, far)
		}
	}()
	sdk, err := client.New(client.WithSocket(path), client.WithPatience(Patience))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _, _ = sdk.Close(), relay.Close() })
	return sdk
}

// pass copies until either end closes, and then closes the other.
func pass(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
