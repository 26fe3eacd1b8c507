package simulation

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
)

// raft is what Raft guarantees, without its messages: one log, which only the latest leader can add to,
// and only while it talks with a majority. An earlier leader may take a while to find out.
type raft struct {
	world     *world
	committed []*entry
	latest    *term
	pending   []*entry // what the latest leader has appended and not committed
	sending   bool
}

// entry is a command, or with no data, a barrier.
type entry struct {
	data    []byte
	term    uint64
	outcome *fsm.Result // on the auditor's replica

	proposer *term
	waiter   *task
	answered bool
	result   *fsm.Result // on the proposer's
}

// controller is one replica.
type controller struct {
	*host
	process  *process
	state    *fsm.State
	applied  int
	snapshot snapshot
	term     *term // set while it believes that it leads
}

type snapshot struct {
	data    []byte
	applied int
}

func (c *controller) quorate() bool {
	peers := 0
	for _, other := range c.world.controllers {
		if other.process.runs() && c.talksWith(other.host) {
			peers++
		}
	}
	return c.process.runs() && 2*peers > len(c.world.controllers)
}

func (r *raft) append(e *entry) {
	if e.proposer == r.latest {
		e.term, r.pending = r.latest.number, append(r.pending, e)
		r.replicate()
	}
}

func (r *raft) replicate() {
	if r.sending || len(r.pending) == 0 {
		return
	}
	w, leader, count := r.world, r.latest, len(r.pending)
	r.sending = true
	w.after(w.latency()+w.upTo(w.diskTime), nil, func() {
		r.sending = false
		if leader != r.latest || leader.over || !leader.quorate() {
			return
		}
		if !w.healed && r.pending[0].data != nil && w.chance(w.fumbles) {
			w.note("leadership lost in a commit", leader.name)
			leader.end()
			return
		}
		r.commit(count)
		w.after(w.instant(), leader.process, leader.catchUp)
		r.replicate()
	})
}

func (r *raft) commit(count int) {
	for _, e := range r.pending[:count] {
		r.committed = append(r.committed, e)
		if e.data != nil {
			e.outcome = r.world.audit.apply(uint64(len(r.committed)), e.term, r.world.decode(e))
		}
	}
	r.pending = r.pending[count:]
}

func (w *world) decode(e *entry) *fsm.Command {
	cmd, err := fsm.Decode(e.data)
	must(err)
	return cmd
}

// heartbeat has leaders find out that they are none, followers catch up, and a majority elect.
func (r *raft) heartbeat() {
	w := r.world
	for _, c := range w.controllers {
		if !c.process.runs() {
			continue
		}
		if t := c.term; t != nil && (t != r.latest || !c.quorate()) && w.chance(0.3) {
			t.end()
		}
		if t := r.latest; t != nil && t.process.runs() && c.talksWith(t.host) && w.chance(0.2) {
			c.follow(t.controller)
		}
	}
	if t := r.latest; t != nil && !t.over && !t.process.dead && t.quorate() {
		r.replicate()
	} else if c := pick(w, w.controllers...); c.quorate() {
		r.elect(c)
	}
}

// elect settles what the last leader left: some of it commits, though its callers were told otherwise.
func (r *raft) elect(c *controller) {
	w, number := r.world, uint64(1)
	if r.latest != nil {
		number = r.latest.number + 1
	}
	if c.term != nil {
		c.term.end()
	}
	kept := w.random.IntN(len(r.pending) + 1)
	for i, e := range r.pending {
		if e.data != nil && i < kept {
			w.note("commit reported as failed", "")
		} else if e.data != nil {
			w.note("commit dropped", "")
		}
	}
	r.commit(kept)
	// A proposal of a controller's last term may reach Raft only in its next.
	late := slices.DeleteFunc(r.pending, func(e *entry) bool { return e.proposer.process != c.process || w.chance(0.5) })
	c.catchUp()
	w.note("election", c.name)
	r.latest, r.pending = c.lead(number), nil
	for _, e := range late {
		r.pending = append(r.pending, &entry{data: e.data, term: number, proposer: e.proposer})
	}
}

// follow catches up with the leader, from its snapshot if that is ahead.
func (c *controller) follow(leader *controller) {
	if c.term == nil && leader.snapshot.applied > c.applied {
		c.snapshot = leader.snapshot
		c.restore()
	}
	c.catchUp()
}

// catchUp applies what is committed, as one batch.
func (c *controller) catchUp() {
	w, state := c.world, c.state
	var all fsm.Effects
	for ; c.applied < len(w.raft.committed); c.applied++ {
		e := w.raft.committed[c.applied]
		var result *fsm.Result
		if e.data != nil {
			if state == c.state {
				state = state.Fork()
			}
			var effects fsm.Effects
			result, effects = state.Apply(uint64(c.applied+1), e.term, w.decode(e))
			all.Nodes, all.AllNodes = append(all.Nodes, effects.Nodes...), all.AllNodes || effects.AllNodes
			if !proto.Equal(result, e.outcome) {
				w.fail(equalReplicas, "entry %d yields %v on %s and %v elsewhere", c.applied+1, result, c.name, e.outcome)
			}
		}
		if e.proposer == c.term && c.term == w.raft.latest {
			e.answered, e.result = true, result
			e.waiter.wake()
		}
	}
	if state != c.state {
		c.state = state
		if c.term != nil {
			c.term.notify(all)
		}
	}
}

func encode(state *fsm.State) []byte {
	var data bytes.Buffer
	must(state.Snapshot(&data))
	return data.Bytes()
}

func (c *controller) takeSnapshot() {
	c.catchUp()
	c.snapshot = snapshot{encode(c.state), c.applied}
	c.world.checkVersion(c.snapshot.data, c.state.ClusterVersion())
	c.world.audit.compare(c, c.snapshot.data)
}

func (c *controller) restore() {
	c.state, c.applied = fsm.New(), c.snapshot.applied
	if c.snapshot.data != nil {
		c.world.note("snapshot restored", c.name)
		var err error
		c.state, err = fsm.Restore(bytes.NewReader(c.snapshot.data))
		must(err)
	}
}

func (c *controller) start() {
	c.process = new(process)
	c.restore()
}

func (c *controller) crash() { c.process.dead, c.term = true, nil }

// heartbeatInterval is how often the models of Raft, gossip and TCP look around.
const heartbeatInterval = 200 * time.Millisecond
