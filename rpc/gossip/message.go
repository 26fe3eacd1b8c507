package gossip

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"

	"github.com/hashicorp/memberlist"
)

// What is signed is four lines: this heading, the recipient's name, the sender's address and the
// payload. So the signature is valid for no other purpose or recipient, and a recipient that does not know the sender
// learns where to answer.
const heading = "quorate gossip 1"

// maxStreams bounds the connections that are being made to one address, which may drop every packet.
const maxStreams = 8

// Send signs a payload of a few hundred bytes and sends it to the named member, whether or not gossip finds
// that member alive. An empty address stands for the last that gossip knew. The message goes both as a datagram
// and over TCP, since gossip itself works wherever either does. Send waits for neither.
func (m *Member) Send(name, address string, payload []byte) error {
	to, err := netip.ParseAddrPort(cmp.Or(address, m.Address(name)))
	if err != nil {
		return fmt.Errorf("send to %s: its address is unknown", name)
	}
	envelope, err := m.options.Credentials.Sign(fmt.Appendf(nil, "%s\n%s\n%s\n%s", heading, name, m.address, payload))
	if err != nil {
		return fmt.Errorf("send to %s: %w", name, err)
	}
	recipient := &memberlist.Node{Name: name, Addr: to.Addr().AsSlice(), Port: to.Port()}
	if m.countStream(to, 1) {
		go func() {
			defer m.countStream(to, -1)
			if err := m.list.SendReliable(recipient, envelope); err != nil {
				m.options.Log.Debug("cannot reach a member over TCP", "name", name, "error", err)
			}
		}()
	}
	if err := m.list.SendBestEffort(recipient, envelope); err != nil {
		return fmt.Errorf("send to %s: %w", name, err)
	}
	return nil
}

// countStream counts a connection that begins or ends, and reports false if there would be too many.
func (m *Member) countStream(to netip.AddrPort, change int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.streams[to]+change > maxStreams {
		return false
	}
	m.streams[to] += change
	if m.streams[to] == 0 {
		delete(m.streams, to)
	}
	return true
}

func (m *Member) receive(envelope []byte) {
	if m.options.OnMessage == nil {
		return
	}
	from, message, err := m.options.Credentials.Verify(bytes.Clone(envelope))
	if err != nil {
		m.options.Log.Warn("dropped a gossip message", "error", err)
		return
	}
	lines := bytes.SplitN(message, []byte("\n"), 4)
	if len(lines) < 4 || string(lines[0]) != heading || string(lines[1]) != m.options.Credentials.Host.Name {
		return
	}
	m.mu.Lock()
	if !m.alive[m.addresses[from.Name]] {
		m.addresses[from.Name] = string(lines[2])
	}
	m.mu.Unlock()
	m.options.OnMessage(from, string(lines[2]), lines[3])
}
