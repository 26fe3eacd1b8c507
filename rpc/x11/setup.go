package x11

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	// cookieProtocol is the one kind of authorization that is known here.
	cookieProtocol = "MIT-MAGIC-COOKIE-1"
	// maxField bounds the name and the data of an authorization in an opening request.
	maxField = 256
)

// byteOrder is that of a connection's numbers, which its client chooses.
type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// Setup is the request with which a client opens a connection.
type Setup struct {
	// Cookie is nil if the client has none, or has another kind of authorization.
	Cookie []byte

	start [6]byte // the byte order and the version of the protocol
	order byteOrder
}

// ReadSetup reads an opening request, and nothing after it.
func ReadSetup(r io.Reader) (*Setup, error) {
	var head [12]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	s := &Setup{start: [6]byte(head[:6])}
	switch head[0] {
	case 'B':
		s.order = binary.BigEndian
	case 'l':
		s.order = binary.LittleEndian
	default:
		return nil, errors.New("the client does not speak X11")
	}
	name, data := int(s.order.Uint16(head[6:])), int(s.order.Uint16(head[8:]))
	if max(name, data) > maxField {
		return nil, errors.New("the client's authorization is too long")
	}
	rest := make([]byte, padded(name)+padded(data))
	if _, err := io.ReadFull(r, rest); err != nil {
		return nil, err
	}
	if string(rest[:name]) == cookieProtocol {
		s.Cookie = rest[padded(name):][:data]
	}
	return s, nil
}

// With returns the request as it is with another cookie, or with none for nil.
func (s *Setup) With(cookie []byte) []byte {
	name := cookieProtocol
	if cookie == nil {
		name = ""
	}
	request := s.order.AppendUint16(append([]byte(nil), s.start[:]...), uint16(len(name)))
	request = pad(s.order.AppendUint16(request, uint16(len(cookie))))
	request = pad(append(request, name...))
	return pad(append(request, cookie...))
}

// Refusal returns a server's answer that turns the request down. The reason may have at most 255 bytes.
func (s *Setup) Refusal(reason string) []byte {
	answer := append([]byte{0, byte(len(reason))}, s.start[2:]...)
	answer = s.order.AppendUint16(answer, uint16(padded(len(reason))/4))
	return pad(append(answer, reason...))
}

func padded(size int) int { return (size + 3) &^ 3 }

func pad(message []byte) []byte {
	return append(message, make([]byte, padded(len(message))-len(message))...)
}
