package muster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
)

// arrivalTime is how long nodes have to come to a new leader once it has told the last, before they show
// as not responding.
const arrivalTime = 3 * time.Second

// Review keeps the record of which nodes respond, looks after their witnesses, and gives up those whose
// leases have run out. It returns how soon it must run again. After an error the term must end.
func (r *Roll) Review(ctx context.Context) (time.Duration, error) {
	if err := r.giveUpCondemned(ctx); err != nil {
		return 0, err
	}
	if err := r.recordResponding(ctx); err != nil {
		return 0, err
	}
	view, _ := r.Term.State()
	r.endWaits(view)
	r.suggestWitnesses(view)
	r.askWitnesses(view)
	return min(view.Config().NodeTimeout.AsDuration()/10, time.Second), nil
}

func (r *Roll) recordResponding(ctx context.Context) error {
	view, _ := r.Term.State()
	changes, due := map[bool][]string{}, peer.TimeToTell(view.NodeCount())+arrivalTime
	r.mu.Lock()
	for node := range view.Nodes() {
		if is := r.responds(node, due); is != node.Responding && node.GivenUp == nil && node.Hello != nil {
			changes[is] = append(changes[is], node.Name)
		}
	}
	r.mu.Unlock()

	for _, responding := range []bool{false, true} {
		nodes := changes[responding]
		if len(nodes) == 0 {
			continue
		}
		slices.SortFunc(nodes, hostlist.Compare)
		r.Log.Info("nodes changed", "nodes", hostlist.Compress(nodes), "responding", responding)
		change := &fsm.SetResponding{Nodes: nodes, Responding: responding}
		if err := r.propose(ctx, &fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: change}}); err != nil {
			return err
		}
	}
	return nil
}

// responds reports whether new work would reach a node, which should have come by the time due. The caller holds r.mu.
func (r *Roll) responds(node *fsm.Node, due time.Duration) bool {
	now := r.Now()
	switch s := r.sessions[node.Name]; {
	case r.FoundDead(node.Name):
		return false
	case s != nil && s.admitted:
		return r.leases.Silence(node.Name, now) < time.Duration(node.Lease)
	default:
		return node.Responding && !r.seen[node.Name] && now < due
	}
}

func (r *Roll) session(node string) *Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sessions[node]
}

func (r *Roll) askWitnesses(view *fsm.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queries := r.leases.Inquire(view, r.Now())
	for _, witness := range slices.Sorted(maps.Keys(queries)) {
		if s := r.sessions[witness]; s != nil {
			s.line.Offer(&peer.SessionResponse{WitnessQuery: queries[witness]})
		}
	}
}

func (r *Roll) hear(witness peer.Witness, answer *peer.WitnessAnswer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if verdicts := r.leases.Hear(witness, answer, r.Now()); len(verdicts) > 0 {
		r.verdicts = append(r.verdicts, verdicts...)
		r.Changed()
	}
}

// giveUpCondemned commits the lease table's verdicts. If a commit fails, its outcome is unknown, so
// the node stays condemned for the rest of the term.
func (r *Roll) giveUpCondemned(ctx context.Context) error {
	r.mu.Lock()
	verdicts := r.verdicts
	r.verdicts = nil
	r.mu.Unlock()

	for _, verdict := range verdicts {
		result, err := r.Term.Propose(ctx, &fsm.Command{Op: &fsm.Command_GiveUpNode{GiveUpNode: verdict}})
		if err != nil {
			return err
		}
		if result.Failure == nil {
			r.Log.Warn("gave up a node whose lease ran out", "node", verdict.Node)
		}
		r.mu.Lock()
		r.leases.Settle(verdict.Node, r.Now())
		r.mu.Unlock()
	}
	return nil
}
