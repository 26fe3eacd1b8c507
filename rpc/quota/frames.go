package quota

import (
	"encoding/binary"
	"fmt"
	"net"
	"sync"

	"github.com/quorate/quorate/rpc/limits"
)

// mostArriving is how many bytes of a user's messages may have arrived only in part. It is well above what waits in Receive.
const mostArriving = 3 * limits.UserBytes

// From RFC 9113, and gRPC's protocol over it.
const (
	prefaceSize, frameHeaderSize, messagePrefixSize = 24, 9, 5
	frameData, frameReset                           = 0, 3
	flagEndStream, flagPadded                       = 1, 8
)

// entryCost is what a partial message counts as, besides its bytes.
const entryCost = 256

// CountPartial returns a connection of plain gRPC that fails once its user has sent too many bytes of messages that are not yet
// whole. gRPC collects those out of a handler's sight, up to limits.Message on every stream that is being read.
func (us *Users) CountPartial(conn *Conn, user User) net.Conn {
	return &countedConn{Conn: conn, users: us, user: user, frames: frameScanner{skip: prefaceSize, partial: map[uint32]partialMessage{}}}
}

type countedConn struct {
	*Conn
	users *Users
	user  User

	mu      sync.Mutex
	frames  frameScanner
	counted int
}

func (c *countedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frames.scan(into[:n])
	if c.recount() > mostArriving {
		return 0, fmt.Errorf("%v has over %d MiB of partial messages", c.user, mostArriving>>20)
	}
	return n, err
}

func (c *countedConn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recount()
	return err
}

// recount returns the user's total if this connection's part of it has grown.
func (c *countedConn) recount() (total int) {
	change := c.frames.held - c.counted
	if c.open.Err() != nil {
		change = -c.counted
	}
	if change != 0 {
		c.counted += change
		c.users.update(c.user, func(u *usage) {
			u.arriving += change
			if change > 0 {
				total = u.arriving
			}
		})
	}
	return total
}

// frameScanner follows what a client sends, only as far as to know which messages have yet to end. What is malformed is for
// gRPC to refuse.
type frameScanner struct {
	held    int // the sum of the partial messages' costs
	partial map[uint32]partialMessage

	// These are the parts of the current frame that have yet to come, in their order.
	header    []byte // as much as has come
	padLength bool
	data      int
	skip      int
	stream    uint32
	last      bool // it ends its stream
}

type partialMessage struct {
	arrived int // with its prefix
	prefix  [messagePrefixSize]byte
}

func (s *frameScanner) scan(input []byte) {
	for len(input) > 0 {
		var n int
		switch {
		case s.padLength && s.data > 0:
			n, s.padLength = 1, false
			s.skip = min(int(input[0]), s.data-1)
			s.data -= 1 + s.skip
		case s.data > 0:
			n = min(len(input), s.data)
			s.data -= n
			s.scanData(input[:n])
		case s.skip > 0:
			n = min(len(input), s.skip)
			s.skip -= n
		default:
			n = min(len(input), frameHeaderSize-len(s.header))
			s.header = append(s.header, input[:n]...)
			if len(s.header) == frameHeaderSize {
				s.beginFrame()
			}
		}
		input = input[n:]
		if s.last && s.data == 0 {
			s.last = false
			s.forget()
		}
	}
}

func (s *frameScanner) beginFrame() {
	length, kind, flags := int(binary.BigEndian.Uint32(s.header)>>8), s.header[3], s.header[4]
	s.stream, s.header = binary.BigEndian.Uint32(s.header[5:])&^(1<<31), s.header[:0]
	if kind == frameData {
		s.data, s.padLength, s.last = length, flags&flagPadded != 0, flags&flagEndStream != 0
	} else {
		s.skip, s.last = length, kind == frameReset
	}
}

func (s *frameScanner) scanData(data []byte) {
	message := s.partial[s.stream]
	s.forget()
	for len(data) > 0 {
		if message.arrived < messagePrefixSize {
			n := copy(message.prefix[message.arrived:], data)
			message.arrived, data = message.arrived+n, data[n:]
		}
		size := messagePrefixSize + int(binary.BigEndian.Uint32(message.prefix[1:]))
		n := min(len(data), size-message.arrived)
		message.arrived, data = message.arrived+n, data[n:]
		if message.arrived == size {
			message = partialMessage{}
		}
	}
	if message.arrived > 0 {
		s.partial[s.stream] = message
		s.held += entryCost + message.arrived
	}
}

// forget drops the partial message of the current stream.
func (s *frameScanner) forget() {
	if message, found := s.partial[s.stream]; found {
		s.held -= entryCost + message.arrived
		delete(s.partial, s.stream)
	}
}
