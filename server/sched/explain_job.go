package sched

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// mostCounted bounds the work of counting the jobs ahead.
const mostCounted = 10_000

// ExplainJob says what a pending job waits for.
func (f *Forecast) ExplainJob(job *fsm.Job) *rpc.JobExplanation {
	f.lock()
	defer f.mu.Unlock()
	s := f.assess(job, true)
	e := &rpc.JobExplanation{Reason: s.Reason, StartTime: fsm.Timestamp(s.Start), Nodes: s.Nodes, Partition: s.Partition}
	say := func(sentences ...string) {
		e.Sentences = append(e.Sentences, slices.DeleteFunc(sentences, func(text string) bool { return text == "" })...)
	}
	d, v := s.demand, f.waitCauseOf(s.demand)
	suggest := func() {
		for _, a := range f.alternatives(job, d, s.owner) {
			say(sentence("%s it would start now", a.change))
			e.Alternatives = append(e.Alternatives, a.resources)
		}
	}
	switch {
	case job.EligibleTime == 0:
		say(explainIneligible(job, f.now)...)
		if !v.runnable {
			say(f.detailOf(d))
		}
	case s.Reason == rpc.JobReason_JOB_REASON_RESUMING:
		say(s.Detail)
		say(f.explainResuming(job, s.booking)...)
	case s.Reason == rpc.JobReason_JOB_REASON_POWERING_UP:
		say(s.Detail)
		say(f.explainWaking(s.booking)...)
	case s.Reason == rpc.JobReason_JOB_REASON_PROLOG:
		say(s.Detail)
	case s.booking != nil && s.booking.kind != reserved:
		say(s.Detail, sentence("It starts on %s %s", s.Nodes, when(s.booking.start, f.now)))
	case s.violation != nil:
		say(s.Detail)
		say(f.explainViolation(s.violation)...)
		say(f.explainExemptHolders(d, s.owner, s.violation))
		suggest()
	case !d.viable() || !admits(f.view, d.reservation, job.Owner, s.owner.Account) || s.rejected || s.Reason == rpc.JobReason_JOB_REASON_JOB_ARRAY_TASK_LIMIT:
		say(s.Detail)
	default:
		say(explainRequest(d))
		say(explainTerms(d)...)
		say(explainBlocks(d), v.detail, f.explainSwitches(job, d), explainBorrowing(d))
		if d.opens <= f.now {
			say(f.explainNodes(&s)...)
			say(f.explainRejection(job, d))
		}
		if v.runnable {
			say(f.explainQueue(job, &s), f.explainGuard(job, &s), f.explainFairshare(s.owner, d.partition), f.explainExemptions(d, s.owner))
			say(f.explainStart(&s), f.explainElsewhere(job, &s), f.explainMagnets(job, &s))
		}
		suggest()
	}
	return e
}

// explainElsewhere names a gap in another of a job's partitions that comes before its reserved start.
func (f *Forecast) explainElsewhere(job *fsm.Job, s *assessment) string {
	if s.booking == nil {
		return ""
	}
	first := s.placement
	for _, partition := range job.Shape.Partitions {
		if partition == s.Partition {
			continue
		}
		if pl := f.assessIn(job, partition, false, true).placement; pl != nil && pl.start < min(first.start, horizon) {
			first = pl
		}
	}
	if first == s.placement {
		return ""
	}
	return sentence("It may start sooner in partition %s, where it has no reserved start; the first gap there is on %s %s",
		first.demand.partition.Name, f.pass.site.hostList(first.nodes()), when(first.start, f.now))
}

func explainRequest(d *demand) string {
	length := "with no time limit"
	switch {
	case d.shortest != d.limit:
		length = "for at least " + duration(d.shortest)
	case d.limit != 0 && d.elastic && d.closes != fsm.Never:
		length = "for up to " + duration(d.limit)
	case d.limit != 0:
		length = "for " + duration(d.limit)
	}
	return sentence("It needs %s, %s, in partition %s", d.wants(), length, d.partition.Name)
}

func (f *Forecast) explainSwitches(job *fsm.Job, d *demand) string {
	asked := d.resources.MaxSwitches
	if asked == 0 || d.maxNodes == 1 || !d.site.network.hasSwitches() {
		return ""
	}
	under := "under at most " + agree(int(asked), "1 leaf switch", fmt.Sprint(asked, " leaf switches"))
	switch at := d.relaxesAt(job.EligibleTime); {
	case d.switches == 0:
		return sentence("It has waited %s to be %s, and no longer insists", duration(d.figures.SwitchWait), under)
	case at != fsm.Never:
		return sentence("It wants to be %s, and stops insisting %s", under, when(at, f.now))
	}
	return sentence("It must be %s, however long that takes", under)
}

// explainNodes says what stands between the job and each node of its partition.
func (f *Forecast) explainNodes(s *assessment) (sentences []string) {
	p, d := f.pass, s.demand
	end, _, ok := d.span(p.now)
	if !ok {
		return nil
	}
	// The job's own reserved start, and those of the jobs behind it, are not in its way.
	var behind []*booking
	if i := slices.Index(p.booked.all, s.booking); i >= 0 {
		behind = slices.DeleteFunc(slices.Clone(p.booked.all[i:]), func(b *booking) bool { return b.kind != reserved })
	}
	for _, b := range behind {
		p.time.change(b.job, b.start, b.until, b.holdings, b.demand.seats, resource.Vector.Plus)
		defer p.time.change(b.job, b.start, b.until, b.holdings, b.demand.seats, resource.Vector.Minus)
	}

	var found findingCounts
	var willing []int32
	for _, machine := range d.partition.Machines {
		node := int32(machine.Index)
		if why, is := f.obstacleOn(d, node, end, behind); is {
			found.add(node, why)
		} else {
			willing = append(willing, node)
		}
	}
	for _, clause := range found.clauses(p.site) {
		sentences = append(sentences, sentence("%s", clause))
	}
	if offers := p.gather(d, willing, p.now, end, nil); len(offers) > 0 {
		text := fmt.Sprintf("%s %s room for it now (%s)", count(len(willing), "node"), agree(len(willing), "has", "have"), p.site.shortHostList(willing))
		if sum := sumOffers(offers); sum.nodes >= d.minNodes && sum.required == d.required && !d.suffice(offers, d.switches) {
			text += ", but " + d.shortfall(offers, d.switches)
		}
		if d.totals.Nodes > 1 || d.maxNodes > 1 {
			text = strings.Replace(text, "for it", "for a part of it", 1)
		}
		sentences = append(sentences, sentence("%s", text))
	}
	return sentences
}

// obstacleOn returns why a node takes no part of a job that would run from now until an end.
func (f *Forecast) obstacleOn(d *demand, node int32, end int64, ignored []*booking) (finding, bool) {
	p := f.pass
	if why, is := d.unfit(node); is {
		return why, true
	}
	if !p.up.has(node) {
		state, _ := f.outage(node)
		return plain("is", "are", "%s", state), true
	}
	if p.barredFrom(&d.base, node) && !p.spares.set.has(node) {
		return plain("is", "are", "in a block that has a spare"), true
	}
	if p.barredFrom(&d.base, node) {
		return finding{one: "is kept back as a spare", many: "are kept back as spares"}, true
	}
	if sortedHas(d.avoided, node) && sortedHas(d.lacking, node) {
		return plain("is", "are", "avoided, since a path that the job needs failed there"), true
	}
	if sortedHas(d.avoided, node) {
		return plain("is", "are", "avoided, since the job failed there and no launch has succeeded there since"), true
	}
	if _, why := d.offer(node, p.time.window(node, p.now, end, d.access())); why == noObstacle {
		if !p.admitsToBlock(d, node, p.now, end) {
			return f.closedBlock(d, node, end, ignored), true
		}
		if t := p.otherUserOn(&d.base, node, p.now, end); t != nil {
			return t.describe(p.now), true
		}
		if f.wakesTooLate(d, node, end) {
			return plain("is", "are", "asleep, and the job could run into time that is reserved if waking takes %s", duration(p.sleepers.longest)), true
		}
		return finding{}, false
	}
	row := &p.time.rows[node]
	if _, why := d.offer(node, row.steps[0].free); why != noObstacle {
		return d.describe(why, node, row.steps[0].free, true), true
	}
	if own := p.time.ownPartOf(d, node); own != nil {
		free := row.steps[0].free
		free.CPUs = min(free.CPUs, own.part.leftAt(p.now))
		if _, why := d.offer(node, free); why != noObstacle {
			return plain("has", "have", "%d of the reservation's %s free", free.CPUs, count(own.CPUs, "CPU")), true
		}
	}
	for _, exclusion := range row.exclusions {
		if !exclusion.bars(p.now, end, d.reservation) || d.access().borrows(&exclusion) {
			continue
		}
		if exclusion.claimer != nil {
			return plain("is", "are", "kept for job %s", label(exclusion.claimer)), true
		}
		return f.describeReserved(&exclusion), true
	}
	for _, b := range f.bookingsByNode[node] {
		if b.kind == reserved && b.start < end && !slices.Contains(ignored, b) {
			return plain("is", "are", "reserved for job %s, which starts %s", label(b.job), soon(b.start, p.now)), true
		}
	}
	return plain("is", "are", "reserved for other jobs"), true
}

// explainQueue names the jobs that are ahead and could use the same nodes.
func (f *Forecast) explainQueue(job *fsm.Job, s *assessment) string {
	type rival struct {
		job  *fsm.Job
		rank rank
		qos  string
	}
	var rivals []rival
	counted := map[uint64]bool{job.Id: true}
	p := f.pass
	ahead := func(c *cursor) bool { return c.rank.before(&s.rank) && c.competes(&s.demand.base) && p.mayFit(c) }
	p.eachWaiting(p.cursors, ahead, func(w *cursor) bool {
		if len(rivals) >= mostCounted && rivals[mostListed].rank.before(&w.rank) {
			return false
		}
		for c, more, taken := *w, true, 0; more && c.rank.before(&s.rank); more = p.nextJob(&c) {
			taken++
			if taken > mostListed && len(rivals) >= mostCounted {
				break
			}
			if !counted[c.job.Id] {
				counted[c.job.Id], rivals = true, append(rivals, rival{c.job, c.rank, c.class.QOS})
			}
		}
		return true
	})
	if len(rivals) == 0 {
		return sentence("It is first in line for these nodes, with priority %d", s.Priority)
	}
	slices.SortFunc(rivals, func(a, b rival) int { return a.rank.compare(b.rank) })
	var names []string
	for _, r := range rivals[:min(len(rivals), mostListed)] {
		edge := fmt.Sprint("priority ", r.rank.priority())
		switch {
		case r.rank.tier > s.rank.tier:
			edge = fmt.Sprint("tier ", r.rank.tier)
		case r.rank.preemptDepth > s.rank.preemptDepth:
			edge = "QOS " + r.qos
		case r.rank.guarded:
			edge = "has waited " + duration(f.now-r.rank.eligible)
		}
		names = append(names, fmt.Sprintf("%s (%s, %s)", label(r.job), r.job.Owner.GetName(), edge))
	}
	howMany, lead := count(len(rivals), "job"), ": "
	if len(rivals) > mostListed {
		lead = ", first "
	}
	if len(rivals) >= mostCounted {
		howMany = "at least " + count(mostCounted, "job")
	}
	return sentence("Its priority is %d, and %s %s ahead of it for these nodes%s%s", s.Priority, howMany, agree(len(rivals), "is", "are"), lead, listed(names))
}

func (f *Forecast) explainStart(s *assessment) string {
	pl := s.placement
	if pl == nil {
		if s.demand.closes != fsm.Never && !s.demand.repeats {
			return sentence("Unless jobs end early, it cannot finish by %s", utc(s.demand.closes))
		}
		return ""
	}
	// The running jobs that it waits for: the last to end, or all that have no limit.
	var awaited []*fsm.Job
	inTheWay := f.pass.inTheWayOn(pl.demand, f.pass.site.setOf(pl.nodes()))
	for _, m := range f.pass.time.ends {
		if !m.dropped && m.at <= pl.start && m.at >= min(pl.start, horizon) && inTheWay(&m) {
			awaited = append(awaited, m.job)
		}
	}
	at := when(pl.start, f.now)
	switch {
	case len(awaited) > 0 && pl.start >= horizon:
		at = fmt.Sprintf("at an unknown time, since %s there %s no time limit", jobList(awaited), agree(len(awaited), "has", "have"))
	case len(awaited) > 0:
		at += fmt.Sprintf(", when %s must have ended", jobList(awaited))
	}
	if s.booking == nil {
		return sentence("It has no reserved start; the first gap for it is on %s %s", s.Nodes, at)
	}
	return sentence("It has a reserved start on %s %s", s.Nodes, at)
}
