package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
)

// exemptUntil returns when a running job will have run for long enough to be preempted.
func (p *pass) exemptUntil(job *fsm.Job) int64 {
	exemption := cmp.Or(p.view.Accounts().Qos(job.Shape.QOS).GetPreemptExemptTime(), p.site.Config.GetPreemptExemptTime())
	if fsm.Span(exemption) <= 0 {
		return 0
	}
	return after(fsm.Nanos(job.LastAttempt().StartTime), fsm.Span(exemption))
}

// exempts reports whether a running job may not be preempted yet. If so, the pass wakes when it may.
func (p *pass) exempts(v *victim) bool {
	until := p.exemptUntil(v.job)
	if until <= p.now {
		return false
	}
	v.exempt, p.victims.exempt = true, append(p.victims.exempt, v)
	p.wakeAt(until)
	return true
}

// explainExemptions names the jobs on a demand's nodes or seats that it could preempt if they had run for longer.
func (f *Forecast) explainExemptions(d *demand, o *owner) string {
	onNodes := f.pass.inTheWayOn(d, d.pool.set)
	return f.describeExempt(d, o, func(v *victim) bool { return onNodes(v.release) || v.holdsSeatsOf(d) })
}

// explainExemptHolders does the same for the jobs that hold a limit.
func (f *Forecast) explainExemptHolders(d *demand, o *owner, over *violation) string {
	if e := over.excess; over.Scope == "" || e == nil || e.InUse == 0 || e.Measure == accounts.HeldAtLeast || e.Measure >= accounts.RunningTime {
		return ""
	}
	return f.describeExempt(d, o, func(v *victim) bool { return slices.Contains(f.view.Scopes(v.job), over.Scope) })
}

func (f *Forecast) describeExempt(d *demand, o *owner, inTheWay func(*victim) bool) string {
	p := f.pass
	if !p.victims.known {
		p.findVictims()
	}
	var jobs []*fsm.Job
	first := int64(fsm.Never)
	for _, v := range p.victims.exempt {
		if until := p.exemptUntil(v.job); until < v.at && p.outranks(d, o.preemptsAs(), v.victimClass) && inTheWay(v) {
			jobs, first = append(jobs, v.job), min(first, until)
		}
	}
	if len(jobs) == 0 {
		return ""
	}
	ends := fmt.Sprintf(agree(len(jobs), "that ends %s", "the first exemption ends %s"), when(first, f.now))
	return sentence("It may not preempt %s yet, which %s exempt for the first part of %s run; %s",
		jobList(jobs), agree(len(jobs), "is", "are"), agree(len(jobs), "its", "their"), ends)
}
