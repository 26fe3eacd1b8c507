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

// Review keeps the record of which nodes respond, looks after their witnesses and their power, and gives up those whose
// leases have run out or whose power has been cut. It returns how soon it must run again. After an error the term must end.
func (t *Tracker) Review(ctx context.Context) (time.Duration, error) {
	if err := t.giveUpExpired(ctx); err != nil {
		return 0, err
	}
	if err := t.recordResponding(ctx); err != nil {
		return 0, err
	}
	if err := t.fence(ctx); err != nil {
		return 0, err
	}
	if err := t.savePower(ctx); err != nil {
		return 0, err
	}
	view, _ := t.Term.State()
	t.endWaits(view)
	t.suggestWitnesses(view)
	t.askWitnesses(view)
	return min(view.Config().NodeTimeout.AsDuration()/10, time.Second), nil
}

// arrivalsDue returns the time in a term by which every node should have connected.
func arrivalsDue(view *fsm.State) time.Duration {
	return peer.AnnounceTime(view.NodeCount()) + arrivalTime
}

func (t *Tracker) recordResponding(ctx context.Context) error {
	view, _ := t.Term.State()
	silent, lost, back := new(fsm.SetResponding), &fsm.SetResponding{Unannounced: true}, &fsm.SetResponding{Responding: true}
	due, fences := arrivalsDue(view), view.Config().FenceProgram != ""
	t.mu.Lock()
	for node := range view.Nodes() {
		switch is := t.responds(node, due); {
		case node.GivenUp != nil || node.Hello == nil:
		case fences && node.LostTime == 0 && !node.Sleeping() && t.lost(node.Name):
			lost.Nodes = append(lost.Nodes, node.Name)
		case is && !node.Responding:
			back.Nodes = append(back.Nodes, node.Name)
		case !is && node.Responding:
			silent.Nodes = append(silent.Nodes, node.Name)
		}
	}
	t.mu.Unlock()

	for _, change := range []*fsm.SetResponding{silent, lost, back} {
		if len(change.Nodes) == 0 {
			continue
		}
		slices.SortFunc(change.Nodes, hostlist.Compare)
		t.Log.Info("nodes changed", "nodes", hostlist.Compress(change.Nodes), "responding", change.Responding)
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
	case t.FoundDead(node.Name) && (s == nil || !s.admitted || now >= s.gossipDue):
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
