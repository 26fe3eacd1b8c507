package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/lease"
	"github.com/quorate/quorate/server/sched"
)

// arrivalTime is how long nodes have to find a new leader before they show as not responding.
const arrivalTime = 3 * time.Second

// Run keeps the record of which nodes respond, looks after their witnesses, and gives up those whose
// leases have run out. It returns when ctx ends or a commit fails.
func (f *Fleet) Run(ctx context.Context) error {
	defer f.service.current.CompareAndSwap(f, nil)
	for {
		if err := f.giveUpCondemned(ctx); err != nil {
			return err
		}
		if err := f.recordResponding(ctx); err != nil {
			return err
		}
		view, _ := f.term.State()
		f.suggestWitnesses(view)
		f.askWitnesses(view)

		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
		case <-time.After(min(view.Config().NodeTimeout.AsDuration()/10, time.Second)):
		}
	}
}

func (f *Fleet) recordResponding(ctx context.Context) error {
	view, _ := f.term.State()
	changes := map[bool][]string{}
	f.mu.Lock()
	for node := range view.Nodes() {
		if is := f.responds(node); is != node.Responding && node.GivenUp == nil && node.Hello != nil {
			changes[is] = append(changes[is], node.Name)
		}
	}
	f.mu.Unlock()

	for responding, nodes := range changes {
		slices.SortFunc(nodes, hostlist.Compare)
		f.log.Info("nodes changed", "nodes", hostlist.Compress(nodes), "responding", responding)
		change := &fsm.SetResponding{Nodes: nodes, Responding: responding}
		if err := f.propose(ctx, &fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: change}}); err != nil {
			return err
		}
	}
	return nil
}

// responds reports whether new work would reach a node. The caller holds f.mu.
func (f *Fleet) responds(node *fsm.Node) bool {
	now := f.now()
	switch s := f.sessions[node.Name]; {
	case f.service.foundDead(node.Name):
		return false
	case s != nil && s.admitted:
		return f.leases.Silence(node.Name, now) < time.Duration(node.Lease)
	default:
		return node.Responding && !f.seen[node.Name] && now < arrivalTime
	}
}

func (f *Fleet) suggestWitnesses(view *fsm.State) {
	layout := view.Layout()
	var candidates []lease.Candidate
	f.mu.Lock()
	for node := range view.Nodes() {
		candidates = append(candidates, lease.Candidate{Name: node.Name, Health: f.health(node)})
	}
	f.mu.Unlock()
	for i, candidate := range candidates {
		if switches := sched.Switches(layout, candidate.Name); len(switches) > 0 {
			candidates[i].Leaf = switches[len(switches)-1]
		}
	}

	ring := lease.NewRing(candidates)
	for node := range view.Nodes() {
		if s := f.session(node.Name); s != nil {
			s.suggest(ring.Witnesses(node.Name, node.Witnesses))
		}
	}
}

// health says how fit a node is to be a witness. The caller holds f.mu.
func (f *Fleet) health(node *fsm.Node) lease.Health {
	switch {
	case node.GivenUp != nil || node.Hello == nil:
		return lease.Gone
	case node.Responding && f.seen[node.Name]:
		return lease.Live
	case f.leases.Silence(node.Name, f.now()) < time.Duration(node.Lease)/2:
		return lease.Away
	default:
		return lease.Missing
	}
}

func (f *Fleet) session(node string) *session {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sessions[node]
}

func (f *Fleet) askWitnesses(view *fsm.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for witness, query := range f.leases.Inquire(view, f.now()) {
		if s := f.sessions[witness]; s != nil {
			s.offer(&peer.SessionResponse{WitnessQuery: query})
		}
	}
}

func (f *Fleet) hear(witness string, answer *peer.WitnessAnswer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if verdicts := f.leases.Hear(witness, answer, f.now()); len(verdicts) > 0 {
		f.verdicts = append(f.verdicts, verdicts...)
		f.changed.ring()
	}
}

// giveUpCondemned commits the lease table's verdicts. If a commit fails, its outcome is unknown, so
// the node stays condemned for the rest of the term.
func (f *Fleet) giveUpCondemned(ctx context.Context) error {
	f.mu.Lock()
	verdicts := f.verdicts
	f.verdicts = nil
	f.mu.Unlock()

	for _, verdict := range verdicts {
		result, err := f.term.Propose(ctx, &fsm.Command{Op: &fsm.Command_GiveUpNode{GiveUpNode: verdict}})
		if err != nil {
			return err
		}
		if result.Failure == nil {
			f.log.Warn("gave up a node whose lease ran out", "node", verdict.Node)
		}
		f.mu.Lock()
		f.leases.Settle(verdict.Node, f.now())
		f.mu.Unlock()
	}
	return nil
}
