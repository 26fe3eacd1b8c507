package sched

import (
	"cmp"
	"fmt"

	"github.com/quorate/quorate/fsm"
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
	p.victims.exempt = append(p.victims.exempt, v)
	p.wakeAt(until)
	return true
}

// explainExemptions names the jobs in a demand's way that it could preempt if they had run for longer.
func (f *Forecast) explainExemptions(d *demand, o *owner) string {
	p := f.pass
	if !p.victims.known {
		p.findVictims()
	}
	var jobs []*fsm.Job
	first, inTheWay := int64(fsm.Never), p.inTheWayOn(d, d.pool.set)
	for _, v := range p.victims.exempt {
		if until := p.exemptUntil(v.job); until < v.at && p.outranks(d, o.preemptsAs(), v.victimClass) && (inTheWay(v.release) || v.holdsSeatsOf(d)) {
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
