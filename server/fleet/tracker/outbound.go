package tracker

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

// messageSize bounds a message to a node. An assignment that is larger goes alone.
const messageSize = 1 << 20

// sentState is what a node has been sent on one stream.
type sentState struct {
	toWait      bool
	settings    *peer.NodeSettings
	assignments map[uint64]sentAssignment // by job id
	turn        uint64                    // the number of assignments that have been sent
	lastTurns   map[uint32]uint64         // by uid, while more is to be sent than a message holds
}

type sentAssignment struct {
	orders
	turn uint64 // at which it was last sent, or 0 if only the Welcome has named it
}

// orders is what can change in an assignment.
type orders struct {
	attempt   uint32
	epoch     uint64
	mayRun    bool
	timeLimit int64
	stop      *peer.Stop
	signals   int
	phase     peer.Phase
	firstGone bool
	lostNodes int
	resizes   int
	resumes   bool
}

// These are for a node that its attempt goes on without.
var (
	stopOfLostNode    = &peer.Stop{Outcome: rpc.JobState_JOB_STATE_NODE_FAIL}
	stopOfDroppedNode = &peer.Stop{Outcome: rpc.JobState_JOB_STATE_CANCELLED}
)

// Update sends the node the difference between what it has been sent and what is committed, if there is one. It sends
// one message, and wakes the stream again if more is left, so that a lease or another user's job can come between.
func (s *Session) Update(send func(*peer.SessionResponse) error) error {
	if s.waitReason != "" {
		return s.tellToWait(send)
	}
	view, _ := s.tracker.Term.State()
	sent := &s.sent
	node, err := s.record(view)
	if err != nil {
		return err
	}
	message := new(peer.SessionResponse)
	if sent.settings == nil {
		message.Welcome = new(peer.Welcome)
		for _, assigned := range view.Assignments(s.node) {
			if view.Job(assigned.JobId).AwaitsProlog() {
				continue
			}
			id := view.Job(assigned.JobId).AttemptID()
			message.Welcome.Attempts = append(message.Welcome.Attempts, id)
			// It may end before its assignment is sent, and the node must hear of that.
			sent.assignments[id.JobId] = sentAssignment{orders: orders{attempt: id.Attempt, epoch: id.ClusterEpoch}}
		}
	}
	if settings := s.settings(view, node); !proto.Equal(settings, sent.settings) {
		message.Settings, sent.settings = settings, settings
	}
	for id, old := range sent.assignments {
		if view.Assignment(s.node, id) == nil || view.Job(id).LastAttempt().Number != old.attempt {
			message.Released = append(message.Released, &peer.AttemptId{JobId: id, Attempt: old.attempt, ClusterEpoch: old.epoch})
			delete(sent.assignments, id)
		}
	}
	slices.SortFunc(message.Released, func(a, b *peer.AttemptId) int { return cmp.Compare(a.JobId, b.JobId) })

	if left := s.addAssignments(message, view, node); left {
		s.stream.Wake()
	} else {
		sent.lastTurns = nil
	}
	if proto.Size(message) == 0 {
		return nil
	}
	return send(message)
}

// addAssignments fills a message with changed assignments, and reports whether any are left.
func (s *Session) addAssignments(message *peer.SessionResponse, view *fsm.State, node *fsm.Node) (left bool) {
	size := proto.Size(message)
	for _, change := range s.sent.changes(view, s.node) {
		assignment := s.assignment(view, node, change)
		added := proto.Size(assignment)
		if size > 0 && size+added > messageSize {
			return true
		}
		message.Assignments, size = append(message.Assignments, assignment), size+added
		s.sent.note(change)
	}
	return false
}

// change is an assignment that the node has not been sent as it is now.
type change struct {
	job      *fsm.Job
	assigned *fsm.Assignment
	orders   orders
	sent     sentAssignment
}

// changes returns a node's changed assignments in the order in which they are sent. The user who has waited longest comes
// first. Of one user's, an order to stop comes first, since another's job may wait for that, and then the one that has waited longest.
func (s *sentState) changes(view *fsm.State, node string) (changes []change) {
	for _, assigned := range view.Assignments(node) {
		job := view.Job(assigned.JobId)
		if job.AwaitsProlog() {
			continue
		}
		attempt, run := job.LastAttempt(), job.Run
		current := orders{
			attempt: attempt.Number, epoch: run.Epoch, mayRun: assigned.First && run.Unready == 0, timeLimit: fsm.Span(attempt.TimeLimit),
			stop: run.Stop, signals: len(run.Signals), phase: assigned.Phase,
			firstGone: view.Assignment(attempt.Allocations[0].Node, job.Id) == nil, lostNodes: len(lostNodes(view, job)), resumes: job.Shape.AutoResume,
		}
		switch {
		case assigned.First:
			current.resizes = len(attempt.Resizes)
		case slices.Contains(attempt.LostNodes, node):
			current.stop, current.firstGone = stopOfLostNode, true
		case attempt.HasDropped(node):
			current.stop, current.firstGone = stopOfDroppedNode, true
		}
		if sent := s.assignments[job.Id]; sent.turn == 0 || sent.orders != current {
			changes = append(changes, change{job, assigned, current, sent})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int {
		return cmp.Or(cmp.Compare(s.lastTurns[a.job.Owner.Uid], s.lastTurns[b.job.Owner.Uid]), cmp.Compare(a.rank(), b.rank()))
	})
	return changes
}

// lostNodes returns the nodes that an attempt goes on without, and the one for which it ends, once nothing is left there.
func lostNodes(view *fsm.State, job *fsm.Job) []string {
	attempt := job.LastAttempt()
	if failed := attempt.FailedNode; failed != "" && view.Assignment(failed, job.Id) == nil {
		return append(slices.Clip(attempt.LostNodes), failed)
	}
	return attempt.LostNodes
}

// rank orders one user's changes.
func (c change) rank() uint64 {
	if c.orders.stop != c.sent.stop {
		return 0
	}
	return 1 + c.sent.turn
}

func (s *sentState) note(sent change) {
	if s.lastTurns == nil {
		s.lastTurns = map[uint32]uint64{}
	}
	s.turn++
	s.assignments[sent.job.Id], s.lastTurns[sent.job.Owner.Uid] = sentAssignment{sent.orders, s.turn}, s.turn
}

// assignment returns a change as the node should hear it.
func (s *Session) assignment(view *fsm.State, node *fsm.Node, c change) *peer.Assignment {
	assignment := &peer.Assignment{
		Id: c.job.AttemptID(), MayRun: c.orders.mayRun, TimeLimit: c.job.LastAttempt().TimeLimit,
		Stop: c.orders.stop, Signals: c.job.Run.Signals, Phase: c.orders.phase, FirstEnded: c.orders.firstGone,
		LostNodes: lostNodes(view, c.job), AutoResume: c.orders.resumes,
	}
	if c.assigned.First {
		assignment.DroppedNodes = c.job.LastAttempt().DroppedNodes()
	}
	if c.sent.turn == 0 {
		assignment.Launch = launch(view, node, c.job, c.assigned)
		for _, allocation := range assignment.Launch.Allocations {
			assignment.Launch.Hardware = append(assignment.Launch.Hardware, s.tracker.offered(view, allocation.Node))
			features := s.tracker.layoutWith(view, allocation.Node).Machine(allocation.Node).Features
			assignment.Launch.Features = append(assignment.Launch.Features, &peer.NodeFeatures{Names: features})
		}
	}
	return assignment
}

func launch(view *fsm.State, node *fsm.Node, job *fsm.Job, assigned *fsm.Assignment) *peer.Launch {
	attempt := job.LastAttempt()
	l := &peer.Launch{
		Epoch: node.Epoch, Spec: job.Spec(), Owner: job.Owner, Array: view.Array(job.ArrayId).Info(job), Partition: attempt.Partition,
		Nodes: fsm.NodeList(attempt.Allocations), Allocation: assigned.Allocation, First: assigned.First,
	}
	if assigned.First {
		l.Allocations, l.RanBefore = attempt.Allocations, job.Retry.GetRan()
		l.StartTime = attempt.StartTime
		if limit := attempt.TimeLimit; limit != nil {
			l.EndTime = timestamppb.New(attempt.StartTime.AsTime().Add(limit.AsDuration()))
		}
		for _, allocation := range attempt.Allocations {
			l.Addresses = append(l.Addresses, view.Node(allocation.Node).Hello.Agent.GetAddress())
		}
		l.Script = job.Script()
		l.Environment = job.Environment()
	}
	return l
}

func (s *Session) settings(view *fsm.State, node *fsm.Node) *peer.NodeSettings {
	layout := s.tracker.layoutWith(view, node.Name)
	settings := &peer.NodeSettings{
		Config:    s.tracker.configForNodes(view.Config()),
		Epoch:     node.Epoch,
		Witnesses: node.WitnessSet(),
		GpuFiles:  layout.Machine(node.Name).GPUFiles,
		Declared:  layout.Machine(node.Name).Declared,
		Offered:   s.tracker.offered(view, node.Name),
		Switches:  sched.Switches(layout, node.Name),
		Block:     sched.Block(layout, node.Name),
	}
	settings.ClusterVersion = view.ClusterVersion()
	settings.RebootTime = node.Reboot.GetIssueTime()
	if better := s.suggested.Load(); better != nil && !better.Equal(settings.Witnesses) {
		settings.SuggestedWitnesses = better
	}
	return settings
}

func (t *Tracker) configForNodes(config *rpc.Config) *rpc.Config {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fullConfig != config {
		t.fullConfig, t.nodeConfig = config, proto.CloneOf(config)
		t.nodeConfig.Nodes, t.nodeConfig.Partitions, t.nodeConfig.Topology, t.nodeConfig.Power = nil, nil, nil, nil
	}
	return t.nodeConfig
}

// offered returns what a node that has joined offers in a view, without waiting for that view's layout.
func (t *Tracker) offered(view *fsm.State, node string) *rpc.Hardware {
	return t.layoutWith(view, node).Machine(node).Offer(view.Node(node).GetHello().GetHardware())
}

// layoutWith returns a layout of the view's configuration that has the node. Its hardware may be out of date:
// each node that joins changes the layout, and thousands that join together must not each wait for a new layout.
func (t *Tracker) layoutWith(view *fsm.State, node string) *layout.Layout {
	layout := t.layout.Load()
	if layout == nil || layout.Config != view.Config() || layout.Machine(node) == nil {
		layout = view.Layout()
		t.layout.Store(layout)
	}
	return layout
}
