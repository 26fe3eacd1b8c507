package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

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
	v := f.waitCauseOf(d)
	if detail := f.detailOf(d); detail != "" {
		sentences = append(sentences, detail)
	}
	switch stop := f.blockingLimitOn(d, o); {
	case b != nil && b.kind == waking:
		sentences = append(append(sentences, f.wakingDetail(b)), f.explainWaking(b)...)
	case b != nil:
		replacements := slices.DeleteFunc(b.nodes(), func(node int32) bool { return sortedHas(d.named, node) })
		if len(replacements) == 0 {
			break
		}
		sentences = append(sentences, sentence("It gets %s %s, or another node if that is free sooner", p.site.shortHostList(replacements), when(b.start, f.now)))
		if spares := sparesOf(d.partition); spares > 0 && len(b.victims) == 0 && v.detail == "" {
			sentences = append(sentences, sentence("Partition %s should have %s, but none that suits the job is free", d.partition.Name, count(spares, "spare")))
		}
	case stop != nil:
		sentences = append(sentences, stop.detail)
	case p.booked.throttled(job):
		sentences = append(sentences, sentence("Its array may run only %s at a time", count(f.view.Array(job.ArrayId).Throttle, "task")))
	case v.runnable:
		if text := f.explainRejection(job, d); text != "" {
			sentences = append(sentences, text)
		}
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
	for job := range f.view.Keeping() {
		b := f.pass.booked.jobs[job.Id].first
		if (b == nil || b.kind != starting) && slices.ContainsFunc(f.view.HealthyKept(job), func(kept *rpc.Allocation) bool { return kept.Node == name }) {
			sentences = append(sentences, sentence("Job %s keeps its part of it in order to resume, until %s at the latest", label(job), utc(job.KeepsUntil())))
		}
	}
	return sentences
}

// setAsideFor returns a job whose attempt is still ending, and that is to get a node as a replacement, or nil.
func (f *Forecast) setAsideFor(node int32) *fsm.Job {
	for _, e := range f.pass.time.rows[node].exclusions {
		if e.claimer.GetRun() != nil {
			return e.claimer
		}
	}
	return nil
}
