package sched

import "github.com/quorate/quorate/fsm"

// The leader runs only so many of controller_prolog at once. An attempt that waited for its turn would be charged meanwhile,
// and would run past the end that it was planned with. So such a start is deferred: the pass books it, which keeps its
// resources from the jobs behind it, but leaves it out of the Schedule. A later pass plans it afresh.

// mostDeferred is how many of one user's starts a pass defers. It passes over that user's other jobs.
const mostDeferred = 1024

// prologLog counts the prologs that run or that a pass has called for, and the starts that it has deferred.
type prologLog struct {
	total            int
	ofUser, deferred map[uint32]int // by uid; nil until the pass wants one
}

// admit counts the prolog of a job's start, or else that the start is deferred. A job that resumes is never deferred, since it
// keeps its nodes only for a time.
func (l *prologLog) admit(view *fsm.State, job *fsm.Job) bool {
	if view.Config().GetControllerProlog() == "" {
		return true
	}
	if l.ofUser == nil {
		l.ofUser, l.deferred = map[uint32]int{}, map[uint32]int{}
		for due := range view.DuePrologs() {
			l.count(due)
		}
	}
	if uid := job.Owner.Uid; !job.Resumes() && (l.total >= fsm.MostHooks || l.ofUser[uid] >= fsm.MostHooksOfOneUser) {
		l.deferred[uid]++
		return false
	}
	l.count(job)
	return true
}

func (l *prologLog) count(job *fsm.Job) {
	l.total++
	l.ofUser[job.Owner.Uid]++
}

// passesOver reports whether the pass has deferred as many starts of a job's owner as it may.
func (l *prologLog) passesOver(job *fsm.Job) bool {
	return len(l.deferred) > 0 && l.deferred[job.Owner.Uid] >= mostDeferred
}

func explainDeferral() string {
	return sentence("It waits for its turn at controller_prolog, which runs for at most %d of one user's jobs at a time, and %d in all",
		fsm.MostHooksOfOneUser, fsm.MostHooks)
}
