package tracker

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A node is lost when its session ends without the agent's notice. Only the leader that had that session can know, so it
// commits the fact at once. Any leader whose gossip has lost the node too may then fence it. fsm/fence.go has the rules.

const (
	// probeTime is how long a node that gossip finds dead has to answer on its session. A host without power closes no
	// connection, and gRPC's own pings would take twenty seconds to show that.
	probeTime = 2 * time.Second
	// The nodes of a rack are not found lost at the same moment. So a fence waits for leastSettling, and for up to
	// mostSettling while other nodes are on their way to being lost.
	leastSettling, mostSettling = time.Second, 5 * time.Second
	// contactSample is how many other nodes the leader asks for a sign of life before it fences one.
	contactSample = 16
	// maxDue bounds the nodes that one review tries to fence, since each try looks at every node. The latest losses go first.
	maxDue = 16
)

// fencing is what a Tracker knows of the nodes that it may have to fence. Tracker.mu guards it.
type fencing struct {
	broken  map[string]time.Duration // when a node's last session ended without notice, until it has another
	wanted  map[string]time.Duration // since when a node has been fit to fence
	left    map[string]bool          // the nodes whose last session ended with notice
	running map[string]bool
	results []fenceResult // waiting to be proposed
}

type fenceResult struct {
	program string
	*fsm.EndFence
}

// Leave notes that the agent ends its session on purpose, as it does to restart. It must come before Detach.
func (s *Session) Leave() { s.leaving.Store(true) }

// lost reports whether a node's session with this leader has ended without notice. The caller holds t.mu.
func (t *Tracker) lost(node string) bool {
	_, broken := t.fencing.broken[node]
	return broken
}

// gossipKnowsMost reports whether gossip finds most of the nodes alive that have a session. The caller holds t.mu.
func (t *Tracker) gossipKnowsMost() bool {
	alive := 0
	for name := range t.sessions {
		if t.FoundAlive(name) {
			alive++
		}
	}
	return 2*alive > len(t.sessions)
}

// askForSignOfLife asks the node, as a witness, about no node.
func (s *Session) askForSignOfLife() {
	s.stream.Offer(&peer.SessionResponse{WitnessQuery: new(peer.WitnessQuery)})
}

func (s *Session) heardSince(at time.Duration) bool { return time.Duration(s.heard.Load()) >= at }

// reachesOthers reports whether most of a sample of the nodes that have a session have spoken of late, and after a time. It asks
// them to speak again. To a leader that is cut off, the nodes do not fall silent together: gossip finds them dead one by one, and
// their sessions linger. The caller holds t.mu.
func (t *Tracker) reachesOthers(since time.Duration) bool {
	names := slices.Sorted(maps.Keys(t.sessions))
	asked, answered := min(len(names), contactSample), 0
	for i := range asked {
		s := t.sessions[names[i*len(names)/asked]]
		if s.heardSince(max(since, t.Now()-probeTime)) {
			answered++
		}
		s.askForSignOfLife()
	}
	return 2*answered > asked
}

// probe asks those nodes for a sign of life that have a session although gossip finds them dead, and ends the sessions that
// give none. It reports whether some node is lost to only one of the two, so far. The caller holds t.mu.
func (t *Tracker) probe(view *fsm.State) (undecided bool) {
	now := t.Now()
	for name := range view.OutOfService() {
		if since, broken := t.fencing.broken[name]; broken && !t.FoundDead(name) && now-since < mostSettling {
			undecided = true
		}
		s := t.sessions[name]
		switch {
		case s == nil || !s.admitted || !t.FoundDead(name):
		case s.heardSince(s.probed):
			s.probed, undecided = now, true
			s.askForSignOfLife()
		case now-s.probed < probeTime:
			undecided = true
		default:
			s.stream.End(errSilent)
			undecided = true
		}
	}
	return undecided
}

// fence commits the results of the fence program, and starts it for the nodes that are due.
func (t *Tracker) fence(ctx context.Context) error {
	if err := t.endFences(ctx); err != nil {
		return err
	}
	view, _ := t.Term.State()
	if view.Config().FenceProgram == "" {
		return nil
	}
	due := t.dueForFence(view)
	for _, node := range due[:min(len(due), maxDue)] {
		if err := t.beginFence(ctx, view, node); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracker) dueForFence(view *fsm.State) (due []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, settling := t.Now(), leastSettling
	if t.probe(view) {
		settling = mostSettling
	}
	wanted, latest := map[string]time.Duration{}, time.Duration(0)
	for name := range view.OutOfService() {
		if view.WantsFence(view.Node(name)) && !t.FoundAlive(name) && t.sessions[name] == nil && !t.fencing.left[name] && !t.fencing.running[name] {
			since, known := t.fencing.wanted[name]
			if !known {
				since = now
			}
			wanted[name], latest = since, max(latest, since)
		}
	}
	t.fencing.wanted = wanted
	if len(wanted) == 0 || !t.reachesOthers(latest) {
		return nil
	}
	if now < arrivalsDue(view) && 2*len(t.seen) < view.NodeCount() {
		return nil // A new leader still counts the nodes that it has not heard from as responding.
	}
	due = slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(name string) bool {
		// Gossip never finds a node dead that failed before it had joined, so such a one is given time to turn up.
		return now-wanted[name] < settling || !t.FoundDead(name) && (now-wanted[name] < mostSettling || !t.gossipKnowsMost())
	})
	slices.SortStableFunc(due, func(a, b string) int { return cmp.Compare(wanted[b], wanted[a]) })
	return due
}

func (t *Tracker) beginFence(ctx context.Context, view *fsm.State, node string) error {
	if view.FenceObstacle(view.Node(node)) != "" {
		return nil
	}
	program := view.Config().FenceProgram
	result, err := t.Term.Propose(ctx, &fsm.Command{
		Audit: fenceAct("BeginFence", program, node, ""), Op: &fsm.Command_BeginFence{BeginFence: &fsm.BeginFence{Node: node}},
	})
	if err != nil || result.Failure != nil {
		return err
	}
	t.Log.Warn("cutting the power of a lost node", "node", node, "program", program)
	t.mu.Lock()
	t.fencing.running[node] = true
	t.mu.Unlock()
	t.RunProgram(ProgramRun{Program: program, Nodes: node, Timeout: view.FenceTimeout(), Done: func(failure string) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.fencing.results = append(t.fencing.results, fenceResult{program, &fsm.EndFence{Node: node, Run: result.Id, Failure: failure}})
		t.Changed()
	}})
	return nil
}

func (t *Tracker) endFences(ctx context.Context) error {
	t.mu.Lock()
	results := t.fencing.results
	t.fencing.results = nil
	t.mu.Unlock()

	for _, result := range results {
		outcome := result.Failure
		if outcome == "" {
			outcome = "the node is off"
		}
		t.Log.Warn("the fence program has ended", "node", result.Node, "result", outcome)
		cmd := &fsm.Command{Audit: fenceAct("EndFence", result.program, result.Node, outcome), Op: &fsm.Command_EndFence{EndFence: result.EndFence}}
		if err := t.propose(ctx, cmd); err != nil {
			return err
		}
		t.mu.Lock()
		delete(t.fencing.running, result.Node)
		t.mu.Unlock()
	}
	return nil
}

// fenceAct returns the audit record of the start or the end of a run.
func fenceAct(call, program, node, result string) *rpc.Act {
	request, _ := json.Marshal(struct { //nolint:errchkjson // Strings always encode.
		Node    string `json:"node"`
		Program string `json:"program"`
		Result  string `json:"result,omitempty"`
	}{node, program, result})
	return &rpc.Act{Call: call, Request: string(request)}
}
