package sched

import (
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// Two guards keep jobs from waiting for ever. Each gives a job one score, above any sum of the factors, so that guarded
// jobs go first and the oldest of them first of all.
//
// small_area_guard takes every job that has waited so long. That suits an order by size, but would let a flood of old
// jobs outrank fairshare. So the wait guard takes one job of each user in a partition, the oldest, and no other until that
// has ended. The state remembers it (fsm.GuardedAttempt). A user who floods then has a pause without the guard.

const (
	defaultWaitGuard = 72 * time.Hour
	// A user floods who has had more than this share of the usage, or whose waiting jobs ask for more than this share of
	// what the partition can do in the guard's time. Each guarded job has waited for that time, so nobody else can get
	// more than this share of the partition through the guard.
	floodShare = 0.5
)

// floodPause returns how long a user who floods does without the guard after each guarded job. By default that is a day.
func (w *weights) floodPause() int64 { return max(1, w.waitGuard/3) }

// guardTimes returns the waits after which the two guards act, or Never.
func guardTimes(config *rpc.PriorityConfig, view *fsm.State) (smallArea, wait int64) {
	smallArea, wait = fsm.Never, fsm.Never
	if config.GetSmallArea() > 0 {
		smallArea = fsm.Span(config.GetSmallAreaGuard())
	}
	switch {
	case view.AtVersion1(): // Its state cannot remember what the guard has started.
	case fsm.Span(config.GetWaitGuard()) > 0:
		wait = fsm.Span(config.GetWaitGuard())
	case config.GetWaitGuard() == nil && config.GetSmallArea() == 0 && config.GetFairshare()|config.GetSize()|config.GetAssociation() != 0:
		wait = int64(defaultWaitGuard)
	}
	return smallArea, wait
}

// guard puts a job ahead of all that are not guarded, unless an operator has put those further ahead.
func (w *weights) guard(r *rank) {
	if r.score < w.guarded {
		r.score, r.guarded = w.guarded, true
	}
}

// userQueue is one user's waiting jobs in one partition.
type userQueue struct {
	uid       uint32
	partition string
}

// guardedJob is the job of a userQueue that the wait guard takes, from some time on.
type guardedJob struct {
	job      uint64
	eligible int64
	from     int64   // or Never while the user's last guarded job runs
	work     float64 // what the user's waiting jobs ask for, as far as it was counted
	active   bool    // that time has come
	started  bool    // in this pass
}

func (g *guardedJob) is(job uint64) bool { return g != nil && g.active && g.job == job }

// chooseGuarded finds the job of each userQueue that the wait guard takes, and raises its cursors.
func (p *pass) chooseGuarded() {
	if p.weights.waitGuard == fsm.Never {
		return
	}
	p.guarded = map[userQueue]*guardedJob{}
	couldRun, gaps := map[*base]bool{}, p.findGaps()
	for _, run := range p.runs {
		if c := p.oldestGuardable(run, p.guarded[queueOf(run)], couldRun, gaps); c != nil {
			p.guarded[queueOf(run)] = &guardedJob{job: c.rank.job, eligible: c.rank.eligible, from: afterWait(c.rank.eligible, p.weights.waitGuard)}
		}
	}
	p.pauseGuards()
	for _, run := range p.runs {
		g := p.guarded[queueOf(run)]
		if g == nil {
			continue
		}
		p.wakeAt(g.from)
		g.active = g.from <= p.now
		for i := 0; g.active && i < len(run); i++ {
			if run[i].rank.job == g.job {
				p.weights.guard(&run[i].rank)
			}
		}
	}
}

func queueOf(run []cursor) userQueue {
	return userQueue{run[0].class.Owner.Uid, run[0].class.Partition}
}

// pauseGuards holds the guard back from the users whose last guarded job still runs, and for a time after that from those who flood.
func (p *pass) pauseGuards() {
	for _, run := range p.runs {
		q, partition := queueOf(run), run[0].base.partition
		g := p.guarded[q]
		if g == nil || g.from > p.now || run[0].base.attracted {
			continue
		}
		last := p.view.GuardedAttempt(q.uid, q.partition)
		switch pauseEnd := after(last.GetEndTime(), p.weights.floodPause()); {
		case last == nil:
		case last.EndTime == 0 && p.view.Job(last.JobId).GetRun() != nil:
			g.from = fsm.Never
		case pauseEnd > p.now:
			most := floodShare * p.site.partitionCPUs[partition.Name] * float64(p.weights.waitGuard)
			g.work = p.addWork(g.work, run, most)
			if g.work > most || p.usageShare(&run[0].class.owner, partition) > floodShare {
				g.from = pauseEnd
			}
		}
	}
}

// addWork adds the CPUs times the time limits of a run's jobs to a sum, until that is above the most that matters. A job
// without a limit counts for the guard's time, and each array of a group for as many tasks as the first.
func (p *pass) addWork(sum float64, run []cursor, most float64) float64 {
	for i := 0; i < len(run) && sum <= most; i++ {
		c := &run[i]
		length := c.shortest
		if length == fsm.Never {
			length = p.weights.waitGuard
		}
		sum += float64(c.records) * float64(p.view.Job(c.rank.job).TaskCount()) * float64(c.base.totals.Cpus) * float64(length)
	}
	return sum
}

// usageShare returns an owner's part of all the usage in a partition's fairshare tree.
func (p *pass) usageShare(o *owner, partition *layout.Partition) float64 {
	if tree := p.treeOf(partition); tree != nil {
		return tree.UsageShare(o.Entity)
	}
	return 0
}

// oldestGuardable returns the cursor of a run with the oldest job that a place at the front would help, if that is older
// than another, which may be nil. A job that waits for something else must not keep the guard from its owner's other jobs.
func (p *pass) oldestGuardable(run []cursor, other *guardedJob, couldRun map[*base]bool, gaps *gaps) (oldest *cursor) {
	b := run[0].base
	if b.attracted || b.opens > p.now {
		return nil
	}
	eligible, job := int64(fsm.Never), uint64(0)
	if other != nil {
		eligible, job = other.eligible, other.job
	}
	for i := range run {
		c := &run[i]
		if !c.rank.guardable || c.rank.eligible > eligible || c.rank.eligible == eligible && c.rank.job > job {
			continue
		}
		if p.now-c.rank.eligible >= p.weights.waitGuard {
			if _, known := couldRun[b]; !known {
				couldRun[b] = p.up.hasAll(b.pool.set) || p.couldRunWithout(b, nil)
			}
			if !couldRun[b] || c.class.overLimit.covers(&c.extent) || p.stoppedAt(c) || !p.booked.mayStart(p.view.Job(c.rank.job)) || p.outlastsGaps(c, gaps) {
				continue
			}
		}
		oldest, eligible, job = c, c.rank.eligible, c.rank.job
	}
	return oldest
}

// dropGuard puts a cursor back in its own place once its guarded job has been served. The job may be an array, of which
// the guard takes one task.
func (p *pass) dropGuard(c *cursor) {
	if c.rank.guarded && c.job != nil && p.booked.jobs[c.job.Id].first != nil {
		c.rank = p.rankUnguarded(c.job, c.demand, &c.class.owner)
	}
}

// startsGuarded reports whether a start is the wait guard's doing. A job that has preempted others
// did so in an earlier pass, and counts if the guard could have taken it.
func (p *pass) startsGuarded(job *fsm.Job, partition string) bool {
	q := userQueue{job.Owner.Uid, partition}
	if job.Claim != nil {
		last := p.view.GuardedAttempt(q.uid, q.partition)
		return p.now-job.EligibleTime >= p.weights.waitGuard && (last == nil || last.EndTime != 0 && after(last.EndTime, p.weights.floodPause()) <= p.now)
	}
	g := p.guarded[q]
	if !g.is(job.Id) || g.started {
		return false
	}
	g.started = true
	return true
}

// explainGuard says what puts a job in its place other than the factors, or when the wait guard will.
func (f *Forecast) explainGuard(job *fsm.Job, s *assessment) string {
	q, waited := userQueue{job.Owner.GetUid(), s.Partition}, f.now-job.EligibleTime
	g, wait := f.pass.guarded[q], f.pass.weights.waitGuard
	switch {
	case job.Shape.Priority != 0:
		return "An operator has set its priority."
	case s.rank.guarded:
		return sentence("It has waited %s, so the guard against long waits has raised its priority above those that the factors give", duration(waited))
	case waited < wait:
		return ""
	case job.Shape.In(s.Partition).Nice > 0:
		return "The guard against long waits leaves it alone, since it has a nice value."
	case g == nil:
		return ""
	case g.job != job.Id:
		return sentence("The guard against long waits takes one of a user's jobs at a time, and job %s comes first", label(f.view.Job(g.job)))
	case g.active:
		return ""
	}
	last := f.view.GuardedAttempt(q.uid, q.partition)
	if g.from == fsm.Never {
		return sentence("The guard against long waits takes one of a user's jobs at a time, and job %d has had %s since %s",
			last.JobId, count(int64(last.Cpus), "CPU"), utc(last.StartTime))
	}
	return sentence("The guard against long waits started job %d, and pauses for %s after each job of a user who has had or asks for over half of the partition; "+
		"it takes this one %s", last.JobId, duration(f.pass.weights.floodPause()), when(g.from, f.now))
}
