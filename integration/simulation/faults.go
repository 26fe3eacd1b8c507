package simulation

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// fault breaks something, and returns how to mend it. It returns nil if it found nothing to break.
type fault struct {
	name    string
	inflict func(*world) (mend func())
}

// No running job may notice these.
var controllerFaults = []fault{
	{"controller crash", func(w *world) func() { return w.crash(w.someController()) }},
	{"crash of all controllers", func(w *world) func() { return w.crash(w.controllers...) }},
	{"controller frozen", func(w *world) func() { return freeze(w.someController().process) }},
	{"controller cut off", func(w *world) func() { return w.cut([]*host{w.someController().host}, w.hosts, true) }},
	{"controller cut from its peers", func(w *world) func() {
		return w.cut([]*host{w.someController().host}, w.hosts[:len(w.controllers)], true)
	}},
	{"controllers cut from the nodes", func(w *world) func() {
		return w.cut(w.hosts[:len(w.controllers)], w.hosts[len(w.controllers):], true)
	}},
	{"clock jump", func(w *world) func() {
		h, jump := pick(w, w.someController().host, pick(w, w.hosts...)), time.Duration(pick(w, -1, 1))*w.upTo(pick(w, w.lease, 5*time.Minute))
		h.skew, w.clocksJumped = h.skew+jump, true
		return func() { h.skew -= jump }
	}},
}

var nodeFaults = []fault{
	{"node cut off", func(w *world) func() { return w.cut([]*host{w.someNode().host}, w.hosts, w.chance(0.7)) }},
	{"node cut from the controllers", func(w *world) func() { return w.cut([]*host{w.someNode().host}, w.hosts[:len(w.controllers)], true) }},
	{"partition", func(w *world) func() {
		var sides [2][]*host
		for _, h := range w.hosts {
			side := w.random.IntN(2)
			sides[side] = append(sides[side], h)
		}
		return w.cut(sides[0], sides[1], w.chance(0.7))
	}},
	{"congestion", func(w *world) func() { return raise(&w.congested) }},
	{"node_timeout in flux", func(w *world) func() {
		for range 6 {
			w.after(w.upTo(w.lease), nil, w.reconfigure)
		}
		return raise(&w.congested)
	}},
	{"agent crash", func(w *world) func() {
		n := w.someNode()
		if n.agent == nil {
			return nil
		}
		n.agent.kill()
		if w.chance(0.3) {
			n.binary++
		}
		return n.startAgent
	}},
	{"all agents restart", (*world).restartAgents},
	{"sick node", (*world).fallSick},
	{"agent frozen", func(w *world) func() {
		if a := w.someNode().agent; a != nil {
			return freeze(a.process)
		}
		return nil
	}},
	{"keeper crash", func(w *world) func() {
		if k := w.someKeeper(); k != nil {
			k.die()
			return func() {}
		}
		return nil
	}},
	{"keeper frozen", func(w *world) func() {
		if k := w.someKeeper(); k != nil {
			return freeze(k.process)
		}
		return nil
	}},
	{"power cut", func(w *world) func() { return w.cutPower(func(*node) {}) }},
	{"damaged journal", func(w *world) func() { return w.cutPower(w.damageJournals) }},
	{"disk replaced", func(w *world) func() { return w.cutPower((*node).wipe) }},
	{"all disks wiped", func(w *world) func() {
		nodes := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.power.dead })
		for _, n := range nodes {
			n.cutPower()
			n.wipe()
		}
		return func() {
			for _, n := range nodes {
				n.boot()
			}
		}
	}},
	{"host replaced", (*world).replaceHost},
	{"cluster shrinks", (*world).shrink},
	{"node declared off", (*world).declareOff},
	{"node set down or drained", func(w *world) func() {
		n := w.someNode()
		w.command(update(n, pick(w, rpc.NodeAction_NODE_ACTION_DOWN, rpc.NodeAction_NODE_ACTION_DRAIN)))
		return func() { w.command(update(n, rpc.NodeAction_NODE_ACTION_RESUME)) }
	}},
	{"full disk", func(w *world) func() { return raise(&w.someNode().diskFull) }},
	{"broken prolog", func(w *world) func() { return raise(&w.someNode().brokenProlog) }},
}

// planFaults picks some kinds of fault and uses only those, since a few that keep meeting find more than
// all at once. A quarter of the runs spare the nodes.
func (w *world) planFaults() {
	kinds := slices.Concat(controllerFaults, nodeFaults)
	if w.chance(0.25) {
		kinds = kinds[:len(controllerFaults)]
	}
	var chosen []int
	for range pick(w, 2, 4, 8) {
		chosen = append(chosen, w.random.IntN(len(kinds)))
	}
	for range pick(w, 3, 8, 20) {
		kind, start := pick(w, chosen...), w.upTo(w.faultPeriod())
		length := min(w.upTo(pick(w, w.lease/4, 3*w.lease/2, 4*w.lease)), w.faultPeriod()-start)
		w.after(start, nil, func() {
			mend := kinds[kind].inflict(w)
			if mend == nil {
				return
			}
			w.note(kinds[kind].name, length.String())
			if kind >= len(controllerFaults) {
				w.troubled = max(w.troubled, w.now+length)
			}
			w.after(length, nil, func() {
				w.trace("mended: %s", kinds[kind].name)
				mend()
			})
		})
	}
	for range 3 {
		w.after(w.upTo(w.faultPeriod()), nil, func() {
			if c := pick(w, w.controllers...); c.process.runs() {
				c.takeSnapshot()
			}
		})
	}
}

// nodesTroubled reports whether a node or its network has failed since the cluster was last in order.
func (w *world) nodesTroubled() bool { return w.troubled != 0 }

// noteRecovery ends the trouble once every node has been back for a while, under a leader that has settled
// what came of it.
func (w *world) noteRecovery() {
	orderly := w.now > w.troubled && w.calling == 0 && w.raft.latest != nil && w.raft.latest.quorate()
	for _, n := range w.present() {
		orderly = orderly && n.agent != nil && n.agent.welcomed && n.agent.stream.term == w.raft.latest && n.talksWith(w.raft.latest.host)
	}
	if !orderly {
		w.disorder = w.now
	} else if w.now-w.disorder > 3*w.lease {
		w.troubled = 0
	}
}

func (w *world) someController() *controller {
	if t := w.raft.latest; t != nil && w.chance(0.7) {
		return t.controller
	}
	return pick(w, w.controllers...)
}

// someNode often returns the same one, so that faults meet.
func (w *world) someNode() *node { return pick(w, w.nodes[0], pick(w, w.nodes...)) }

func (w *world) someKeeper() *keeper {
	if n := w.someNode(); len(n.keepers) > 0 {
		if k := pick(w, n.keepers...); !k.dead {
			return k
		}
	}
	return nil
}

func raise(count *int) func() {
	*count++
	return func() { *count-- }
}

func freeze(p *process) func() {
	p.frozen++
	return p.thaw
}

func (w *world) crash(controllers ...*controller) func() {
	controllers = slices.DeleteFunc(slices.Clone(controllers), func(c *controller) bool { return c.process.dead })
	for _, c := range controllers {
		c.crash()
	}
	return func() {
		for _, c := range controllers {
			c.start()
		}
	}
}

// cut drops what some hosts send to others, or what those send back, or both.
func (w *world) cut(some, others []*host, both bool) func() {
	if w.chance(0.5) {
		some, others = others, some
	}
	change := func(by int) {
		for _, from := range some {
			for _, to := range others {
				if from != to {
					from.cut[to] += by
					if both {
						to.cut[from] += by
					}
				}
			}
		}
	}
	change(1)
	return func() { change(-1) }
}

func (w *world) cutPower(harm func(*node)) func() {
	n := w.someNode()
	if n.power.dead {
		return nil
	}
	n.cutPower()
	harm(n)
	return n.boot
}

func (n *node) wipe() { n.spool, n.witnesses, n.keepers = n.world.newSpool(), nil, nil }

func (w *world) damageJournals(n *node) {
	for _, k := range n.keepers {
		k.damage = errors.New("a record is damaged")
		for _, key := range slices.SortedFunc(maps.Keys(k.journal), wire.Key.Compare) {
			if w.chance(0.5) {
				delete(k.journal, key)
			}
		}
	}
}

// declareOff is an operator who tells the truth: the node stays off until the cluster has taken their word.
func (w *world) declareOff() func() {
	n, waits := w.someNode(), 2
	if n.power.dead || n.shared() || w.audit.state.Node(n.name) == nil {
		return nil
	}
	n.cutPower()
	revive := func() {
		waits--
		if waits == 0 {
			n.boot()
			w.command(update(n, rpc.NodeAction_NODE_ACTION_RESUME))
		}
	}
	w.call(root, func(*term) *fsm.Command { return update(n, rpc.NodeAction_NODE_ACTION_OFF) }, func(result *fsm.Result) bool {
		if result.Failure == nil {
			revive()
		}
		return result.Failure == nil
	})
	return revive
}
