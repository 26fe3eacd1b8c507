package fsm

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/quorate/quorate/rpc"
)

// State is the replicated state. One goroutine may Apply to it, or any number may read and Fork it.
// Callers must not change the records that it returns.
type State struct {
	header *Header

	// The records.
	jobs         btree.Map[uint64, *Job]
	arrays       btree.Map[uint64, *Array]
	nodes        btree.Map[string, *Node]
	assignments  btree.Map[string, nodeAssignments]
	blobs        btree.Map[string, countedBlob]
	reservations btree.Map[string, *rpc.Reservation]
	answers      btree.Map[string, keptAnswer]
	userOutcomes btree.Map[uint32, *UserOutcomes]
	charges      btree.Map[string, *Charge]
	steps        index[*rpc.Step]
	catalog      *Catalog
	events       btree.Map[uint64, []byte]
	revocations  btree.Map[uint32, *Revocation]
	auditRecords btree.Map[uint64, *rpc.Act]
	staged       btree.Map[int, *Piece]

	// The indexes.
	lastJobs     btree.Map[uint32, *Job] // by owner, as it was when new
	groups       btree.Map[string, countedGroup]
	queue        index[queueEntry]
	running      index[*Running]
	claims       index[uint64]
	members      index[member]
	waiters      index[waiter]
	byName       index[nameEntry]
	timers       index[timer]
	finished     index[timer]
	answerAges   index[timer]
	unavailable  index[string]
	suspects     index[string]
	licenses     btree.Map[string, uint32]
	inUse        btree.Map[Scope, Use]
	outbox       index[timer]
	chargeAges   index[timer]
	standings    *Sample
	layout       *lazyLayout
	groupsMade   uint64
	pendingTasks uint64
}

// New returns the state of a cluster that has applied nothing.
func New() *State {
	return &State{
		header:      &Header{NextJobId: 1},
		queue:       newIndex(queueEntry.compare),
		running:     newIndex((*Running).compare),
		claims:      newOrderedIndex[uint64](),
		members:     newIndex(member.compare),
		waiters:     newIndex(waiter.compare),
		byName:      newIndex(nameEntry.compare),
		timers:      newIndex(timer.compare),
		finished:    newIndex(timer.compare),
		answerAges:  newIndex(timer.compare),
		unavailable: newOrderedIndex[string](),
		suspects:    newOrderedIndex[string](),
		layout:      new(lazyLayout),
		steps:       newIndex(compareSteps),
		outbox:      newIndex(timer.compare),
		chargeAges:  newIndex(timer.compare),
		catalog:     newCatalog(firstAccounts),
		standings:   new(Sample),
	}
}

// Fork returns a copy to Apply to, in constant time. Nothing may be applied to s afterwards.
func (s *State) Fork() *State {
	f := *s
	f.header = edit(s.header)
	isolate(&f.jobs)
	isolate(&f.arrays)
	isolate(&f.nodes)
	isolate(&f.assignments)
	isolate(&f.blobs)
	isolate(&f.reservations)
	isolate(&f.answers)
	isolate(&f.userOutcomes)
	isolate(&f.groups)
	isolate(&f.lastJobs)
	isolate(&f.licenses)
	isolate(&f.charges)
	isolate(&f.events)
	isolate(&f.revocations)
	isolate(&f.auditRecords)
	isolate(&f.staged)
	isolate(&f.inUse)
	f.steps.isolate()
	f.outbox.isolate()
	f.chargeAges.isolate()
	f.queue.isolate()
	f.running.isolate()
	f.claims.isolate()
	f.members.isolate()
	f.waiters.isolate()
	f.byName.isolate()
	f.timers.isolate()
	f.finished.isolate()
	f.answerAges.isolate()
	f.unavailable.isolate()
	f.suspects.isolate()
	return &f
}

// Index returns the index of the last command applied.
func (s *State) Index() uint64 { return s.header.Index }

// Epoch returns the cluster's epoch, which changes whenever the state may have gone back in time.
func (s *State) Epoch() uint64 { return s.header.Epoch }

// Config returns the meaning of the cluster document.
func (s *State) Config() *rpc.Config { return s.header.Config }

// Document returns the text of the cluster document and its revision.
func (s *State) Document() (text string, revision uint64) {
	return s.header.Document, s.header.ConfigRevision
}

// NextJobID returns the id that the next job gets.
func (s *State) NextJobID() uint64 { return s.header.NextJobId }

// Job returns the record with this id, or nil.
func (s *State) Job(id uint64) *Job { return lookup(&s.jobs, id) }

// Array returns the array with this id, or nil.
func (s *State) Array(id uint64) *Array { return lookup(&s.arrays, id) }

// Node returns the node's record, or nil if it has neither joined nor been acted on.
func (s *State) Node(name string) *Node { return lookup(&s.nodes, name) }

// Nodes yields every node that has a record.
func (s *State) Nodes() iter.Seq[*Node] { return values(&s.nodes) }

// Reservation returns the advance reservation of this name, or nil.
func (s *State) Reservation(name string) *rpc.Reservation { return lookup(&s.reservations, name) }

// Reservations yields the advance reservations in order of name.
func (s *State) Reservations() iter.Seq[*rpc.Reservation] { return values(&s.reservations) }

// JobCounts returns how many jobs wait, counting each task of an array, and how many hold resources.
func (s *State) JobCounts() (pending, running uint64) {
	return s.pendingTasks, uint64(s.running.len())
}
