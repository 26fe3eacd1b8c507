package lease

import (
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
)

// Table is what one leader knows of leases. It starts afresh with each term. Its times are durations
// since it was made, by a monotonic clock. It is not safe for concurrent use.
type Table struct {
	confirmed map[string]time.Duration // a node that is missing counts from zero
	expired   map[string]bool          // nodes whose GiveUpNode has no outcome yet
	rounds    map[uint64]*queryRound
	nonce     uint64
}

// queryRound is one round of questions, all asked at the same time.
type queryRound struct {
	asked     time.Duration
	questions map[string][]*suspect // by witness, until it answers
}

// suspect is a silent node within one round, and how many of its witnesses have answered that they did not vouch.
type suspect struct {
	node   *fsm.Node
	agreed int
}

// roundLife is how long answers are waited for. A late one is safe, but of little use.
const roundLife = 30 * time.Second

// NewTable returns a table in which every node was last heard from just now.
func NewTable() *Table {
	return &Table{confirmed: map[string]time.Duration{}, expired: map[string]bool{}, rounds: map[uint64]*queryRound{}}
}

// window is how long a node must have gone without any renewal: its lease, and a margin for clocks
// that run at different rates and for the kill to take effect.
func window(node *fsm.Node) time.Duration {
	lease := time.Duration(node.Lease)
	return lease + max(lease/10, time.Second)
}

// Confirm restarts a node's clock. It reports false while the node is being given up, and then nothing may
// be granted to it.
func (t *Table) Confirm(node string, now time.Duration) bool {
	if t.expired[node] {
		return false
	}
	t.confirmed[node] = now
	return true
}

// Silence returns how long ago the node's clock was restarted.
func (t *Table) Silence(node string, now time.Duration) time.Duration { return now - t.confirmed[node] }

// Query returns the questions to send now, by witness, about nodes that have been silent for long
// enough. A node without witnesses is never asked about, and so never given up.
func (t *Table) Query(view *fsm.State, now time.Duration) map[string]*peer.WitnessQuery {
	for nonce, old := range t.rounds {
		if now-old.asked > roundLife {
			delete(t.rounds, nonce)
		}
	}
	t.nonce++
	round := &queryRound{asked: now, questions: map[string][]*suspect{}}
	queries := map[string]*peer.WitnessQuery{}
	for node := range view.Nodes() {
		if node.GivenUp != nil || node.Sleeping() || t.Silence(node.Name, now) < window(node) {
			continue
		}
		s := &suspect{node: node}
		for _, witness := range node.Witnesses {
			if queries[witness] == nil {
				queries[witness] = &peer.WitnessQuery{Nonce: t.nonce}
			}
			queries[witness].Nodes = append(queries[witness].Nodes, node.Name)
			round.questions[witness] = append(round.questions[witness], s)
		}
	}
	if len(queries) > 0 {
		t.rounds[t.nonce] = round
	}
	return queries
}

// RecordAnswer takes in a witness's answer, and returns a GiveUpNode for each node whose lease it proves to have
// run out. Confirm refuses such a node until ClearExpired is called.
func (t *Table) RecordAnswer(witness peer.Witness, answer *peer.WitnessAnswer, now time.Duration) []*fsm.GiveUpNode {
	round := t.rounds[answer.Nonce]
	if round == nil || len(round.questions[witness.Name]) != len(answer.Quiet) {
		return nil
	}
	suspects := round.questions[witness.Name]
	delete(round.questions, witness.Name)

	var giveUps []*fsm.GiveUpNode
	for i, s := range suspects {
		if !s.node.WitnessSet().Has(witness) {
			continue // another host has taken the witness's name, and the real witness may still be vouching
		}
		// The witness may have answered as late as now, and its quiet time must reach back over the window
		// that ends when it was asked.
		name, needed := s.node.Name, window(s.node)
		if answer.Quiet[i].AsDuration() < needed+now-round.asked {
			continue
		}
		s.agreed++
		if s.agreed > len(s.node.Witnesses)/2 && t.Silence(name, round.asked) >= needed && !t.expired[name] {
			t.expired[name] = true
			giveUps = append(giveUps, &fsm.GiveUpNode{
				Node: name, Epoch: s.node.Epoch, Witnesses: s.node.Witnesses, WitnessAddresses: s.node.WitnessAddresses,
			})
		}
	}
	return giveUps
}

// ClearExpired lets a node be confirmed again, once its GiveUpNode is known to have been applied or refused.
func (t *Table) ClearExpired(node string, now time.Duration) {
	delete(t.expired, node)
	t.confirmed[node] = now
}
