package pmixserver

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The pause between two looks for strangers doubles while there is none, and no task asks anything of the library.
const shortestPause, longestPause = time.Millisecond, time.Second

// guard keeps the library's own port to this process. Any user of the host can connect there, and the library serves nobody while
// one connection stays silent. It offers no way to check a connection.
//
// So the guard holds a port on every address, which the kernel then lets no other user bind, and makes its connections from that
// port. A filter on the library's listener drops packets from any other. A stranger may come before the filter, and
// some kernels let only root attach one. So the guard also looks for strangers among this process's descriptors, and shuts them down.
type guard struct {
	library  netip.AddrPort
	port     uint16
	filtered bool
	dialled  uint32        // how many connections it has made
	asked    chan struct{} // a task has written to the library
}

// newGuard returns a guard whose port stays held until the process ends.
func newGuard(address string) (*guard, error) {
	library, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	holder, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// It binds before it agrees to share, so that it gets a port that nobody has.
	if err := errors.Join(unix.Bind(holder, new(unix.SockaddrInet4)), sharePort(holder)); err != nil {
		return nil, errors.Join(err, unix.Close(holder))
	}
	g := &guard{library: library, port: addressOf(unix.Getsockname(holder)).Port(), asked: make(chan struct{}, 1)}
	g.eachSocket(g.isListener, g.filter)
	return g, nil
}

// sharePort lets other sockets of the same user bind a socket's port.
func sharePort(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }

func (g *guard) filter(listener int) {
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS}, // The packet begins with TCP's source port.
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(g.port), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	err := unix.SetsockoptSockFprog(listener, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	g.filtered = err == nil
}

// dial connects to the library, each time from another address of loopback. It is not safe for concurrent use.
func (g *guard) dial() (net.Conn, error) {
	const loopback, addresses = 127 << 24, 1<<24 - 2
	source := binary.BigEndian.AppendUint32(nil, loopback+1+g.dialled%addresses)
	g.dialled++
	dialer := net.Dialer{
		LocalAddr: &net.TCPAddr{IP: source, Port: int(g.port)},
		Control: func(_, _ string, raw syscall.RawConn) error {
			var shareErr error
			err := raw.Control(func(fd uintptr) { shareErr = sharePort(int(fd)) })
			return errors.Join(err, shareErr)
		},
	}
	return dialer.Dial("tcp4", g.library.String())
}

// watch never returns.
func (g *guard) watch() {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		if g.dropStrangers() {
			pause = shortestPause
		}
		time.Sleep(shortestPause)
		select {
		case <-g.asked:
			pause = shortestPause
		case <-time.After(pause - shortestPause):
		}
	}
}

// Write takes note that a task has written to the library, and so may be waiting behind a stranger.
func (g *guard) Write(request []byte) (int, error) {
	if !g.filtered {
		select {
		case g.asked <- struct{}{}:
		default:
		}
	}
	return len(request), nil
}

// dropStrangers reports whether there were any.
func (g *guard) dropStrangers() (found bool) {
	g.eachSocket(g.isStranger, func(fd int) {
		found = true
		_ = unix.Shutdown(fd, unix.SHUT_RDWR) // It fails only if the stranger has gone.
	})
	return found
}

// eachSocket acts on those of this process's descriptors that are wanted.
func (g *guard) eachSocket(wanted func(fd int) bool, act func(fd int)) {
	entries, _ := os.ReadDir("/proc/self/fd") // If descriptors are short, the next look tries again.
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if !wanted(fd) {
			continue
		}
		// The library may close its descriptor, and the number be used again, at any moment. A copy stays what it is.
		if copied, err := unix.Dup(fd); err == nil {
			if wanted(copied) {
				act(copied)
			}
			_ = unix.Close(copied)
		}
	}
}

func (g *guard) isListener(fd int) bool {
	listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	return listens == 1 && addressOf(unix.Getsockname(fd)) == g.library
}

func (g *guard) isStranger(fd int) bool {
	if addressOf(unix.Getsockname(fd)) != g.library {
		return false
	}
	peer := addressOf(unix.Getpeername(fd))
	return peer.IsValid() && peer.Port() != g.port
}

// addressOf returns the zero value for anything but an address of IPv4.
func addressOf(address unix.Sockaddr, _ error) netip.AddrPort {
	if inet, ok := address.(*unix.SockaddrInet4); ok {
		return netip.AddrPortFrom(netip.AddrFrom4(inet.Addr), uint16(inet.Port))
	}
	return netip.AddrPort{}
}
