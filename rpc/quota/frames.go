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
	frameData, frameHeaders, frameReset             = 0, 1, 3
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
	ends    endScanner
	counted int
}

func (c *countedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frames.scan(into[:n])
	if c.recount() > mostArriving {
		c.cutOff.Store(true)
		return 0, fmt.Errorf("%v has over %d MiB of partial messages", c.user, mostArriving>>20)
	}
	return n, err
}

// Write forgets the streams that the server ends. A client need not answer that, and just stops in the middle of its message.
func (c *countedConn) Write(output []byte) (int, error) {
	c.mu.Lock()
	c.ends.scan(output, c.frames.forget)
	c.recount()
	c.mu.Unlock()
	return c.Conn.Write(output)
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
	held    int                       // the sum of the partial messages' costs
	partial map[uint32]partialMessage // has an entry for each stream that neither side has ended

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

func (m partialMessage) cost() int {
	if m.arrived == 0 {
		return 0
	}
	return entryCost + m.arrived
}

func parseHeader(header []byte) (length int, kind, flags byte, stream uint32) {
	return int(binary.BigEndian.Uint32(header) >> 8), header[3], header[4], binary.BigEndian.Uint32(header[5:]) &^ (1 << 31)
}

func endsStream(kind, flags byte) bool {
	return kind == frameReset || (kind == frameData || kind == frameHeaders) && flags&flagEndStream != 0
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
			s.forget(s.stream)
		}
	}
}

func (s *frameScanner) beginFrame() {
	length, kind, flags, stream := parseHeader(s.header)
	s.stream, s.last, s.header = stream, endsStream(kind, flags), s.header[:0]
	if kind == frameData {
		s.data, s.padLength = length, flags&flagPadded != 0
	} else {
		s.skip = length
	}
	if _, open := s.partial[stream]; kind == frameHeaders && !open {
		s.partial[stream] = partialMessage{}
	}
}

func (s *frameScanner) scanData(data []byte) {
	message, open := s.partial[s.stream]
	if !open {
		return // gRPC drops it.
	}
	s.held -= message.cost()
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
	s.partial[s.stream] = message
	s.held += message.cost()
}

// forget drops a stream that has ended.
func (s *frameScanner) forget(stream uint32) {
	s.held -= s.partial[stream].cost()
	delete(s.partial, stream)
}

// endScanner follows what a server sends, only as far as to know which streams it ends.
type endScanner struct {
	header []byte // as much as has come
	skip   int
}

func (s *endScanner) scan(output []byte, ended func(stream uint32)) {
	for len(output) > 0 {
		skipped := min(len(output), s.skip)
		s.skip, output = s.skip-skipped, output[skipped:]
		n := min(len(output), frameHeaderSize-len(s.header))
		s.header, output = append(s.header, output[:n]...), output[n:]
		if len(s.header) == frameHeaderSize {
			length, kind, flags, stream := parseHeader(s.header)
			s.skip, s.header = length, s.header[:0]
			if endsStream(kind, flags) {
				ended(stream)
			}
		}
	}
}
