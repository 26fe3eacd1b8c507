package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// explainPower says where a node stands in power saving, if that applies to it.
func (f *Forecast) explainPower(name string) (sentences []string) {
	record := f.view.Node(name)
	power := record.GetPower()
	if power == nil {
		return nil
	}
	say := func(format string, args ...any) { sentences = append(sentences, sentence(format, args...)) }
	since := utc(fsm.Nanos(power.Time))
	switch power.Stage {
	case rpc.PowerStage_POWER_STAGE_POWERING_UP:
		if deadline := when(fsm.Nanos(power.Deadline), f.now); power.Failure != "" { // It is down already.
			say("It has been powering up since %s, and is powered down again unless it has joined %s (resume_timeout)", since, deadline)
		} else {
			say("It has been powering up since %s, and is set down unless it has joined %s (resume_timeout)", since, deadline)
		}
	case rpc.PowerStage_POWER_STAGE_POWERING_DOWN:
		if power.Deadline == nil {
			say("It has been powering down since %s, and the site's program has yet to end", since)
		} else {
			say("It has been powering down since %s, and can be woken again %s at the latest", since, when(fsm.Nanos(power.Deadline), f.now))
		}
	case rpc.PowerStage_POWER_STAGE_POWERED_DOWN:
		switch {
		case record.Hello == nil:
			say("It is asleep, and has never joined")
		case record.Responding:
			say("It has counted as asleep since %s, though its agent still responds; suspend_program should have stopped that", since)
		default:
			say("It has been asleep since %s", since)
		}
	default:
		if text := f.explainStayingAwake(record); text != "" {
			say("%s", text)
		}
	}
	if power.Failure != "" && power.Stage != rpc.PowerStage_POWER_STAGE_POWERING_UP { // Otherwise it is the node's reason.
		say("The site's program for its power last failed: %s", power.Failure)
		if at := f.view.SleepsAt(record); record.Sleeping() && at != fsm.Never {
			say("It may still have power, so unless a job comes it is powered down again %s", when(max(at, f.now), f.now))
		}
	}
	if power.Request == rpc.PowerRequest_POWER_REQUEST_UP {
		say("It is to be woken as soon as it can be")
	}
	return sentences
}

// explainStayingAwake says when a node that is awake will be put to sleep, or why not.
func (f *Forecast) explainStayingAwake(record *fsm.Node) string {
	at, busy := f.view.SleepsAt(record), len(f.view.Assignments(record.Name)) > 0
	requested := record.State().Has(fsm.NodePowerDownRequested)
	switch {
	case busy && requested:
		return "It is put to sleep once its jobs have ended, as " + record.Power.RequestedBy.Actor + " has asked"
	case busy || record.State().Has(fsm.NodeRebooting):
		return ""
	case at == fsm.Never:
		return "It has no idle_time, so only an operator puts it to sleep"
	}
	if why := f.whyStaysAwake(record); why != "" {
		return "It stays awake, because " + why
	}
	if requested {
		return "It is about to be put to sleep, as " + record.Power.RequestedBy.Actor + " has asked"
	}
	return "Unless a job comes, it is put to sleep " + when(at, f.now) + ", after an idle_time of " + duration(int64(f.view.PowerTerms(record.Name).IdleTime))
}

// sleepingOf returns those of a booking's nodes that are not awake.
func (f *Forecast) sleepingOf(b *booking) []int32 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(b.nodes())), func(node int32) bool { return !f.pass.sleepers.has(node) })
}

// wakingDetail says in one sentence what a job waits for whose nodes are being woken.
func (f *Forecast) wakingDetail(b *booking) string {
	return sentence("It waits for %s to power up", f.pass.site.shortHostList(f.sleepingOf(b)))
}

// explainWaking adds the figures to wakingDetail.
func (f *Forecast) explainWaking(b *booking) (sentences []string) {
	var stages findingCounts
	failed := f.resumeHasFailed()
	for _, node := range f.sleepingOf(b) {
		switch power := f.view.Node(f.pass.site.Machines[node].Name).Power; {
		case power.Stage == rpc.PowerStage_POWER_STAGE_POWERING_UP:
			stages.add(node, plain("has", "have", "been powering up since %s", utc(fsm.Nanos(power.Time))))
		case power.Stage == rpc.PowerStage_POWER_STAGE_POWERING_DOWN:
			stages.add(node, plain("must", "must", "first finish powering down"))
		case failed:
			stages.add(node, plain("is", "are", "to be woken after a pause, since resume_program has just failed for another"))
		case f.view.Config().Power.ResumeRate > 0:
			stages.add(node, plain("is", "are", "to be woken in turn, at %d a minute (resume_rate)", f.view.Config().Power.ResumeRate))
		default:
			stages.add(node, plain("is", "are", "about to be woken"))
		}
	}
	for _, clause := range stages.clauses(f.pass.site) {
		sentences = append(sentences, sentence("%s", clause))
	}
	return append(sentences,
		sentence("It starts on %s once %s awake, or on other nodes if those are free sooner; the wait is not part of its run time",
			f.pass.site.shortHostList(slices.Sorted(slices.Values(b.nodes()))), agree(len(b.holdings), "that is", "they are")),
		sentence("A node that has not come %s is set down (resume_timeout), and the job then goes elsewhere", when(b.start, f.now)))
}

// resumeHasFailed reports whether resume_program has just failed for some node. The leader then holds further runs back.
func (f *Forecast) resumeHasFailed() bool {
	for name := range f.view.OutOfService() {
		if power := f.view.Node(name).Power; power.GetStage() == rpc.PowerStage_POWER_STAGE_POWERING_UP && power.Failure != "" {
			return true
		}
	}
	return false
}

// wakesTooLate reports whether only the time that it takes to wake a node keeps it from a job that would end at a time.
func (f *Forecast) wakesTooLate(d *demand, node int32, end int64) bool {
	p := f.pass
	if !p.sleepers.has(node) {
		return false
	}
	_, why := d.offer(node, p.time.window(node, p.now, p.sleepers.delay(d, end), d.access()))
	return why != noObstacle
}
