package tracker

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

// suggestionInputs is all that a suggestion of witnesses depends on.
type suggestionInputs struct {
	chooser *lease.Chooser
	node    *fsm.Node
}

// suggestWitnesses tells each node that has a session which witnesses it should have.
func (t *Tracker) suggestWitnesses(view *fsm.State) {
	if candidates := t.listCandidates(view); t.chooser == nil || !slices.Equal(candidates, t.candidates) {
		t.candidates, t.chooser = candidates, lease.NewChooser(candidates)
	}
	first := t.nextSearch
	for i := range t.candidates {
		at := (first + i) % len(t.candidates)
		node := view.Node(t.candidates[at].Name)
		s := t.session(node.Name)
		if s == nil || s.reviewed == (suggestionInputs{t.chooser, node}) {
			continue
		}
		set := t.chooser.Keep(node.Name, node.Witnesses)
		if set == nil && t.searches.AllowN(time.Unix(0, int64(t.Now())), 1) {
			set, t.nextSearch = t.chooser.Choose(node.Name, node.Witnesses), at+1
		}
		if set != nil {
			s.reviewed = suggestionInputs{t.chooser, node}
			s.suggest(set)
		}
	}
}

func (t *Tracker) listCandidates(view *fsm.State) []lease.Candidate {
	candidates := make([]lease.Candidate, 0, view.NodeCount())
	t.mu.Lock()
	for node := range view.Nodes() {
		witness := peer.Witness{Name: node.Name, Address: node.Hello.GetGossipAddress()}
		candidates = append(candidates, lease.Candidate{Witness: witness, JoinTime: node.JoinTime, Health: t.health(node)})
	}
	t.mu.Unlock()
	for i, candidate := range candidates {
		if switches := sched.Switches(t.layoutWith(view, candidate.Name), candidate.Name); len(switches) > 0 {
			candidates[i].Rack = switches[len(switches)-1]
		}
	}
	return candidates
}

// health says how fit a node is to be a witness. The caller holds t.mu.
func (t *Tracker) health(node *fsm.Node) lease.Health {
	switch {
	case node.GivenUp != nil || node.Hello == nil || node.Sleeping():
		return lease.Gone
	case node.Responding && t.seen[node.Name]:
		return lease.Live
	case t.leases.Silence(node.Name, t.Now()) < time.Duration(node.Lease)/2:
		return lease.Away
	default:
		return lease.Gone
	}
}

// suggest sets the witnesses that the node should have.
func (s *Session) suggest(set *peer.WitnessSet) {
	if old := s.suggested.Swap(set); old == nil || !old.Equal(set) {
		s.stream.Wake()
	}
}

// changeWitnesses records the witnesses that the node asks for.
func (s *Session) changeWitnesses(ctx context.Context, request *peer.SessionRequest) error {
	set := request.Witnesses
	if set == nil {
		return nil
	}
	view, _ := s.tracker.Term.State()
	if view.AtVersion1() {
		set.Addresses = nil
	}
	if err := s.checkWitnesses(view, set); err != nil {
		return err
	}
	if node := view.Node(s.node); node == nil || set.Equal(node.WitnessSet()) {
		return nil
	}
	// The old witnesses may have vouched until now, and the new ones cannot know of that. So the node's clock restarts.
	if err := s.tracker.confirm(s.node); err != nil {
		return err
	}
	defer s.tracker.Changed()
	change := &fsm.SetWitnesses{Node: s.node, Witnesses: set.Names, Addresses: set.Addresses}
	return s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_SetWitnesses{SetWitnesses: change}})
}

func (s *Session) checkWitnesses(view *fsm.State, set *peer.WitnessSet) error {
	valid := len(set.Names) <= lease.MaxWitnesses && (len(set.Addresses) == 0 || len(set.Addresses) == len(set.Names))
	for i, witness := range set.Members() {
		inOrder := i == 0 || set.Names[i-1] < witness.Name
		// A node repeats its request until it is granted, so a witness that has been deleted meanwhile must pass.
		joined := view.Node(witness.Name).GetHello() != nil || view.WasDeleted(witness.Name)
		valid = valid && inOrder && witness.Name != s.node && joined && len(witness.Address) <= limits.Label
	}
	if !valid {
		return status.Errorf(codes.InvalidArgument, "witnesses are up to %d other nodes that have joined, in order of name", lease.MaxWitnesses)
	}
	return nil
}

// recordUnreached records which of its witnesses the node says that it cannot reach.
func (s *Session) recordUnreached(ctx context.Context, request *peer.SessionRequest) error {
	view, _ := s.tracker.Term.State()
	node := view.Node(s.node)
	if request.Renewal == nil || view.AtVersion1() || node == nil {
		return nil
	}
	unreached := slices.DeleteFunc(slices.Clone(node.Witnesses), func(name string) bool {
		return !slices.Contains(request.Renewal.UnreachedWitnesses, name)
	})
	if slices.Equal(unreached, node.UnreachedWitnesses) {
		return nil
	}
	change := &fsm.SetUnreachedWitnesses{Node: s.node, Witnesses: unreached}
	return s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_SetUnreachedWitnesses{SetUnreachedWitnesses: change}})
}
