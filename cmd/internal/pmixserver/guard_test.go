package pmixserver

import (
	"errors"
	"io"
	"net"
	"testing"
)

func TestOnlyThisProcessKeepsAConnectionToTheLibrary(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	library, err := net.Listen("tcp4", "127.0.0.1:0")
	must(err)
	defer library.Close()
	g, err := newGuard(library.Addr().String())
	must(err)

	stranger, err := net.Dial("tcp4", library.Addr().String())
	must(err)
	defer stranger.Close()
	fromStranger, err := library.Accept()
	must(err)
	defer fromStranger.Close()
	own, err := g.dial()
	must(err)
	defer g.hangUp(own)
	fromOwn, err := library.Accept()
	must(err)
	defer fromOwn.Close()

	g.dropStrangers()
	if _, err := fromStranger.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the library still waits for a silent stranger: %v", err)
	}
	_, err = own.Write([]byte{1})
	must(err)
	_, err = fromOwn.Read(make([]byte, 1))
	must(err)
}
