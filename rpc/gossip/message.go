package gossip

import (
	"bytes"
	"fmt"

	"github.com/hashicorp/memberlist"
)

// What is signed is four lines: this heading, the recipient's name, the sender's address and the
// payload. So a signature means nothing elsewhere, and a stranger to the sender can still answer.
const heading = "quorate gossip 1"

// Send signs a payload of a few hundred bytes and sends it to the named member in one datagram,
// whether or not gossip finds that member alive.
func (m *Member) Send(name string, payload []byte) error {
	address := m.Address(name)
	if address == "" {
		return fmt.Errorf("send to %s: its address is unknown", name)
	}
	envelope, err := m.options.Credentials.Sign(fmt.Appendf(nil, "%s\n%s\n%s\n%s", heading, name, m.address, payload))
	if err == nil {
		err = m.list.SendToAddress(memberlist.Address{Addr: address, Name: name}, envelope)
	}
	if err != nil {
		return fmt.Errorf("send to %s: %w", name, err)
	}
	return nil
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
	m.options.OnMessage(from, lines[3])
}
