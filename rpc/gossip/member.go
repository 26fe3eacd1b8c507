package gossip

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/quorate/quorate/rpc/auth"
)

// Options say how a daemon takes part.
type Options struct {
	// Credentials give the member its name and keys.
	Credentials *auth.Credentials
	// Listen is the gossip address to bind, for both TCP and UDP.
	Listen string
	// Seeds are gossip addresses that are joined at the start, and again whenever one is missing.
	Seeds []string
	// Known holds members' addresses from an earlier run, by name, for when no seed answers.
	Known map[string]string
	// OnHealth is told when another member appears, restarts or dies. It must not block.
	OnHealth func(name string, alive bool)
	// OnMessage is given each direct message whose signature holds, with the gossip address that its
	// sender signed. It must not block.
	OnMessage func(from auth.Host, address string, payload []byte)
	// Log gets memberlist's own messages, at debug level.
	Log *slog.Logger
}

// Member is one daemon's place in the gossip.
type Member struct {
	options  Options
	instance string // random for each run, so that others notice even a quick restart
	address  string
	list     *memberlist.Memberlist
	stop     context.CancelFunc

	mu        sync.Mutex
	addresses map[string]string      // by name; the dead are kept
	alive     map[string]bool        // by address
	streams   map[netip.AddrPort]int // direct messages that are being sent over TCP
}

// Start binds the address and joins the others in the background, so no seed need be up.
func Start(o Options) (*Member, error) {
	m := &Member{options: o, instance: rand.Text(), addresses: map[string]string{}, alive: map[string]bool{}, streams: map[netip.AddrPort]int{}}
	maps.Copy(m.addresses, o.Known)
	settings, err := m.settings()
	if err == nil {
		err = listen(settings)
	}
	if err == nil {
		m.list, err = memberlist.Create(settings)
	}
	if err != nil {
		return nil, fmt.Errorf("gossip on %s: %w", o.Listen, err)
	}
	m.address = m.list.LocalNode().Address()
	o.Credentials.OnTrustBundle(func(bundle *auth.TrustBundle) {
		if err := useKeys(settings.Keyring, bundle.GossipKeys); err != nil {
			o.Log.Error("cannot change the gossip keys", "error", err)
		}
	})
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	go m.rejoin(ctx)
	return m, nil
}

// Close stops gossiping. It announces no departure, since a daemon that stops is usually about to return.
func (m *Member) Close() error {
	m.stop()
	return m.list.Shutdown()
}

// OwnAddress returns the IP address and port at which the others reach this member.
func (m *Member) OwnAddress() string { return m.address }

// Address returns the last known gossip address of the named member, or "".
func (m *Member) Address(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.addresses[name]
}

func (m *Member) settings() (*memberlist.Config, error) {
	bind, err := net.ResolveUDPAddr("udp", m.options.Listen)
	if err != nil {
		return nil, err
	}
	if bind.IP == nil {
		bind.IP = net.IPv4zero
	}
	advertise := bind.IP
	if advertise.IsUnspecified() {
		advertise, err = routeTo(m.options.Seeds)
		if err != nil {
			return nil, err
		}
	}
	c := memberlist.DefaultLANConfig()
	c.Name = memberName(m.options.Credentials.Host)
	c.Label = m.options.Credentials.ClusterID
	keys := m.options.Credentials.TrustBundle().GossipKeys
	c.Keyring, err = memberlist.NewKeyring(keys, keys[0])
	if err != nil {
		return nil, err
	}
	c.BindAddr, c.BindPort = bind.IP.String(), bind.Port
	c.AdvertiseAddr, c.AdvertisePort = advertise.String(), bind.Port
	// A small cluster finds a death in about three seconds, and 10,000 members in about ten.
	c.ProbeInterval = 500 * time.Millisecond
	c.ProbeTimeout = 250 * time.Millisecond
	c.SuspicionMaxTimeoutMult = 3
	c.PushPullInterval = 10 * time.Second
	c.TCPTimeout = 3 * time.Second
	c.DeadNodeReclaimTime = time.Millisecond
	c.EnableCompression = false
	c.Delegate, c.Events, c.Conflict = delegate{m}, delegate{m}, delegate{m}
	c.Logger = slog.NewLogLogger(m.options.Log.Handler(), slog.LevelDebug)
	return c, nil
}

// memberName keeps apart a controller and a node on one host.
func memberName(host auth.Host) string {
	if host.Role == auth.RoleNode {
		return host.Name
	}
	return string(host.Role) + ":" + host.Name
}

// useKeys makes a ring hold just these keys, and send with the first.
func useKeys(ring *memberlist.Keyring, keys [][]byte) (err error) {
	for _, key := range keys {
		err = errors.Join(err, ring.AddKey(key))
	}
	err = errors.Join(err, ring.UseKey(keys[0]))
	for _, old := range slices.Clone(ring.GetKeys()) {
		if !slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, old) }) {
			err = errors.Join(err, ring.RemoveKey(old))
		}
	}
	return err
}

// routeTo returns the local address from which a seed would be reached. It sends nothing.
func routeTo(seeds []string) (net.IP, error) {
	for _, seed := range seeds {
		remote, err := net.ResolveUDPAddr("udp", seed)
		if err != nil {
			continue
		}
		conn, err := net.DialUDP("udp", nil, remote)
		if err != nil {
			continue
		}
		if local, ok := conn.LocalAddr().(*net.UDPAddr); ok {
			return local.IP, conn.Close()
		}
	}
	return nil, errors.New("no route to any controller; listen on a particular address")
}

// delegate takes memberlist's calls, most of which come with its lock held.
type delegate struct{ m *Member }

func (d delegate) NotifyJoin(n *memberlist.Node)   { d.health(n, true) }
func (d delegate) NotifyUpdate(n *memberlist.Node) { d.health(n, true) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.health(n, false) }
func (d delegate) NodeMeta(int) []byte             { return []byte(d.m.instance) }
func (d delegate) NotifyMsg(envelope []byte)       { d.m.receive(envelope) }
func (delegate) GetBroadcasts(int, int) [][]byte   { return nil }
func (delegate) LocalState(bool) []byte            { return nil }
func (delegate) MergeRemoteState([]byte, bool)     {}

func (d delegate) NotifyConflict(existing, other *memberlist.Node) {
	d.m.options.Log.Warn("two hosts gossip under one name",
		"name", existing.Name, "first", existing.Address(), "second", other.Address())
}

func (d delegate) health(n *memberlist.Node, alive bool) {
	m := d.m
	m.mu.Lock()
	m.addresses[n.Name] = n.Address()
	m.alive[n.Address()] = alive
	m.mu.Unlock()
	if m.options.OnHealth != nil && n.Name != memberName(m.options.Credentials.Host) {
		m.options.OnHealth(n.Name, alive)
	}
}
