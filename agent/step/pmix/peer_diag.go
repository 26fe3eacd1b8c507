package pmix

import (
	"encoding/binary"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// These are struct inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg of sock_diag(7), each message with its header.
type (
	socketID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      [2]uint32
	}
	diagRequest struct {
		unix.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		ID                     socketID
	}
	diagAnswer struct {
		unix.NlMsghdr
		_                   [4]uint8
		ID                  socketID
		_, _, _, UID, Inode uint32
	}
)

// askUID is peerUID by netlink, which takes microseconds however many sockets the host has. It fails for a connection that has
// gone, and where the kernel lacks tcp_diag.
func askUID(conn *net.TCPConn) (int, error) {
	const anyState, noCookie = ^uint32(0), ^uint32(0)
	request := diagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: anyState, ID: socketID{Cookie: [2]uint32{noCookie, noCookie}}}
	request.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	theirs, ours := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	copy(request.ID.Source[:], theirs.IP.To4())
	copy(request.ID.Destination[:], ours.IP.To4())
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], uint16(theirs.Port))
	binary.BigEndian.PutUint16(request.ID.DestinationPort[:], uint16(ours.Port))

	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(kernel) }() // The answer has been read.
	// The kernel answers within the write.
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err == nil {
		_, err = unix.Write(kernel, message)
	}
	if err != nil {
		return 0, err
	}
	reply := make([]byte, 1024)
	n, _, err := unix.Recvfrom(kernel, reply, unix.MSG_DONTWAIT)
	if err != nil {
		return 0, err
	}
	var answer diagAnswer
	if _, err := binary.Decode(reply[:n], binary.NativeEndian, &answer); err != nil || answer.Type != unix.SOCK_DIAG_BY_FAMILY {
		return 0, errors.New("the kernel does not describe the connection")
	}
	// A socket that its process has closed has no inode, and may show as root's. If none is left, the kernel may
	// describe a listener on the same port.
	if answer.Inode == 0 || answer.ID.DestinationPort != request.ID.DestinationPort {
		return 0, errHungUp
	}
	return int(answer.UID), nil
}
