package x11

import (
	"encoding/binary"
	"net"
	"slices"
	"strconv"
)

// The kinds of address in a file of cookies.
const (
	familyIPv4  = 0
	familyIPv6  = 6
	familyLocal = 256 // a host's name, for its own sockets and loopback addresses
	familyAny   = 0xffff
)

// Authority returns the contents of a file, as XAUTHORITY names one, that has the cookie of one display of this host.
func Authority(host string, display int, cookie []byte) (file []byte) {
	add := func(family uint16, address string) {
		file = binary.BigEndian.AppendUint16(file, family)
		for _, field := range []string{address, strconv.Itoa(display), cookieProtocol, string(cookie)} {
			file = append(binary.BigEndian.AppendUint16(file, uint16(len(field))), field...)
		}
	}
	add(familyLocal, host)
	add(familyAny, "") // A container may have another name.
	return file
}

// FindCookie returns a display's cookie from the contents of such a file, or nil if that has none. The host is this one's name, and
// the server is the address that a connection to the display has reached.
func FindCookie(file []byte, host string, server net.Addr, display int) []byte {
	var remote net.IP
	if tcp, ok := server.(*net.TCPAddr); ok {
		remote = tcp.IP
	}
	for len(file) >= 2 {
		family := binary.BigEndian.Uint16(file)
		file = file[2:]
		var fields [4][]byte
		for i := range fields {
			if len(file) < 2 || len(file) < 2+int(binary.BigEndian.Uint16(file)) {
				return nil
			}
			end := 2 + int(binary.BigEndian.Uint16(file))
			fields[i], file = file[2:end], file[end:]
		}
		address, number, protocol, cookie := fields[0], string(fields[1]), string(fields[2]), fields[3]
		if protocol != cookieProtocol || number != "" && number != strconv.Itoa(display) {
			continue
		}
		switch {
		case family == familyAny,
			family == familyLocal && string(address) == host && (remote == nil || remote.IsLoopback()),
			(family == familyIPv4 || family == familyIPv6) && remote != nil && remote.Equal(address):
			return slices.Clone(cookie)
		}
	}
	return nil
}
