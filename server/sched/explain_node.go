package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// ExplainNode says why a node of the Layout is not full.
func (f *Forecast) ExplainNode(name string) *rpc.NodeExplanation {
	p := f.lock()
	defer f.mu.Unlock()
	machine := p.site.Machine(name)
	node := int32(machine.Index)
	e := &rpc.NodeExplanation{Node: name}
	if !p.up.has(node) {
		state, particulars := f.outage(node)
		e.Sentences = []string{sentence("It takes no new jobs, because it is %s%s", state, particulars)}
		e.Sentences = slices.Concat(e.Sentences, explainSilence(f.view, []string{name}), f.explainPower(name))
		return e
	}
	if !p.sleepers.has(node) {
		e.Sentences = []string{f.explainLoad(node)}
	}
	e.Sentences = slices.Concat(e.Sentences, f.explainPower(name), f.explainBlock(node))
	if !slices.ContainsFunc(p.site.Partitions, func(partition *layout.Partition) bool { return partition.Has(machine) }) {
		e.Sentences = append(e.Sentences, "It is in no partition, so no job can ask for it.")
		return e
	}

	for _, partition := range p.site.Partitions {
		if partition.Has(machine) && !startsJobs(partition) {
			e.Sentences = append(e.Sentences, sentence("Its partition %s starts no jobs", partition.Name))
		}
	}
	closed := "No job would start on it now."
	if partition, text := f.explainSpare(node); partition != "" {
		e.SpareOf, e.Sentences, closed = partition, append(e.Sentences, text), "No ordinary job would start on it now."
	}
	e.Sentences = append(e.Sentences, f.explainKept(node)...)
	if tenant := f.explainTenant(node); tenant != nil {
		e.Sentences, closed = append(e.Sentences, tenant...), "No job of another user would start on it now."
	}
	if job := f.setAsideFor(node); job != nil {
		e.ReservedFor = job.Id
		e.Sentences = append(e.Sentences, sentence("It is set aside for job %s, which has lost a node and resumes once its attempt has ended everywhere", label(job)))
	}
	for _, exclusion := range p.time.rows[node].exclusions {
		if r := exclusion.reservation; r != nil {
			if exclusion.from <= p.now && exclusion.part == nil {
				closed = "No job from outside that reservation would start on it now."
			}
			what := "It is"
			if exclusion.part != nil {
				what = "It has " + count(exclusion.CPUs, "CPU")
			}
			e.Sentences = append(e.Sentences, sentence("%s in reservation %s, for %s, %s", what, r.Name, audience(r), f.period(r)))
		}
	}
	if i := slices.IndexFunc(f.bookingsByNode[node], func(b *booking) bool { return b.kind != starting || b.deferred }); i >= 0 {
		b := f.bookingsByNode[node][i]
		e.ReservedFor = b.job.Id
		if b.start < horizon {
			e.ReservedTime = fsm.Timestamp(b.start)
		}
		text := fmt.Sprintf("It is reserved for job %s, which needs %s and starts %s", label(b.job), b.demand.wants(), when(b.start, p.now))
		switch {
		case b.deferred:
			text = fmt.Sprintf("It is reserved for job %s, which waits for its turn at controller_prolog", label(b.job))
		case b.kind == waking:
			text += " at the latest, once its nodes are awake"
		case len(b.victims) > 0:
			text += ", once " + jobList(b.victims) + agree(len(b.victims), " has ended", " have ended")
		}
		e.Sentences = append(e.Sentences, sentence("%s", text))
	}
	if p.time.rows[node].steps[0].free.CPUs > 0 {
		e.Sentences = append(e.Sentences, f.explainWaiters(node)...)
	}
	if p.sleepers.has(node) {
		if p.sleepers.readiness[node] != isWaking {
			e.Sentences = append(e.Sentences, "A job that finds no room on nodes that are awake has it woken.")
		}
		return e
	}
	e.Openings = f.openings(machine)
	for _, opening := range e.Openings {
		e.Sentences = append(e.Sentences, f.explainOpening(opening))
	}
	if len(e.Openings) == 0 {
		e.Sentences = append(e.Sentences, closed)
	}
	return e
}

// outage says how a node is out of service, in a word or two and then with particulars.
func (f *Forecast) outage(node int32) (words, particulars string) {
	marked := func(mark *rpc.NodeMark) string {
		return fmt.Sprintf(", by %s since %s: %s", cmp.Or(mark.Actor, "the cluster"), utc(fsm.Nanos(mark.Time)), mark.Reason)
	}
	record := f.view.Node(f.pass.site.Machines[node].Name)
	switch state := record.State(); {
	case state.Has(fsm.NodeDown):
		return "down", marked(record.Down)
	case state.Has(fsm.NodeRebooting):
		return "rebooting", marked(record.Reboot.Request)
	case state.Has(fsm.NodeDrained | fsm.NodeDrainingForReboot | fsm.NodeDrainingToPowerDown):
		return "drained", marked(record.Draining())
	case record.Sleeping() && state.Has(fsm.NodePowerDownRequested):
		return "to be powered down", ""
	case record.Sleeping():
		return "backing off after failures", "; that ends " + when(record.BackoffUntil, f.now)
	case !state.Has(fsm.NodeJoined):
		return "not joined", ": it is configured, but its agent has never connected"
	case state.Has(fsm.NodeGivenUp):
		return "not responding", ", and was given up at " + utc(fsm.Nanos(record.GivenUp.Time))
	case !state.Has(fsm.NodeResponding):
		return "not responding", ""
	default:
		return "backing off after failures", "; that ends " + when(record.BackoffUntil, f.now)
	}
}

func (f *Forecast) explainLoad(node int32) string {
	whole, free := f.pass.site.nodes[node].Vector, f.pass.time.rows[node].steps[0].free
	var jobs []*fsm.Job
	for _, assignment := range f.view.Assignments(f.pass.site.Machines[node].Name) {
		jobs = append(jobs, f.view.Job(assignment.JobId))
	}
	for _, b := range f.bookingsByNode[node] {
		if b.kind == starting {
			jobs = append(jobs, b.job)
		}
	}
	if len(jobs) == 0 {
		return sentence("It is idle, with %s", describeAmount(whole.CPUs, whole.MemoryMB, whole.GPUs.Len()))
	}
	left := []string{
		fmt.Sprintf("%d of %s", max(0, free.CPUs), count(whole.CPUs, "CPU")),
		fmt.Sprintf("%s of %s of memory", size(free.MemoryMB), size(whole.MemoryMB)),
	}
	if whole.GPUs != 0 {
		left = append(left, fmt.Sprintf("%d of %s", f.pass.site.nodes[node].wholeGPUs(free).Len(), count(whole.GPUs.Len(), "GPU")))
	}
	return sentence("It runs %s, and has %s free", jobList(jobs), listed(left))
}

func describeAmount(cpus, memory int64, gpus int64) string {
	parts := []string{count(cpus, "CPU"), size(memory) + " of memory"}
	if gpus > 0 {
		parts = append(parts, count(gpus, "GPU"))
	}
	return listed(parts)
}

// explainWaiters says why the waiting jobs leave a node's free CPUs alone.
func (f *Forecast) explainWaiters(node int32) (sentences []string) {
	type cause struct {
		finding
		jobs  int
		first *fsm.Job
	}
	var causes []*cause
	queue := f.waiters()
	for _, w := range queue.first {
		why := f.whyNotOn(w.demand.at(w.job.EligibleTime, f.now), node)
		i := slices.IndexFunc(causes, func(c *cause) bool { return c.one == why.one })
		if i < 0 {
			i = len(causes)
			if i == mostFindings {
				continue
			}
			causes = append(causes, &cause{finding: why, first: w.job})
		}
		causes[i].jobs += int(w.records)
	}
	for _, c := range causes {
		sentences = append(sentences, sentence("%s %s (%s%s)",
			count(c.jobs, "waiting job"), agree(c.jobs, c.one, c.many), agree(c.jobs, "job ", "the first is "), label(c.first)))
	}
	if queue.others > 0 {
		sentences = append(sentences, sentence("%s %s behind those", count(queue.others, "waiting job"), agree(queue.others, "ranks", "rank")))
	}
	var jobs int
	var one *fsm.Job
	for _, stopped := range queue.stopped {
		if stopped.pool.set.has(node) {
			jobs, one = jobs+stopped.count, cmp.Or(one, stopped.one)
		}
	}
	if jobs > 0 {
		sentences = append(sentences, sentence("%s %s stopped by a limit of an account or QOS (%s%s)",
			count(jobs, "waiting job"), agree(jobs, "is", "are"), agree(jobs, "job ", "one is "), label(one)))
	}
	switch {
	case len(sentences) > 0:
	case len(queue.stopped) > 0:
		return []string{"No waiting job can use it."}
	default:
		return []string{"No job waits for resources."}
	}
	return sentences
}

// whyNotOn returns why the demand's jobs do not start on a node.
func (f *Forecast) whyNotOn(d *demand, node int32) finding {
	p := f.pass
	if !d.partition.Has(p.site.Machines[node]) {
		return plain("is", "are", "in another partition")
	}
	switch d.rulesOut(node) {
	case excluded:
		return plain("excludes", "exclude", "it")
	case notNamed:
		return plain("names", "name", "other nodes")
	case lacksFeature:
		return plain("needs", "need", "features that it lacks")
	case outsideReservation:
		return plain("is", "are", "for a reservation of other nodes")
	case outsideBlocks:
		return plain("needs", "need", "nodes that are in a block")
	case otherShape:
		return plain("needs", "need", "more sockets, cores or threads than it has")
	case smallDisk:
		return plain("needs", "need", "a larger temporary disk")
	default:
	}
	has := "has"
	_, why := d.offer(node, p.site.nodes[node].Vector)
	if why == noObstacle {
		has = "has free"
		_, why = d.offer(node, p.time.rows[node].steps[0].free)
	}
	switch {
	case why == notEmpty:
		return plain("needs", "need", "whole nodes")
	case why != noObstacle:
		lacking := map[obstacle]string{
			fewCPUs: "CPUs", fewGPUs: d.gpuNoun() + "s", littleMemory: "memory", littleGres: "of a generic resource", wrongSockets: "on the right sockets",
		}
		return plain("needs", "need", "more %s than it %s", lacking[why], has)
	case p.barredFrom(&d.base, node) && !p.spares.set.has(node):
		return plain("needs", "need", "the whole of its block, which has a spare")
	case p.barredFrom(&d.base, node):
		return plain("cannot", "cannot", "be preempted, and so may not use a spare")
	case p.otherUserOn(&d.base, node, p.now, p.now+1) != nil:
		return plain("may", "may", "not share it with another user's jobs")
	case sortedHas(d.avoided, node) && sortedHas(d.lacking, node):
		return plain("needs", "need", "a path that failed on it")
	case sortedHas(d.avoided, node):
		return plain("has", "have", "failed on it, and no launch has succeeded on it since")
	}
	if why, is := f.whyBlocksKeepOut(d, node); is {
		return why
	}
	v := f.waitCauseOf(d)
	if v.whyNodeUnused == nil {
		excuse := f.whyNodeUnused(d, v)
		v.whyNodeUnused = &excuse
	}
	return *v.whyNodeUnused
}

// whyNodeUnused returns why the demand's jobs wait although some node has room for a part of one.
func (f *Forecast) whyNodeUnused(d *demand, v *waitCause) finding {
	p := f.pass
	switch {
	case v.reason == rpc.JobReason_JOB_REASON_LICENSES:
		return plain("waits", "wait", "for licences")
	case v.reason == rpc.JobReason_JOB_REASON_RESERVATION:
		return plain("waits", "wait", "for reservation %s", d.resources.Reservation)
	case !v.runnable:
		return plain("needs", "need", "nodes that are out of service")
	}
	var offers []offer
	for _, node := range p.inOpenBlocks(d, p.open(d), p.now, p.now+1) {
		if o, why := d.offer(node, p.time.rows[node].steps[0].free); why == noObstacle && !p.barredFrom(&d.base, node) {
			offers = append(offers, o)
		}
	}
	switch {
	case d.suffice(offers, d.switches):
		return plain("would", "would", "run into time that is reserved")
	case d.termsInWords() != nil && d.termsShortfall(offers, d.switches) != "":
		return plain("needs", "need", "%s", listed(d.termsInWords()))
	case d.blockShortfall(offers, d.switches) != "":
		return plain("needs", "need", "%s", d.blockNeed())
	case d.metBy(sumOffers(offers)) && p.site.network.hasSwitches():
		return plain("needs", "need", "%s closer together than the free ones", count(max(2, d.totals.Nodes), "node"))
	case d.totals.Nodes > 1:
		return plain("needs", "need", "%s at once", count(d.totals.Nodes, "node"))
	}
	return plain("needs", "need", "%s at once", d.wants())
}
