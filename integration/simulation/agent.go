package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/reconcile"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

var errDiskFull = errors.New("no space left on device")

// node is a compute node: what outlasts its agent.
type node struct {
	*host
	address   string
	hardware  *rpc.Hardware
	removed   bool     // it is off for good
	revoked   bool     // no controller takes its calls
	power     *process // dead while the node is off
	booted    time.Duration
	agent     *agent // nil while there is none
	binary    int
	announced bool // its agent has stopped, and a leader has heard of that

	spool     int
	witnesses *wire.Witnesses
	keepers   []*keeper // those that have a directory on the disk

	diskFull, brokenProlog int
}

// Uptime implements reconcile.Host. A host takes a while to boot.
func (n *node) Uptime() time.Duration { return time.Second + n.since(n.booted) }

func (n *node) spoolID() string { return fmt.Sprint(n.spool) }

func (n *node) boot() {
	if n.removed {
		return
	}
	n.power, n.booted = new(process), n.world.now
	n.startAgent()
}

func (n *node) cutPower() {
	n.power.dead = true
	if n.agent != nil {
		n.agent.dead, n.agent = true, nil
	}
	for _, k := range n.keepers {
		k.die()
	}
}

// agent is one run of a node's daemon, and the reconcile.Host of the product's decisions.
type agent struct {
	*node
	*process
	reconciler *reconcile.Node
	loop       *task
	links      map[string]*link // by keeper
	stream     *stream          // nil while there is none
	joined     bool             // the leader has spoken on it
	welcomed   bool             // and has let the node in
}

func (n *node) startAgent() {
	if n.agent != nil || n.power.dead {
		return
	}
	a := &agent{node: n, process: new(process), links: map[string]*link{}}
	var found []string
	for _, k := range n.keepers {
		found = append(found, k.id)
		a.follow(k)
	}
	n.announced = false
	n.agent, a.reconciler = a, reconcile.New(a, n.witnesses, found, silent)
	a.loop = n.world.spawn(a.process, func(self *task) {
		for {
			self.rest(a.actual(min(a.reconciler.Reconcile()-a.Uptime(), time.Second)))
		}
	})
}

func (a *agent) kill() {
	a.dead, a.agent = true, nil
	for _, k := range a.keepers {
		if l := a.links[k.id]; l != nil {
			l.toKeeper.send(func() { k.hungUp(l) })
		}
	}
	if s := a.stream; s != nil {
		s.up.send(func() { s.End(nil) })
	}
}

// leader returns the latest term that a controller within reach claims, or nil.
func (a *agent) leader() *term {
	for _, t := range slices.Backward(a.world.leaders()) {
		if a.talksWith(t.host) {
			return t
		}
	}
	return nil
}

func (a *agent) knowsLater(t *term) bool {
	if t == a.world.raft.latest {
		return false
	}
	latest := a.leader()
	return latest != nil && latest.number > t.number
}

func (a *agent) dial() {
	if a.stream != nil || a.revoked {
		return
	}
	w, t := a.world, a.leader()
	if t == nil {
		return
	}
	s := &stream{
		agent: a, term: t, heard: w.now, agentPatience: w.upTo(3 * w.lease), leaderPatience: w.upTo(3 * w.lease),
		up: &pipe{from: a.host, to: t.host, receiver: t.process}, down: &pipe{from: t.host, to: a.host, receiver: a.process},
	}
	hello := &peer.Hello{
		Hardware: a.hardware, Agent: new(rpc.AgentInfo), Program: release.Program(), BootId: fmt.Sprint(a.address, "/", a.booted), SpoolId: a.spoolID(),
		GossipAddress: a.address,
	}
	a.stream, w.streams = s, append(w.streams, s)
	s.up.send(func() { s.serve(hello) })
}

func (a *agent) hangUp(s *stream) {
	if a.stream == s {
		a.stream, a.joined, a.welcomed, s.down.closed = nil, false, false, true
		s.up.send(func() { s.End(nil) })
		a.reconciler.SessionEnded()
		a.loop.signal()
	}
}

func (a *agent) fromLeader(response *peer.SessionResponse) {
	a.world.trace("%s hears %v", a.name, response)
	a.joined, a.welcomed = true, a.welcomed || response.Welcome != nil
	a.reconciler.FromLeader(response)
	a.loop.signal()
}

// TellLeader implements reconcile.Host. Some reports come again much later, which must be harmless.
func (a *agent) TellLeader(request *peer.SessionRequest) {
	if !a.joined {
		return
	}
	w, s := a.world, a.stream
	s.up.send(func() { s.receive(request) })
	if len(request.Reports) > 0 && !w.healed && w.chance(0.1) {
		w.after(w.upTo(2*w.lease), a.process, func() { a.TellLeader(request) })
	}
}

// TellNode implements reconcile.Host.
func (a *agent) TellNode(witness peer.Witness, message *wire.WitnessMessage) {
	w := a.world
	to := w.node(witness.Name)
	if witness.Address != "" {
		to = w.machines[slices.IndexFunc(w.machines, func(n *node) bool { return n.address == witness.Address })]
	}
	w.datagram(a.host, to.host, func() {
		if other := to.agent; other != nil {
			other.do(func() { other.reconciler.FromNode(peer.Witness{Name: a.name, Address: a.address}, message) })
		}
	})
}

// CheckHealth implements reconcile.Host. The simulation's documents name no health check.
func (*agent) CheckHealth() { panic("there is no health check") }

// Address implements reconcile.Host.
func (*agent) Address(name string) string { return name }

// SaveWitnesses implements reconcile.Host.
func (a *agent) SaveWitnesses(witnesses *wire.Witnesses) error {
	if a.diskFull > 0 {
		return errDiskFull
	}
	a.witnesses = witnesses
	return nil
}

// Plan implements reconcile.Host.
func (*agent) Plan(_ *peer.AttemptId, launch *peer.Launch) *wire.Plan {
	return &wire.Plan{Launch: launch}
}

// link is the socket between one agent and one keeper.
type link struct {
	agent             *agent
	keeper            *keeper
	toKeeper, toAgent *pipe
}

// StartKeeper implements reconcile.Host.
func (a *agent) StartKeeper() (string, error) {
	if a.diskFull > 0 {
		return "", errDiskFull
	}
	k := a.newKeeper()
	a.follow(k)
	return k.id, nil
}

func (a *agent) follow(k *keeper) {
	l := &link{a, k, &pipe{from: a.host, to: a.host, receiver: k.process}, &pipe{from: a.host, to: a.host, receiver: a.process}}
	a.links[k.id] = l
	if k.dead {
		l.reportDeath()
	} else {
		l.toKeeper.send(func() { k.greet(l) })
	}
}

func (l *link) tell(update *wire.Update) {
	l.toAgent.send(func() {
		l.agent.reconciler.FromKeeper(l.keeper.id, update)
		l.agent.loop.signal()
	})
}

// reportDeath tells the agent of the keeper's death, and a little later of its journal.
func (l *link) reportDeath() {
	a, k := l.agent, l.keeper
	l.toAgent.send(func() {
		a.reconciler.KeeperDied(k.id)
		a.loop.signal()
		a.world.after(a.world.upTo(200*time.Millisecond), a.process, func() {
			a.reconciler.KeeperCleanedUp(k.id, k.journalRecords(), k.damage)
			a.loop.signal()
		})
	})
}

// Current implements reconcile.Host.
func (a *agent) Current(hello *wire.Hello) bool {
	return hello.Binary == fmt.Sprint(a.binary) && !hello.Retiring
}

// TellKeeper implements reconcile.Host.
func (a *agent) TellKeeper(id string, request *wire.Request) {
	if l := a.links[id]; l != nil {
		l.toKeeper.send(func() { l.keeper.answer(l, request) })
	}
}

// DiscardKeeper implements reconcile.Host.
func (a *agent) DiscardKeeper(id string) {
	a.keepers = slices.DeleteFunc(a.keepers, func(k *keeper) bool { return k.id == id })
	delete(a.links, id)
}
