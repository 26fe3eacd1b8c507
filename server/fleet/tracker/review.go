package tracker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
)

// arrivalTime is how long nodes have to connect to a new leader after it has announced itself to the last of them.
// A node that has not connected by then shows as not responding.
const arrivalTime = 3 * time.Second

// Review keeps the record of which nodes respond, looks after their witnesses, and gives up those whose
// leases have run out. It returns how soon it must run again. After an error the term must end.
func (t *Tracker) Review(ctx context.Context) (time.Duration, error) {
	if err := t.giveUpExpired(ctx); err != nil {
		return 0, err
	}
	if err := t.recordResponding(ctx); err != nil {
		return 0, err
	}
	view, _ := t.Term.State()
	t.endWaits(view)
	t.suggestWitnesses(view)
	t.askWitnesses(view)
	return min(view.Config().NodeTimeout.AsDuration()/10, time.Second), nil
}

func (t *Tracker) recordResponding(ctx context.Context) error {
	view, _ := t.Term.State()
	changes, due := map[bool][]string{}, peer.AnnounceTime(view.NodeCount())+arrivalTime
	t.mu.Lock()
	for node := range view.Nodes() {
		if is := t.responds(node, due); is != node.Responding && node.GivenUp == nil && node.Hello != nil {
			changes[is] = append(changes[is], node.Name)
		}
	}
	t.mu.Unlock()

	for _, responding := range []bool{false, true} {
		nodes := changes[responding]
		if len(nodes) == 0 {
			continue
		}
		slices.SortFunc(nodes, hostlist.Compare)
		t.Log.Info("nodes changed", "nodes", hostlist.Compress(nodes), "responding", responding)
		change := &fsm.SetResponding{Nodes: nodes, Responding: responding}
		if err := t.propose(ctx, &fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: change}}); err != nil {
			return err
		}
	}
	return nil
}

// responds reports whether new work would reach a node. One that has had no session in this term keeps the benefit
// of the doubt until the time due. The caller holds t.mu.
func (t *Tracker) responds(node *fsm.Node, due time.Duration) bool {
	now := t.Now()
	switch s := t.sessions[node.Name]; {
	case t.FoundDead(node.Name):
		return false
	case s != nil && s.admitted:
		return t.leases.Silence(node.Name, now) < time.Duration(node.Lease)
	default:
		return node.Responding && !t.seen[node.Name] && now < due
	}
}

func (t *Tracker) session(node string) *Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sessions[node]
}

func (t *Tracker) askWitnesses(view *fsm.State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	queries := t.leases.Query(view, t.Now())
	for _, witness := range slices.Sorted(maps.Keys(queries)) {
		if s := t.sessions[witness]; s != nil {
			s.stream.Offer(&peer.SessionResponse{WitnessQuery: queries[witness]})
		}
	}
}

func (t *Tracker) recordAnswer(witness peer.Witness, answer *peer.WitnessAnswer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if giveUps := t.leases.RecordAnswer(witness, answer, t.Now()); len(giveUps) > 0 {
		t.giveUps = append(t.giveUps, giveUps...)
		t.Changed()
	}
}

// giveUpExpired commits the give-ups that the lease table has decided on. If a commit fails, its outcome is unknown, so
// the node gets no lease for the rest of the term.
func (t *Tracker) giveUpExpired(ctx context.Context) error {
	t.mu.Lock()
	giveUps := t.giveUps
	t.giveUps = nil
	t.mu.Unlock()

	for _, giveUp := range giveUps {
		result, err := t.Term.Propose(ctx, &fsm.Command{Op: &fsm.Command_GiveUpNode{GiveUpNode: giveUp}})
		if err != nil {
			return err
		}
		if result.Failure == nil {
			t.Log.Warn("gave up a node whose lease ran out", "node", giveUp.Node)
		}
		t.mu.Lock()
		t.leases.ClearExpired(giveUp.Node, t.Now())
		t.mu.Unlock()
	}
	return nil
}
