package pmixserver

import (
	"errors"
	"io"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyThisProcessKeepsAConnectionToTheLibrary(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // as the library's is
	library, err := plain.Listen(t.Context(), "tcp4", "127.0.0.1:0")
	must(err)
	defer library.Close()

	stranger, err := net.Dial("tcp4", library.Addr().String())
	must(err)
	defer stranger.Close()
	fromStranger, err := library.Accept()
	must(err)
	defer fromStranger.Close()
	g, err := newGuard(library.Addr().String())
	must(err)
	if !g.dropStrangers() {
		t.Error("the stranger was not found")
	}
	if _, err := fromStranger.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the library still waits for a silent stranger: %v", err)
	}

	// On loopback a connection is made within the call, so this one would be the next that the library accepts.
	late, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	must(err)
	defer func() { must(unix.Close(late)) }()
	must(unix.SetsockoptInt(late, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	if err := unix.Bind(late, &unix.SockaddrInet4{Addr: [4]byte{127, 9, 9, 9}, Port: int(g.port)}); !errors.Is(err, unix.EADDRINUSE) {
		t.Fatalf("binding the guard's port gave %v", err)
	}
	if err := unix.Connect(late, &unix.SockaddrInet4{Addr: g.library.Addr().As4(), Port: int(g.library.Port())}); !errors.Is(err, unix.EINPROGRESS) {
		t.Fatal(err)
	}
	if !g.filtered {
		t.Log("this kernel lets this user attach no filter")
		fromLate, err := library.Accept()
		must(err)
		must(fromLate.Close())
	}
	for range 3 {
		own, err := g.dial()
		must(err)
		fromOwn, err := library.Accept()
		must(err)
		t.Cleanup(func() { _, _ = own.Close(), fromOwn.Close() })
		if fromOwn.RemoteAddr().String() != own.LocalAddr().String() {
			t.Fatalf("the library has accepted %v", fromOwn.RemoteAddr())
		}
		g.dropStrangers()
		_, err = own.Write([]byte{1})
		must(err)
		_, err = fromOwn.Read(make([]byte, 1))
		must(err)
	}
}
