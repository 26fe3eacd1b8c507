package replica

import (
	"cmp"
	"net"
	"slices"
	"time"
)

const (
	// A write is made in pieces, each of which shows progress.
	writePiece = 64 << 10
	// longestPause is how long the receiver of a snapshot may take nothing in, as when it waits for its disk.
	longestPause = 30 * time.Second
)

// patientConn carries one of raft's calls at a time. Its timeouts bound the time without progress, so a
// call of any size passes a slow link, and one whose other end has gone fails soon.
type patientConn struct {
	net.Conn
	allowed   time.Duration // for the call that this end makes. Zero at the end that answers
	receiving bool          // something has been read since the last write
}

// SetDeadline is how raft begins a call.
func (c *patientConn) SetDeadline(deadline time.Time) error {
	c.allowed = time.Until(deadline)
	return nil
}

func (c *patientConn) Read(data []byte) (int, error) {
	var deadline time.Time // The next call may come at any time.
	switch {
	case c.allowed != 0:
		deadline = time.Now().Add(c.allowed)
	case c.receiving: // Raft does nothing else while it receives a snapshot, not even vote.
		deadline = time.Now().Add(ioTimeout)
	}
	if err := c.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	c.receiving = true
	return c.Conn.Read(data)
}

func (c *patientConn) Write(data []byte) (written int, err error) {
	c.receiving = false
	for piece := range slices.Chunk(data, writePiece) {
		if err := c.SetWriteDeadline(time.Now().Add(min(cmp.Or(c.allowed, ioTimeout), longestPause))); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
