package pmix

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errHungUp = errors.New("the other end has been closed")

// peerUID asks the kernel which user has the other end of a connection over IPv4's loopback.
func peerUID(conn *net.TCPConn) (int, error) {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return 0, err
	}
	defer table.Close()
	const localField, remoteField, uidField, inodeField = 1, 2, 7, 9
	theirs, ours := procAddress(conn.RemoteAddr()), procAddress(conn.LocalAddr())
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		// A socket that its process has closed has no inode, and may show as root's.
		if len(fields) > inodeField && fields[localField] == theirs && fields[remoteField] == ours && fields[inodeField] != "0" {
			return strconv.Atoi(fields[uidField])
		}
	}
	if err := lines.Err(); err != nil {
		return 0, err
	}
	return 0, errHungUp
}

// procAddress writes an address as /proc/net/tcp does.
func procAddress(address net.Addr) string {
	tcp := address.(*net.TCPAddr)
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(tcp.IP.To4()), tcp.Port)
}

// FromUser reports whether a connection is that user's. If netlink does not say, it reads the kernel's table. That is read in
// pieces, and can skip a line while other sockets come and go, so a connection that is missing is looked for again.
func FromUser(conn *net.TCPConn, uid int) (bool, error) {
	if found, err := askUID(conn); err == nil || errors.Is(err, errHungUp) || isReset(conn) {
		return found == uid && err == nil, nil
	}
	for range 3 {
		found, err := peerUID(conn)
		if !errors.Is(err, errHungUp) {
			return found == uid && err == nil, err
		}
	}
	return false, nil
}

// isReset reports whether the other end has aborted a connection, which leaves no socket to look for.
func isReset(conn *net.TCPConn) (reset bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only once the connection is closed.
			_, err := unix.Getpeername(int(fd))
			reset = errors.Is(err, unix.ENOTCONN)
		})
	}
	return reset
}
