package x11

import (
	"net"
	"strings"
	"testing"
)

func TestParseDisplay(t *testing.T) {
	for name, want := range map[string]Display{
		":0": {}, "unix:1.0": {"", 1}, "pc/unix:2": {"", 2}, "localhost:10.0": {"localhost", 10}, "[::1]:3": {"::1", 3}, "/tmp/a.b/x:0": {"/tmp/a.b/x", 0},
	} {
		if got, err := ParseDisplay(name); got != want || err != nil {
			t.Errorf("%s is %v, %v", name, got, err)
		}
	}
	for _, name := range []string{"", "0", "host:", ":-1", ":60000"} {
		if _, err := ParseDisplay(name); err == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}

func TestFindCookie(t *testing.T) {
	const protocol = "\x00\x12MIT-MAGIC-COOKIE-1"
	file := "\x01\x00\x00\x05other\x00\x0210" + protocol + "\x00\x01a" +
		"\x01\x00\x00\x04here\x00\x0210\x00\x03XDM\x00\x01b" +
		"\x01\x00\x00\x04here\x00\x0210" + protocol + "\x00\x01c" +
		"\x00\x00\x00\x04\xc0\x00\x02\x01\x00\x0210" + protocol + "\x00\x01d"
	for want, server := range map[string]net.Addr{
		"c": &net.TCPAddr{IP: net.IPv6loopback}, "d": &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, "": &net.TCPAddr{IP: net.IPv4(192, 0, 2, 2)},
	} {
		if got := FindCookie([]byte(file), "here", server, 10); string(got) != want {
			t.Errorf("the cookie for %v is %q", server, got)
		}
	}
	for end := range len(file) {
		if got := FindCookie([]byte(file[:end]), "here", &net.UnixAddr{}, 11); got != nil {
			t.Errorf("another display has the cookie %q", got)
		}
	}
}

func TestSetupKeepsItsByteOrder(t *testing.T) {
	const bare = "B\x00\x00\x0b\x00\x00\x00\x00\x00\x00\x00\x00"
	const withCookie = "B\x00\x00\x0b\x00\x00\x00\x12\x00\x03\x00\x00MIT-MAGIC-COOKIE-1\x00\x00abc\x00"
	setup, err := ReadSetup(strings.NewReader(withCookie))
	if err != nil || string(setup.Cookie) != "abc" || string(setup.With(nil)) != bare || string(setup.With(setup.Cookie)) != withCookie {
		t.Fatalf("got %+v, %v", setup, err)
	}
	if got := setup.Refusal("no"); string(got) != "\x00\x02\x00\x0b\x00\x00\x00\x01no\x00\x00" {
		t.Errorf("the refusal is %q", got)
	}
	for _, bad := range []string{"GET / HTTP/1.1\r\n", withCookie[:30], "l\x00\x0b\x00\x00\x00\xff\xff\x00\x00\x00\x00"} {
		if _, err := ReadSetup(strings.NewReader(bad)); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
