package reconcile

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// attemptTable compares the attempts that the leader says the node should hold with those that its keepers hold.
// Events mark entries as changed, and reconcile works out what to tell each side.
type attemptTable struct {
	entries     map[wire.Key]*entry
	changed     map[wire.Key]bool
	waiting     map[wire.Key]bool // no live keeper has it, so it must be handed to one
	stale       map[wire.Key]bool // the leader has released it, but it has not ended
	undiagnosed map[wire.Key]bool // its report waits for a health check
	journals    map[string]int    // for each dead keeper, how many entries still need its journal
	damaged     string            // a dead keeper whose journal may lack records
	welcomed    bool              // some leader has listed the attempts that the node holds
}

// entry is one attempt.
type entry struct {
	launch     *peer.Launch
	assignment *peer.Assignment // the latest, less its launch
	current    bool             // the assignment is from the present session
	ordered    bool             // the keeper has been sent the latest assignment, or the release
	released   bool

	keeper      string       // the live keeper that has it
	journals    []string     // the dead keepers that had it
	report      *peer.Report // how far it has come
	needsEpilog *peer.Report // how it ended under a keeper that died before the epilog was done
	diagnosed   bool         // the health check has run since it ended
	reported    peer.Phase   // the phase that this session's leader knows of

	steps      map[uint32]*rpc.Step // the latest record of each
	unreported []uint32             // the steps that this session's leader has yet to hear of
}

func (e *entry) noteStep(step *rpc.Step) {
	if e.steps == nil {
		e.steps = map[uint32]*rpc.Step{}
	}
	e.steps[step.GetNumber()] = step
	e.unreported = append(e.unreported, step.GetNumber())
}

func (e *entry) ended() bool { return e.report.GetPhase() == peer.Phase_PHASE_ENDED }

// actions is what the node must do after the changes to its attemptTable.
type actions struct {
	steps       []*rpc.Step // to be sent before the reports
	reports     []*peer.Report
	requests    map[string]*wire.Request // by keeper
	discard     []string                 // dead keepers whose journals are of no more use
	checkHealth bool
}

func (out *actions) to(keeper string) *wire.Request {
	if out.requests[keeper] == nil {
		out.requests[keeper] = &wire.Request{}
	}
	return out.requests[keeper]
}

func newAttemptTable() *attemptTable {
	return &attemptTable{
		entries: map[wire.Key]*entry{}, journals: map[string]int{},
		changed: map[wire.Key]bool{}, waiting: map[wire.Key]bool{}, stale: map[wire.Key]bool{}, undiagnosed: map[wire.Key]bool{},
	}
}

// touch returns an attempt's entry. It marks the entry as changed, and makes it if need be. An attempt that
// only a keeper knows of, after the leader has listed what the node holds, counts as released.
func (t *attemptTable) touch(key wire.Key, fromLeader bool) *entry {
	if t.entries[key] == nil {
		t.entries[key] = &entry{released: t.welcomed && !fromLeader}
	}
	t.changed[key] = true
	return t.entries[key]
}

func (t *attemptTable) fromLeader(response *peer.SessionResponse) {
	if welcome := response.GetWelcome(); welcome != nil {
		t.welcomed = true
		listed := map[wire.Key]bool{}
		for _, id := range welcome.GetAttempts() {
			listed[wire.KeyOf(id)] = true
			e := t.touch(wire.KeyOf(id), true)
			e.reported, e.unreported = peer.Phase_PHASE_UNSPECIFIED, slices.Collect(maps.Keys(e.steps))
			e.current = false
		}
		for key := range t.entries {
			if !listed[key] {
				t.release(key)
			}
		}
	}
	for _, id := range response.GetReleased() {
		t.release(wire.KeyOf(id))
	}
	for _, assignment := range response.GetAssignments() {
		e := t.touch(wire.KeyOf(assignment.GetId()), true)
		if assignment.GetLaunch() != nil {
			e.launch, assignment.Launch = assignment.GetLaunch(), nil
		}
		e.assignment, e.ordered, e.reported = assignment, false, max(e.reported, assignment.GetPhase())
		e.current = true
	}
}

func (t *attemptTable) release(key wire.Key) {
	e := t.touch(key, true)
	e.released, e.ordered = true, false
}

func (t *attemptTable) fromKeeper(id string, update *wire.Update) {
	if update.GetHello() != nil {
		t.detachKeeper(id)
	}
	for _, step := range update.GetSteps() {
		t.touch(wire.KeyOfStep(step), false).noteStep(step)
	}
	for _, report := range update.GetReports() {
		e := t.touch(wire.KeyOf(report.GetId()), false)
		e.keeper = id
		if report.GetPhase() > e.report.GetPhase() {
			e.report = report
		}
	}
}

// detachKeeper forgets which attempts were sent to a keeper. Its Hello, or its journal, is about to say which arrived.
func (t *attemptTable) detachKeeper(id string) {
	for key, e := range t.entries {
		if e.keeper == id {
			e.keeper, e.ordered, t.changed[key] = "", false, true
		}
	}
}

// cleanedUp takes in the journal of a dead keeper whose processes are all dead too.
func (t *attemptTable) cleanedUp(id string, records []*wire.Record, damaged bool) {
	t.detachKeeper(id)
	t.journals[id] = 0
	if damaged {
		t.damaged = id
	}
	for _, record := range records {
		e := t.touch(wire.KeyOf(record.GetReport().GetId()), false)
		t.keepJournal(e, id)
		for _, step := range record.GetSteps() {
			e.noteStep(step)
		}
		switch {
		case e.ended():
		case record.GetFinished():
			e.report = record.GetReport()
		default:
			e.needsEpilog = record.GetReport()
		}
	}
}

func (t *attemptTable) keepJournal(e *entry, journal string) {
	e.journals = append(e.journals, journal)
	t.journals[journal]++
}

// keeperOf returns the live keeper that has the latest attempt of a job, if one does, and whether the
// node expects that attempt to go on.
func (t *attemptTable) keeperOf(job uint64) (keeper string, known bool) {
	var latest uint32
	for key, e := range t.entries {
		if key.Job == job && key.Attempt >= latest {
			latest, keeper, known = key.Attempt, e.keeper, !e.ended()
		}
	}
	return keeper, known
}

// conditions is what reconcile needs to know beyond the table.
type conditions struct {
	connected    bool   // there is a session
	checksHealth bool   // the site has a health check
	keeper       string // takes new attempts; empty until every keeper is accounted for
	plan         func(*peer.AttemptId, *peer.Launch) *wire.Plan
	now          *timestamppb.Timestamp
}

func (t *attemptTable) reconcile(c conditions) actions {
	out := actions{requests: map[string]*wire.Request{}}
	for _, key := range slices.SortedFunc(maps.Keys(t.changed), wire.Key.Compare) {
		t.reconcileEntry(key, c, &out)
	}
	clear(t.changed)
	if c.keeper != "" && t.welcomed && len(t.stale) == 0 {
		for _, key := range slices.SortedFunc(maps.Keys(t.waiting), wire.Key.Compare) {
			t.handOver(key, c, &out)
		}
		if len(t.waiting) == 0 {
			t.damaged = ""
		}
	}
	for _, id := range slices.Sorted(maps.Keys(t.journals)) {
		if t.journals[id] == 0 && id != t.damaged {
			delete(t.journals, id)
			out.discard = append(out.discard, id)
		}
	}
	return out
}

func (t *attemptTable) reconcileEntry(key wire.Key, c conditions, out *actions) {
	e := t.entries[key]
	delete(t.waiting, key)
	delete(t.stale, key)
	delete(t.undiagnosed, key)
	if e.released {
		if e.keeper != "" && !e.ordered {
			out.to(e.keeper).Release = append(out.to(e.keeper).Release, key.ID())
			e.ordered = true
		}
		if e.keeper != "" && !e.ended() {
			t.stale[key] = true
			return
		}
		for _, journal := range e.journals {
			t.journals[journal]--
		}
		delete(t.entries, key)
		return
	}
	if c.connected {
		slices.Sort(e.unreported)
		for _, number := range slices.Compact(e.unreported) {
			out.steps = append(out.steps, e.steps[number])
		}
		e.unreported = nil
	}
	if c.checksHealth && !e.diagnosed && e.reported != peer.Phase_PHASE_ENDED && e.mayBeNodesFault() {
		t.undiagnosed[key], out.checkHealth = true, true
	} else if c.connected && e.report.GetPhase() > e.reported {
		out.reports = append(out.reports, e.report)
		e.reported = e.report.GetPhase()
	}
	switch {
	case e.ended():
		e.launch = nil
	case e.keeper == "":
		t.waiting[key] = true
	case !e.ordered && e.assignment != nil:
		out.to(e.keeper).Orders = append(out.to(e.keeper).Orders, &wire.Order{Assignment: e.assignment})
		e.ordered = true
	}
}

// handOver gives the current keeper an attempt that no live keeper has. The keeper runs the attempt if it has surely
// never begun, and otherwise runs only its epilog.
func (t *attemptTable) handOver(key wire.Key, c conditions, out *actions) {
	e := t.entries[key]
	if e.launch == nil {
		return // Its assignment is on the way.
	}
	delete(t.waiting, key)
	begun := max(e.assignment.GetPhase(), e.report.GetPhase()) != peer.Phase_PHASE_UNSPECIFIED
	if e.needsEpilog == nil && (begun || t.damaged != "") {
		e.needsEpilog = &peer.Report{
			Id: key.ID(), Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_LOST,
			Ran: e.launch.GetFirst(), EndTime: c.now, Detail: "the node has lost its record of the attempt",
		}
		if t.damaged != "" {
			t.keepJournal(e, t.damaged)
		}
	}
	plan := c.plan(key.ID(), e.launch)
	plan.Epoch, plan.NoRequeue = e.launch.GetEpoch(), e.launch.GetSpec().GetNoRequeue()
	if e.needsEpilog != nil {
		plan.Ended, plan.Prolog, plan.Script = e.needsEpilog, nil, nil
	}
	e.keeper, e.ordered = c.keeper, true
	out.to(e.keeper).Orders = append(out.to(e.keeper).Orders, &wire.Order{Assignment: e.assignment, Plan: plan})
}
