package pmixserver

import (
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// guardPause is the longest that a stranger's connection lasts.
const guardPause = time.Second

// guard keeps the library's own port to this process. Any user of the host can connect there, and the library serves nobody while
// one connection stays silent. It offers no way to check a connection, so the guard finds those of strangers among this process's
// descriptors, and shuts them down.
type guard struct {
	library netip.AddrPort

	mu  sync.Mutex
	own map[netip.AddrPort]bool // where this process's connections to the library come from
}

func newGuard(address string) (*guard, error) {
	library, err := netip.ParseAddrPort(address)
	return &guard{library: library, own: map[netip.AddrPort]bool{}}, err
}

// dial connects to the library. The caller calls hangUp, in place of closing the connection.
func (g *guard) dial() (*net.TCPConn, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	conn, err := net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(g.library))
	if err == nil {
		g.own[sourceOf(conn)] = true
	}
	return conn, err
}

func (g *guard) hangUp(conn *net.TCPConn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.own, sourceOf(conn))
	_ = conn.Close() // All that was written has gone to the kernel.
}

func sourceOf(conn *net.TCPConn) netip.AddrPort { return conn.LocalAddr().(*net.TCPAddr).AddrPort() }

// watch never returns.
func (g *guard) watch() {
	for range time.Tick(guardPause) {
		g.dropStrangers()
	}
}

func (g *guard) dropStrangers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	entries, _ := os.ReadDir("/proc/self/fd") // If descriptors are short, the next look tries again.
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if !g.isStranger(fd) {
			continue
		}
		// The library may close its descriptor, and the number be used again, at any moment. A copy stays what it is.
		if copied, err := unix.Dup(fd); err == nil {
			if g.isStranger(copied) {
				_ = unix.Shutdown(copied, unix.SHUT_RDWR) // It fails only if the stranger has gone.
			}
			_ = unix.Close(copied)
		}
	}
}

func (g *guard) isStranger(fd int) bool {
	if addressOf(unix.Getsockname(fd)) != g.library {
		return false
	}
	peer := addressOf(unix.Getpeername(fd))
	return peer.IsValid() && !g.own[peer]
}

// addressOf returns the zero value for anything but an address of IPv4.
func addressOf(address unix.Sockaddr, _ error) netip.AddrPort {
	if inet, ok := address.(*unix.SockaddrInet4); ok {
		return netip.AddrPortFrom(netip.AddrFrom4(inet.Addr), uint16(inet.Port))
	}
	return netip.AddrPort{}
}
