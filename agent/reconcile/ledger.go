package reconcile

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// ledger reconciles what the leader says the node should hold with what its keepers hold. Events mark
// entries as changed, and settle works out what to tell each side.
type ledger struct {
	entries  map[wire.Key]*entry
	changed  map[wire.Key]bool
	waiting  map[wire.Key]bool // would be handed to a keeper, if one could take it
	stale    map[wire.Key]bool // released, but alive
	graves   map[string]int    // dead keepers, and how many entries rest on their journals
	damaged  string            // a dead keeper that may have lost records
	welcomed bool
}

// entry is one attempt.
type entry struct {
	launch     *peer.Launch
	assignment *peer.Assignment // the latest, less its launch
	ordered    bool             // the keeper has the latest word on it
	released   bool

	keeper string       // the live keeper that has it
	graves []string     // the dead ones that had it
	report *peer.Report // how far it has come
	owed   *peer.Report // how it ended under a keeper that died before the epilog was done
	told   peer.Phase   // what this session's leader knows

	steps  map[uint32]*rpc.Step // the latest word on each
	untold []uint32             // the steps that this session's leader has yet to hear of
}

func (e *entry) note(step *rpc.Step) {
	if e.steps == nil {
		e.steps = map[uint32]*rpc.Step{}
	}
	e.steps[step.GetNumber()], e.untold = step, append(e.untold, step.GetNumber())
}

func (e *entry) ended() bool { return e.report.GetPhase() == peer.Phase_PHASE_ENDED }

// orders is what follows from the changes to a ledger.
type orders struct {
	steps    []*rpc.Step // to be told before the reports
	reports  []*peer.Report
	requests map[string]*wire.Request // by keeper
	discard  []string                 // dead keepers whose journals are of no more use
}

func (o *orders) to(keeper string) *wire.Request {
	if o.requests[keeper] == nil {
		o.requests[keeper] = &wire.Request{}
	}
	return o.requests[keeper]
}

func newLedger() *ledger {
	return &ledger{
		entries: map[wire.Key]*entry{}, graves: map[string]int{},
		changed: map[wire.Key]bool{}, waiting: map[wire.Key]bool{}, stale: map[wire.Key]bool{},
	}
}

// touch returns an attempt's entry. If the leader has not spoken of it, though it has said what the
// node holds, it is released.
func (l *ledger) touch(key wire.Key, fromLeader bool) *entry {
	if l.entries[key] == nil {
		l.entries[key] = &entry{released: l.welcomed && !fromLeader}
	}
	l.changed[key] = true
	return l.entries[key]
}

func (l *ledger) fromLeader(response *peer.SessionResponse) {
	if welcome := response.GetWelcome(); welcome != nil {
		l.welcomed = true
		listed := map[wire.Key]bool{}
		for _, id := range welcome.GetAttempts() {
			listed[wire.KeyOf(id)] = true
			e := l.touch(wire.KeyOf(id), true)
			e.told, e.untold = peer.Phase_PHASE_UNSPECIFIED, slices.Collect(maps.Keys(e.steps))
		}
		for key := range l.entries {
			if !listed[key] {
				l.release(key)
			}
		}
	}
	for _, id := range response.GetReleased() {
		l.release(wire.KeyOf(id))
	}
	for _, assignment := range response.GetAssignments() {
		e := l.touch(wire.KeyOf(assignment.GetId()), true)
		if assignment.GetLaunch() != nil {
			e.launch, assignment.Launch = assignment.GetLaunch(), nil
		}
		e.assignment, e.ordered, e.told = assignment, false, max(e.told, assignment.GetPhase())
	}
}

func (l *ledger) release(key wire.Key) {
	e := l.touch(key, true)
	e.released, e.ordered = true, false
}

func (l *ledger) fromKeeper(id string, news *wire.News) {
	if news.GetHello() != nil {
		l.disown(id)
	}
	for _, step := range news.GetSteps() {
		l.touch(wire.KeyOfStep(step), false).note(step)
	}
	for _, report := range news.GetReports() {
		e := l.touch(wire.KeyOf(report.GetId()), false)
		e.keeper = id
		if report.GetPhase() > e.report.GetPhase() {
			e.report = report
		}
	}
}

// disown forgets what was sent to a keeper, which is about to say what arrived.
func (l *ledger) disown(id string) {
	for key, e := range l.entries {
		if e.keeper == id {
			e.keeper, e.ordered, l.changed[key] = "", false, true
		}
	}
}

// buried takes in the journal of a keeper that is dead, with all its processes.
func (l *ledger) buried(id string, records []*wire.Record, damaged bool) {
	l.disown(id)
	l.graves[id] = 0
	if damaged {
		l.damaged = id
	}
	for _, record := range records {
		e := l.touch(wire.KeyOf(record.GetReport().GetId()), false)
		l.rest(e, id)
		for _, step := range record.GetSteps() {
			e.note(step)
		}
		switch {
		case e.ended():
		case record.GetFinished():
			e.report = record.GetReport()
		default:
			e.owed = record.GetReport()
		}
	}
}

func (l *ledger) rest(e *entry, grave string) {
	e.graves = append(e.graves, grave)
	l.graves[grave]++
}

// keeperOf returns the live keeper that has the latest attempt of a job, if one does, and whether the
// node expects that attempt to go on.
func (l *ledger) keeperOf(job uint64) (keeper string, known bool) {
	var latest uint32
	for key, e := range l.entries {
		if key.Job == job && key.Attempt >= latest {
			latest, keeper, known = key.Attempt, e.keeper, !e.ended()
		}
	}
	return keeper, known
}

// situation is what settle needs to know beyond the ledger.
type situation struct {
	connected bool   // there is a session
	keeper    string // takes new attempts; empty until every keeper is accounted for
	plan      func(*peer.AttemptId, *peer.Launch) *wire.Plan
	now       *timestamppb.Timestamp
}

func (l *ledger) settle(s situation) orders {
	o := orders{requests: map[string]*wire.Request{}}
	for _, key := range slices.SortedFunc(maps.Keys(l.changed), wire.Key.Compare) {
		l.settleEntry(key, s, &o)
	}
	clear(l.changed)
	if s.keeper != "" && l.welcomed && len(l.stale) == 0 {
		for _, key := range slices.SortedFunc(maps.Keys(l.waiting), wire.Key.Compare) {
			l.handOver(key, s, &o)
		}
		if len(l.waiting) == 0 {
			l.damaged = ""
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.graves)) {
		if l.graves[id] == 0 && id != l.damaged {
			delete(l.graves, id)
			o.discard = append(o.discard, id)
		}
	}
	return o
}

func (l *ledger) settleEntry(key wire.Key, s situation, o *orders) {
	e := l.entries[key]
	delete(l.waiting, key)
	delete(l.stale, key)
	if e.released {
		if e.keeper != "" && !e.ordered {
			o.to(e.keeper).Release, e.ordered = append(o.to(e.keeper).Release, key.ID()), true
		}
		if e.keeper != "" && !e.ended() {
			l.stale[key] = true
			return
		}
		for _, grave := range e.graves {
			l.graves[grave]--
		}
		delete(l.entries, key)
		return
	}
	if s.connected {
		slices.Sort(e.untold)
		for _, number := range slices.Compact(e.untold) {
			o.steps = append(o.steps, e.steps[number])
		}
		e.untold = nil
	}
	if s.connected && e.report.GetPhase() > e.told {
		o.reports, e.told = append(o.reports, e.report), e.report.GetPhase()
	}
	switch {
	case e.ended():
		e.launch = nil
	case e.keeper == "":
		l.waiting[key] = true
	case !e.ordered && e.assignment != nil:
		o.to(e.keeper).Orders, e.ordered = append(o.to(e.keeper).Orders, &wire.Order{Assignment: e.assignment}), true
	}
}

// handOver gives the keeper an attempt that no live keeper has: to run if it has surely never begun,
// and otherwise for its epilog alone.
func (l *ledger) handOver(key wire.Key, s situation, o *orders) {
	e := l.entries[key]
	if e.launch == nil {
		return // Its assignment is on the way.
	}
	delete(l.waiting, key)
	begun := max(e.assignment.GetPhase(), e.report.GetPhase()) != peer.Phase_PHASE_UNSPECIFIED
	if e.owed == nil && (begun || l.damaged != "") {
		e.owed = &peer.Report{
			Id: key.ID(), Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_LOST,
			Ran: e.launch.GetFirst(), EndTime: s.now, Detail: "the node has lost its record of the attempt",
		}
		if l.damaged != "" {
			l.rest(e, l.damaged)
		}
	}
	plan := s.plan(key.ID(), e.launch)
	plan.Epoch, plan.NoRequeue = e.launch.GetEpoch(), e.launch.GetSpec().GetNoRequeue()
	if e.owed != nil {
		plan.Ended, plan.Prolog, plan.Script = e.owed, nil, nil
	}
	e.keeper, e.ordered = s.keeper, true
	o.to(e.keeper).Orders = append(o.to(e.keeper).Orders, &wire.Order{Assignment: e.assignment, Plan: plan})
}
