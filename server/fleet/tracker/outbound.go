package tracker

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

// messageSize is the size past which assignments go into a further message.
const messageSize = 1 << 20

// sentState is what a node has been sent on one stream.
type sentState struct {
	toWait      bool
	settings    *peer.NodeSettings
	assignments map[uint64]sentAssignment // by job id
}

type sentAssignment struct {
	attempt   uint32
	epoch     uint64
	mayRun    bool
	timeLimit int64
	stop      *peer.Stop
	signals   int
	phase     peer.Phase
	firstGone bool
}

// Update sends the node the difference between what it has been sent and what is committed, if there is one.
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
			message.Welcome.Attempts = append(message.Welcome.Attempts, view.Job(assigned.JobId).AttemptID())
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

	size := proto.Size(message)
	for _, assigned := range view.Assignments(s.node) {
		assignment := sent.change(view, node, assigned)
		if assignment == nil {
			continue
		}
		for _, allocation := range assignment.Launch.GetAllocations() {
			assignment.Launch.Hardware = append(assignment.Launch.Hardware, s.tracker.offered(view, allocation.Node))
		}
		message.Assignments = append(message.Assignments, assignment)
		size += proto.Size(assignment)
		if size > messageSize {
			if err := send(message); err != nil {
				return err
			}
			message, size = new(peer.SessionResponse), 0
		}
	}
	if size == 0 {
		return nil
	}
	return send(message)
}

// change returns an assignment as the node should hear it, if the node has not been sent it, and notes that it has.
func (s *sentState) change(view *fsm.State, node *fsm.Node, assigned *fsm.Assignment) *peer.Assignment {
	job := view.Job(assigned.JobId)
	attempt, run := job.LastAttempt(), job.Run
	current := sentAssignment{
		attempt: attempt.Number, epoch: run.Epoch, mayRun: assigned.First && run.Unready == 0, timeLimit: fsm.Span(attempt.TimeLimit),
		stop: run.Stop, signals: len(run.Signals), phase: assigned.Phase,
		firstGone: view.Assignment(attempt.Allocations[0].Node, job.Id) == nil,
	}
	old, known := s.assignments[job.Id]
	if old == current {
		return nil
	}
	s.assignments[job.Id] = current
	assignment := &peer.Assignment{
		Id: job.AttemptID(), MayRun: current.mayRun, TimeLimit: attempt.TimeLimit,
		Stop: run.Stop, Signals: run.Signals, Phase: assigned.Phase, FirstEnded: current.firstGone,
	}
	if !known {
		assignment.Launch = launch(view, node, job, assigned)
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
		t.nodeConfig.Nodes, t.nodeConfig.Partitions, t.nodeConfig.Topology = nil, nil, nil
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
