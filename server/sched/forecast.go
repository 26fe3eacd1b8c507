package sched

import (
	"cmp"
	"slices"
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// Forecast answers questions about one view of the state, from a pass that it makes at the first one. Outlook
// and Priorities also take a job of another view, and say how it would stand in this one.
type Forecast struct {
	view *fsm.State
	now  int64

	mu             sync.Mutex
	pass           *pass
	firsts         []*cursor // the first waiting job of each run of cursors, in order of rank; see firstFor
	queue          *waiters
	bookingsByNode map[int32][]*booking // by node, in order of start
	takers         [][]blockTaker       // by block; see takersOf

	neededAwake, keptIdle map[string]string // why, by node; see findNeededAwake

	blockingLimits map[demandOfOwner]*blockingLimit
	waitCauses     map[*demand]*waitCause
	sharedCauses   map[shapeID]*sharedCause
	probes         map[probeID]*placement

	scratch     []*demandMemory // see scratchDemand
	scratchUsed int
	seenFigures map[fsm.Figures]bool
}

// forecastBudget bounds the bytes that a forecast keeps from one question to the next, besides those of its pass.
const forecastBudget = 32 << 20

// NewForecast costs nothing until it is asked something.
func NewForecast(view *fsm.State, now int64) *Forecast {
	return &Forecast{view: view, now: now}
}

// lock takes the mutex, and returns the finished pass.
func (f *Forecast) lock() *pass {
	f.mu.Lock()
	if f.pass != nil {
		if f.pass.bytes > forecastBudget {
			f.forget()
		}
		return f.pass
	}
	p := newPass(f.view, f.now, turn{}, new(workspace))
	p.forecasting = true
	p.run()
	p.spares.settled = true
	p.rewind()
	f.pass, f.probes, p.bytes = p, map[probeID]*placement{}, 0
	f.waitCauses, f.sharedCauses, f.blockingLimits = map[*demand]*waitCause{}, map[shapeID]*sharedCause{}, map[demandOfOwner]*blockingLimit{}
	f.bookingsByNode, f.seenFigures = map[int32][]*booking{}, map[fsm.Figures]bool{}
	for _, b := range slices.SortedStableFunc(slices.Values(p.booked.all), func(a, b *booking) int { return cmp.Compare(a.start, b.start) }) {
		for _, h := range b.holdings {
			f.bookingsByNode[h.node] = append(f.bookingsByNode[h.node], b)
		}
	}
	return p
}

// forget drops all that can be worked out again.
func (f *Forecast) forget() {
	p := f.pass
	clear(p.bases)
	clear(p.demands)
	clear(p.supplies)
	clear(f.waitCauses)
	clear(f.sharedCauses)
	clear(f.blockingLimits)
	clear(f.probes)
	p.bytes = 0
}

// Outlook is how a waiting job stands.
type Outlook struct {
	Reason    rpc.JobReason
	Detail    string
	Priority  uint64
	Partition string // the one in which it stands best
	Start     int64  // zero if unknown
	Nodes     string
	TimeLimit int64       // zero for none
	Totals    *rpc.Totals // shared, so it must not be changed
	Billing   uint64      // of the totals, in thousandths
}

// assessment is an Outlook with what it was made from.
type assessment struct {
	Outlook
	demand    *demand
	owner     *owner
	violation *violation // that stops it
	rejected  bool       // by a rule, wherever it would be placed
	rank      rank
	booking   *booking   // if it has one
	placement *placement // the booking's, or an estimate
}

// Outlook returns how a pending job stands. With details it also estimates the start of a job that has
// no reserved one: the earliest that the reserved starts leave room for.
func (f *Forecast) Outlook(job *fsm.Job, details bool) Outlook {
	f.lock()
	defer f.mu.Unlock()
	defer f.releaseScratch()
	return f.assess(job, details).Outlook
}

// mostSeenFigures is how many figures a forecast remembers having seen.
const mostSeenFigures = 4096

// scratchDemand returns a demand that may last only until releaseScratch. Each job of a listing may have figures of its
// own, so a demand is kept only once its figures have come up again.
func (f *Forecast) scratchDemand(src shapeSource) *demand {
	if f.seenFigures[src.figures] {
		return f.pass.demandFor(src)
	}
	if len(f.seenFigures) == mostSeenFigures {
		clear(f.seenFigures)
	}
	f.seenFigures[src.figures] = true
	if f.scratchUsed == len(f.scratch) {
		f.scratch = append(f.scratch, new(demandMemory))
	}
	d := f.scratch[f.scratchUsed].set(f.pass.baseFor(src), src.figures)
	f.scratchUsed++
	d.prepare()
	return d
}

func (f *Forecast) releaseScratch() {
	for _, m := range f.scratch[:f.scratchUsed] {
		delete(f.waitCauses, &m.demand)
		delete(f.waitCauses, m.demand.relaxed)
	}
	f.scratchUsed = 0
}

func (f *Forecast) assess(job *fsm.Job, details bool) assessment {
	p := f.pass
	b := p.booked.jobs[job.Id].first
	var best assessment
	for i, partition := range job.Shape.Partitions {
		s := f.assessIn(job, partition, b != nil, details)
		if b != nil && b.demand.partition.Name == partition {
			best = s
			best.booking, best.placement = b, b.placement
			break
		}
		if i == 0 || s.betterThan(&best) {
			best = s
		}
	}
	if reason, detail, decided := f.ownReason(job, &best); decided {
		best.Reason, best.Detail, best.violation = reason, detail, nil
		if best.booking == nil {
			best.placement = nil
		}
	}
	if best.Detail == "" && best.Reason == rpc.JobReason_JOB_REASON_PARTITION_CONFIG {
		best.Detail = f.detailOf(best.demand)
	}
	if job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED {
		best.Priority = 0
	}
	if best.Reason == rpc.JobReason_JOB_REASON_BEGIN_TIME {
		best.Start = job.NotBefore
	}
	if pl := best.placement; pl != nil {
		best.Nodes, best.TimeLimit = p.site.hostList(pl.nodes()), pl.limit()
		if pl.start < horizon {
			best.Start = pl.start
		}
	}
	return best
}

// assessIn returns how a job stands in one partition, were it free to run.
func (f *Forecast) assessIn(job *fsm.Job, partition string, booked, details bool) assessment {
	p, create := f.pass, f.scratchDemand
	if details {
		create = p.demandFor
	}
	d, o := p.demandOrElse(job, partition, create)
	if job.EligibleTime != 0 {
		d = d.at(job.EligibleTime, p.now)
	}
	v := f.waitCauseOf(d)
	s := assessment{demand: d, owner: o, rank: p.rank(job, d, o)}
	s.Outlook = Outlook{Reason: v.reason, Detail: v.detail, Priority: s.rank.priority(), Partition: partition, TimeLimit: d.limit, Totals: d.totals, Billing: d.leastBilling()}
	if !admits(f.view, d.reservation, job.Owner, o.Account) {
		s.Reason, s.Detail = rpc.JobReason_JOB_REASON_RESERVATION, sentence("%s", d.checkReservation(f.view, job.Owner, o.Account).Message)
		return s
	}
	if failure := f.lastingRejection(job, d, details); failure != nil && !booked {
		s.Reason, s.Detail = rpc.JobReason_JOB_REASON_PARTITION_CONFIG, sentence("A rule of the site now rejects it: %s", failure.Message)
		s.rejected = true
		return s
	}
	if stop := f.blockingLimitOn(d, o); stop != nil && !booked && d.opens <= p.now {
		s.Reason, s.Detail, s.violation = stop.reason(), stop.detail, stop.violation
		return s
	}
	if s.Reason == rpc.JobReason_JOB_REASON_RESOURCES && v.first != nil && v.first.job.Id != job.Id && v.first.rank.before(&s.rank) {
		s.Reason, s.Detail = rpc.JobReason_JOB_REASON_PRIORITY, v.behindFirst
	}
	if details && !booked && v.runnable && job.EligibleTime != 0 {
		s.placement = p.earliestWithin(job, f.estimate(job, d, v), o, p.booked.inUse)
	}
	return s
}

// betterThan prefers the partition with the earlier start, then one that only lacks room, then by rank.
func (a *assessment) betterThan(other *assessment) bool {
	stuck := func(s *assessment) bool {
		return s.Reason != rpc.JobReason_JOB_REASON_RESOURCES && s.Reason != rpc.JobReason_JOB_REASON_PRIORITY
	}
	switch {
	case a.placement != nil && (other.placement == nil || a.placement.start != other.placement.start):
		return other.placement == nil || a.placement.start < other.placement.start
	case a.demand.viable() != other.demand.viable():
		return a.demand.viable()
	case stuck(a) != stuck(other):
		return stuck(other)
	}
	return (a.placement != nil || other.placement == nil) && a.rank.before(&other.rank)
}

// ownReason returns a reason that lies with the job itself, rather than with its shape.
func (f *Forecast) ownReason(job *fsm.Job, s *assessment) (reason rpc.JobReason, detail string, decided bool) {
	if job.EligibleTime == 0 {
		return job.WaitReason(), whyNotEligible(job), true
	}
	switch b := s.booking; {
	case job.Resumes() && (b == nil || b.kind != starting):
		return rpc.JobReason_JOB_REASON_RESUMING, f.resumeDetail(job, b), true
	case b == nil && f.pass.booked.throttled(job):
		throttle := f.view.Array(job.ArrayId).Throttle
		return rpc.JobReason_JOB_REASON_JOB_ARRAY_TASK_LIMIT, sentence("Its array may run only %s at a time", count(throttle, "task")), true
	case b == nil && f.pass.booked.prologs.passesOver(job), b != nil && b.deferred:
		return rpc.JobReason_JOB_REASON_PROLOG, explainDeferral(), true
	case b == nil || b.kind == reserved:
		return 0, "", false
	case b.kind == starting:
		return rpc.JobReason_JOB_REASON_UNSPECIFIED, "", true
	case b.kind == waking:
		return rpc.JobReason_JOB_REASON_POWERING_UP, f.wakingDetail(b), true
	case b.kind == following && len(b.victims) == 0:
		return rpc.JobReason_JOB_REASON_RESOURCES, sentence("It waits for nodes that a running job has given up to come free"), true
	case b.kind == following:
		return rpc.JobReason_JOB_REASON_RESOURCES, sentence("It waits for %s to finish ending", jobList(b.victims)), true
	default:
		return rpc.JobReason_JOB_REASON_PREEMPTING, sentence("It has preempted %s, and starts when %s ended", jobList(b.victims), agree(len(b.victims), "that has", "they have")), true
	}
}

func jobList(jobs []*fsm.Job) string {
	labels := make([]string, len(jobs))
	for i, job := range jobs {
		labels[i] = label(job)
	}
	return agree(len(jobs), "job ", "jobs ") + listed(labels)
}
