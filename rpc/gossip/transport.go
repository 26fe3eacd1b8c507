package gossip

import (
	"net"

	"github.com/hashicorp/memberlist"

	"github.com/quorate/quorate/rpc/quota"
)

// transport is memberlist's own, with a bound on the TCP connections that it holds. They are all short, and anybody can make them.
type transport struct {
	*memberlist.NetTransport
	streams chan net.Conn
	stopped chan struct{}
}

// listen gives the settings a transport on their address, and the port that it got.
func listen(settings *memberlist.Config) error {
	network, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{settings.BindAddr}, BindPort: settings.BindPort, Logger: settings.Logger,
	})
	if err != nil {
		return err
	}
	t := &transport{NetTransport: network, streams: make(chan net.Conn), stopped: make(chan struct{})}
	go t.accept()
	settings.Transport, settings.BindPort, settings.AdvertisePort = t, network.GetAutoBindPort(), network.GetAutoBindPort()
	return nil
}

func (t *transport) accept() {
	var open quota.Unidentified
	for {
		select {
		case <-t.stopped:
			return
		case accepted := <-t.NetTransport.StreamCh():
			if conn, err := open.Add(accepted); err == nil {
				t.offer(conn)
			}
		}
	}
}

func (t *transport) offer(conn net.Conn) {
	select {
	case t.streams <- conn:
	case <-t.stopped:
		_ = conn.Close() // Nothing was written to it.
	}
}

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	defer close(t.stopped)
	return t.NetTransport.Shutdown()
}
