package sched

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// A job that resumes is placed as its own request would be, with the healthy nodes that it keeps as required ones. So
// its replacements meet its constraints, and lie in its fabric and its blocks.

// keepNodes takes what the resuming jobs keep from all others.
func (p *pass) keepNodes() {
	for job := range p.view.Resuming() {
		p.keepNodesOf(job)
	}
}

func (p *pass) keepNodesOf(job *fsm.Job) {
	end := after(p.now, fsm.Span(job.LastAttempt().TimeLimit))
	p.time.exclude(exclusion{from: p.now, to: end, claimer: job}, p.site.holdings(job.Kept()), p.site.seatsOf(job))
}

// serveResuming deals with the resuming jobs, before any other, and reports whether there are any.
func (p *pass) serveResuming() (some bool) {
	for job := range p.view.Resuming() {
		if p.done {
			break
		}
		p.time.dropExclusions(job, p.site.holdings(job.Kept()), p.site.seatsOf(job))
		if !p.resume(job) {
			p.keepNodesOf(job)
		}
		some = true
	}
	return some
}

// resume starts a job, or preempts for it, or else keeps for it the replacements that should be free first. It reports whether it
// did any of those.
func (p *pass) resume(job *fsm.Job) bool {
	d, o := p.resumingDemand(job)
	if !d.viable() || !d.admits(job.Owner) || !p.booked.mayStart(job) || p.stopped(d, o) != nil {
		return false
	}
	p.rejected = p.rejected[:0]
	if pl := p.fitAfresh(job, d, o); pl != nil {
		p.start(job, o, pl)
		return true
	}
	d.cannotPreempt = nil // Another job of this demand may have found that while this one's nodes were kept.
	if p.preempt(job, d, o) {
		return true
	}
	pl := p.earliestWithin(job, p.earliest(d, p.now), o, p.booked.inUse)
	if pl == nil {
		return false
	}
	b := &booking{job: job, owner: o, placement: pl, kind: following}
	p.excludeForClaim(b)
	p.booked.add(b)
	return true
}

// resumingDemand returns what a resuming job needs in the partition of its last attempt.
func (p *pass) resumingDemand(job *fsm.Job) (*demand, *owner) {
	attempt := job.LastAttempt()
	ordinary, o := p.demandOf(job, attempt.Partition)
	if !ordinary.viable() {
		return ordinary, o
	}
	r := table.Edit(job.Shape.In(attempt.Partition).Resources)
	if len(r.RequiredNodeTasks) == 0 { // Otherwise it names all its nodes already.
		names := layout.Expand(r.RequiredNodes)
		for _, h := range p.site.holdings(p.view.HealthyKept(job)) {
			if ordinary.pool.set.has(h.node) && !sortedHas(ordinary.named, h.node) {
				names = append(names, p.site.Machines[h.node].Name)
			}
		}
		r.RequiredNodes = hostlist.Compress(names)
		if r.MinNodes > 0 { // Its checkpoints may be for just this number.
			r.MinNodes, r.MaxNodes = uint32(len(attempt.Allocations)), uint32(len(attempt.Allocations))
		}
	}
	if attempt.Cause == rpc.RequeueCause_REQUEUE_CAUSE_STALL && attempt.TimeLimit != nil {
		// A job can stall at will, and must not hold its nodes for longer by that.
		ran := attempt.EndTime.AsTime().Sub(attempt.StartTime.AsTime()).Truncate(time.Second)
		r.TimeLimit, r.MinTime = durationpb.New(max(attempt.TimeLimit.AsDuration()-ran, time.Second)), nil
	}
	src := shapeSource{
		key: fsm.ShapeKey(attempt.Partition, r, job.Failures()), partition: attempt.Partition,
		resources: r, failures: job.Failures(), figures: fsm.FiguresOf(r),
	}
	return p.demandFor(p.site.sourceFor(o, src.with(replacesWithSpares))).at(job.EligibleTime, p.now), o
}

// rankToResume is rankToReserve, but puts first the nodes that could take their part now. A job that lacks several nodes
// then keeps each as it comes free.
func (p *pass) rankToResume(d *demand, end int64) func(*offer, resource.Vector) {
	return func(o *offer, _ resource.Vector) {
		if now, why := d.offer(o.node, p.time.window(o.node, p.now, end, d.reservation)); why != noObstacle || now.tasks < o.tasks {
			o.key |= 1 << keyClassShift
		}
	}
}

// resumeDetail says in one sentence what a resuming job waits for.
func (f *Forecast) resumeDetail(job *fsm.Job, b *booking) string {
	kept := f.view.HealthyKept(job)
	keeps := "It"
	if len(kept) > 0 {
		keeps = "It keeps " + fsm.NodeList(kept) + ", and"
	}
	switch lacking := len(job.LastAttempt().Allocations) - len(kept); {
	case b != nil && len(b.victims) > 0:
		return sentence("%s resumes when %s %s ended", keeps, jobList(b.victims), agree(len(b.victims), "has", "have"))
	case lacking == 0:
		return sentence("%s waits to resume there", keeps)
	default:
		return sentence("%s waits for %s, ahead of every other job", keeps, count(lacking, "replacement"))
	}
}

// explainResuming adds the figures to resumeDetail.
func (f *Forecast) explainResuming(job *fsm.Job, b *booking) (sentences []string) {
	p := f.pass
	d, o := p.resumingDemand(job)
	sentences = []string{sentence("Its last attempt ended because %s", cmp.Or(job.LastAttempt().Detail, "a node failed"))}
	if text := explainBlocks(d); text != "" {
		sentences = append(sentences, text)
	}
	switch v := f.waitCauseOf(d); {
	case b != nil:
		replacements := slices.DeleteFunc(b.nodes(), func(node int32) bool { return sortedHas(d.named, node) })
		if len(replacements) > 0 {
			sentences = append(sentences, sentence("It gets %s %s, or another node if that is free sooner", p.site.shortHostList(replacements), when(b.start, f.now)))
		}
		if spares := d.partition.Spares; spares > 0 && len(b.victims) == 0 {
			sentences = append(sentences, sentence("Partition %s should have %s, but none that suits the job is free", d.partition.Name, count(spares, "spare")))
		}
	case !v.runnable:
		sentences = append(sentences, f.detailOf(d))
	case f.blockingLimitOn(d, o) != nil:
		sentences = append(sentences, f.blockingLimitOn(d, o).detail)
	}
	return append(sentences, sentence("Unless it has resumed, it lets go %s (resume_wait), and then waits like any other job", when(job.KeepsUntil(), f.now)))
}

// explainKeeping says what a job whose attempt is ending does with its nodes.
func explainKeeping(view *fsm.State, job *fsm.Job) []string {
	kept := view.HealthyKept(job)
	if len(kept) == 0 || job.LastAttempt().Outcome == rpc.JobState_JOB_STATE_COMPLETED {
		return nil
	}
	return []string{sentence("It keeps %s in order to resume, until %s at the latest", fsm.NodeList(kept), utc(job.KeepsUntil()))}
}

// explainKept names the jobs that keep a node, or a part of it.
func (f *Forecast) explainKept(node int32) (sentences []string) {
	name := f.pass.site.Machines[node].Name
	note := func(job *fsm.Job) {
		if slices.ContainsFunc(f.view.HealthyKept(job), func(kept *rpc.Allocation) bool { return kept.Node == name }) {
			sentences = append(sentences, sentence("Job %s keeps its part of it in order to resume, until %s at the latest", label(job), utc(job.KeepsUntil())))
		}
	}
	for _, m := range f.pass.time.ends {
		note(m.job)
	}
	for job := range f.view.Resuming() {
		if b := f.pass.booked.jobs[job.Id].first; b == nil || b.kind != starting {
			note(job)
		}
	}
	return sentences
}
