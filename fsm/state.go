package fsm

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/fsm/usage"
)

// State is the replicated state. One goroutine may Apply to it, or any number may read and Fork it.
// Callers must not change the records that it returns.
//
// It is made of tables. Each has a file of its own, and its methods are the ways to read that part of the state.
type State struct {
	headerTable
	accountTable
	nodeTable
	blobTable
	backlogTable
	arrayTable
	jobTable
	assignmentTable
	reservationTable
	crontabTable
	guardTable
	answerTable
	outcomeTable
	usageTable
	spendingTable
	refundTable
	stepTable
	eventTable
	revocationTable
	auditTable
	stagingTable
	periodTable
	endedPeriodTable
	importTable
}

// storedTable is one kind of record, with the indexes that follow from those records.
type storedTable interface {
	// len returns the number of records.
	len() int
	// save writes the records to a snapshot, in an order that is the same on every controller.
	save(w *snapshotWriter)
	// load adds one encoded record from a snapshot. It may read the tables that come before it in s.
	load(s *State, encoded []byte) error
}

// registeredTable says which field of a snapshot's Record holds a table's records.
type registeredTable struct {
	field protoreflect.Name
	table storedTable
}

// tables is the registry of the tables, in the order in which a snapshot holds them. To add a table, give Record
// a field for it, embed it in State, and add a line here. Its zero value must be empty and ready for use.
func (s *State) tables() []registeredTable {
	return []registeredTable{
		{"header", &s.headerTable},
		{"accounts", &s.accountTable},
		{"node", &s.nodeTable},
		{"blob", &s.blobTable},
		{"deferred", &s.backlogTable},
		{"array", &s.arrayTable},
		{"job", &s.jobTable},
		{"assignment", &s.assignmentTable},
		{"reservation", &s.reservationTable},
		{"crontab", &s.crontabTable},
		{"guarded_attempt", &s.guardTable},
		{"answer", &s.answerTable},
		{"user_outcomes", &s.outcomeTable},
		{"charge", &s.usageTable},
		{"spending", &s.spendingTable},
		{"refund", &s.refundTable},
		{"step", &s.stepTable},
		{"event", &s.eventTable},
		{"revocation", &s.revocationTable},
		{"audit_record", &s.auditTable},
		{"piece", &s.stagingTable},
		{"period", &s.periodTable},
		{"ended_period", &s.endedPeriodTable},
		{"imported_job", &s.importTable},
	}
}

// New returns the state of a cluster that has applied nothing.
func New() *State {
	s := new(State)
	s.header, s.catalog = &Header{NextJobId: 1}, accounts.Initial()
	s.layout, s.sample = new(lazyLayout), new(usage.Sample)
	return s
}

// Fork returns a copy to Apply to, in constant time. Nothing may be applied to s afterwards.
func (s *State) Fork() *State {
	forked := table.Fork(s)
	forked.header = table.Edit(s.header) // It is the one record that Apply changes in place.
	return forked
}

// Size returns how many records of nodes and of jobs the state holds, finished jobs included. The waiting
// tasks of an array share one.
func (s *State) Size() (nodes, jobs int) { return s.nodes.Len(), s.jobs.Len() }
