package muster

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/lease"
	"github.com/quorate/quorate/server/sched"
)

// searchesPerSecond bounds how many nodes have new witnesses sought for them. Each costs a search and a
// commit, and while thousands of nodes boot, most sets would change again and again.
const searchesPerSecond = 500

// basis is all that a suggestion of witnesses depends on.
type basis struct {
	chooser *lease.Chooser
	node    *fsm.Node
}

// suggestWitnesses tells each node that has a session which witnesses it should have.
func (r *Roll) suggestWitnesses(view *fsm.State) {
	if candidates := r.listCandidates(view); r.chooser == nil || !slices.Equal(candidates, r.candidates) {
		r.candidates, r.chooser = candidates, lease.NewChooser(candidates)
	}
	first := r.nextSearch
	for i := range r.candidates {
		at := (first + i) % len(r.candidates)
		node := view.Node(r.candidates[at].Name)
		s := r.session(node.Name)
		if s == nil || s.reviewed == (basis{r.chooser, node}) {
			continue
		}
		set := r.chooser.Keep(node.Name, node.Witnesses)
		if set == nil && r.searches.AllowN(time.Unix(0, int64(r.Now())), 1) {
			set, r.nextSearch = r.chooser.Choose(node.Name, node.Witnesses), at+1
		}
		if set != nil {
			s.reviewed = basis{r.chooser, node}
			s.suggest(set)
		}
	}
}

func (r *Roll) listCandidates(view *fsm.State) []lease.Candidate {
	candidates := make([]lease.Candidate, 0, view.NodeCount())
	r.mu.Lock()
	for node := range view.Nodes() {
		witness := peer.Witness{Name: node.Name, Address: node.Hello.GetGossipAddress()}
		candidates = append(candidates, lease.Candidate{Witness: witness, JoinTime: node.JoinTime, Health: r.health(node)})
	}
	r.mu.Unlock()
	for i, candidate := range candidates {
		if switches := sched.Switches(r.layoutWith(view, candidate.Name), candidate.Name); len(switches) > 0 {
			candidates[i].Rack = switches[len(switches)-1]
		}
	}
	return candidates
}

// health says how fit a node is to be a witness. The caller holds r.mu.
func (r *Roll) health(node *fsm.Node) lease.Health {
	switch {
	case node.GivenUp != nil || node.Hello == nil:
		return lease.Gone
	case node.Responding && r.seen[node.Name]:
		return lease.Live
	case r.leases.Silence(node.Name, r.Now()) < time.Duration(node.Lease)/2:
		return lease.Away
	default:
		return lease.Gone
	}
}

// suggest sets the witnesses that the node should have.
func (s *Session) suggest(set *peer.WitnessSet) {
	if old := s.suggested.Swap(set); old == nil || !old.Equal(set) {
		s.line.Wake()
	}
}

// changeWitnesses records the witnesses that the node asks for.
func (s *Session) changeWitnesses(ctx context.Context, request *peer.SessionRequest) error {
	set := request.Witnesses
	if set == nil {
		return nil
	}
	view, _ := s.roll.Term.State()
	if view.AtVersion1() {
		set.Addresses = nil
	}
	if err := s.checkWitnesses(view, set); err != nil {
		return err
	}
	if set.Equal(view.Node(s.node).WitnessSet()) {
		return nil
	}
	// What the new witnesses say of the time before the change proves nothing, so the clock restarts.
	if err := s.roll.confirm(s.node); err != nil {
		return err
	}
	defer s.roll.Changed()
	change := &fsm.SetWitnesses{Node: s.node, Witnesses: set.Names, Addresses: set.Addresses}
	return s.roll.propose(ctx, &fsm.Command{Op: &fsm.Command_SetWitnesses{SetWitnesses: change}})
}

func (s *Session) checkWitnesses(view *fsm.State, set *peer.WitnessSet) error {
	valid := len(set.Names) <= lease.MaxWitnesses && (len(set.Addresses) == 0 || len(set.Addresses) == len(set.Names))
	for i, witness := range set.Members() {
		inOrder := i == 0 || set.Names[i-1] < witness.Name
		valid = valid && inOrder && witness.Name != s.node && view.Node(witness.Name).GetHello() != nil && len(witness.Address) <= limits.Label
	}
	if !valid {
		return status.Errorf(codes.InvalidArgument, "witnesses are up to %d other nodes that have joined, in order of name", lease.MaxWitnesses)
	}
	return nil
}

// recordUnreached records which of its witnesses the node says that it cannot reach.
func (s *Session) recordUnreached(ctx context.Context, request *peer.SessionRequest) error {
	view, _ := s.roll.Term.State()
	if request.Renewal == nil || view.AtVersion1() {
		return nil
	}
	node := view.Node(s.node)
	unreached := slices.DeleteFunc(slices.Clone(node.Witnesses), func(name string) bool {
		return !slices.Contains(request.Renewal.UnreachedWitnesses, name)
	})
	if slices.Equal(unreached, node.UnreachedWitnesses) {
		return nil
	}
	change := &fsm.SetUnreachedWitnesses{Node: s.node, Witnesses: unreached}
	return s.roll.propose(ctx, &fsm.Command{Op: &fsm.Command_SetUnreachedWitnesses{SetUnreachedWitnesses: change}})
}
