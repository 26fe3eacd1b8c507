package sched

import (
	"math"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// longestArea is the time limit at which a job of the whole cluster has a small_area factor of zero.
const longestArea = 365 * 24 * time.Hour

// weights is the configuration of priorities.
type weights struct {
	age, size, partition, smallArea float64
	fairshare, qos                  float64
	maxAge, guard                   int64 // guard is Never without small_area
	cpus, topPartition              float64
}

func newWeights(s *site) weights {
	config := s.Config.GetPriority()
	w := weights{
		age: float64(config.GetAge()), size: float64(config.GetSize()), partition: float64(config.GetPartition()),
		smallArea: float64(config.GetSmallArea()), maxAge: max(1, fsm.Span(config.GetMaxAge())), guard: fsm.Never,
		fairshare: float64(config.GetFairshare()), qos: float64(config.GetQos()),
		cpus: float64(max(1, s.totalCPUs)), topPartition: 1,
	}
	if w.smallArea > 0 {
		w.guard = fsm.Span(config.GetSmallAreaGuard())
	}
	for _, partition := range s.Partitions {
		w.topPartition = max(w.topPartition, float64(partition.Priority))
	}
	return w
}

// factors are the weighted parts of a priority that all jobs of a shape share.
type factors struct{ size, partition, smallArea float64 }

func (f factors) sum() float64 { return f.size + f.partition + f.smallArea }

func (w *weights) factors(s *shape) factors { return w.factorsOf(s.partition, s.totals.Cpus, s.limit) }

func (w *weights) factorsOf(partition *layout.Partition, leastCPUs uint32, limit int64) factors {
	if partition == nil {
		return factors{}
	}
	cpus := float64(leastCPUs)
	f := factors{size: w.size * min(1, cpus/w.cpus), partition: w.partition * float64(partition.Priority) / w.topPartition}
	if w.smallArea > 0 && limit != 0 {
		// Areas differ by many orders of magnitude, so the scale is logarithmic.
		area := cpus * time.Duration(limit).Seconds()
		f.smallArea = w.smallArea * max(0, 1-math.Log1p(area)/math.Log1p(w.cpus*longestArea.Seconds()))
	}
	return f
}

// ageFactor returns the weighted part of a priority that comes from waiting.
func (w *weights) ageFactor(eligible, now int64) float64 {
	if eligible == 0 {
		return 0
	}
	return w.age * float64(min(max(0, now-eligible), w.maxAge)) / float64(w.maxAge)
}

// rank is a job's place in the queue of one partition. Within an fsm.Group it follows the group's own
// order, so only the first job of each group needs one.
type rank struct {
	tier, preemptDepth uint32
	overdue            bool    // it has waited past the guard of small_area
	score              float64 // its priority, before rounding
	eligible           int64
	job                uint64
	choice             int // the partition's place in the job's list
}

// rankOf returns a rank without its tier and its choice.
func (w *weights) rankOf(job uint64, eligible int64, nice int32, o *owner, shared float64, now int64) rank {
	return rank{
		preemptDepth: o.qosRank.preemptDepth, overdue: eligible != 0 && now-eligible >= w.guard,
		score: shared + w.ageFactor(eligible, now) - float64(nice), eligible: eligible, job: job,
	}
}

func (w *weights) rank(job *fsm.Job, s *shape, o *owner, shared float64, now int64) rank {
	r := w.rankOf(job.Id, job.EligibleTime, job.Shape.In(o.Partition).Nice, o, shared, now)
	if s.partition != nil {
		r.tier = s.partition.Tier
		for r.choice < len(job.Shape.Partitions)-1 && job.Shape.Partitions[r.choice] != s.partition.Name {
			r.choice++
		}
	}
	return r
}

func (a *rank) before(b *rank) bool {
	switch {
	case a.tier != b.tier:
		return a.tier > b.tier
	case a.preemptDepth != b.preemptDepth:
		return a.preemptDepth > b.preemptDepth
	case a.overdue != b.overdue:
		return a.overdue
	case !a.overdue && a.score != b.score:
		return a.score > b.score
	case a.eligible != b.eligible:
		return a.eligible < b.eligible
	case a.job != b.job:
		return a.job < b.job
	}
	return a.choice < b.choice
}

func (a *rank) compare(b rank) int {
	switch {
	case a.before(&b):
		return -1
	case b.before(a):
		return 1
	}
	return 0
}

// priority returns the score as users see it. Zero is kept for held jobs.
func (a *rank) priority() uint64 { return uint64(max(1, a.score)) }

// nextChange returns when a job may next change places with others by the mere passing of time. Ages
// rise alike, so that is only at the guard, and once some have stopped rising.
func (w *weights) nextChange(eligible, now int64) int64 {
	next := int64(fsm.Never)
	if at := after(eligible, w.guard); w.guard != fsm.Never && at > now {
		next = at
	}
	if w.age > 0 {
		next = min(next, max(after(eligible, w.maxAge), now+max(w.maxAge/100, int64(time.Second))))
	}
	return next
}

// Priorities returns the job's priority in each of its partitions.
func (f *Forecast) Priorities(job *fsm.Job) []*rpc.JobPriority {
	p := f.lock()
	defer f.mu.Unlock()
	priorities := make([]*rpc.JobPriority, len(job.Shape.Partitions))
	for i, partition := range job.Shape.Partitions {
		d, o := p.demandOf(job, partition)
		parts := p.weights.factors(d.shape)
		r := p.weights.rank(job, d.shape, o, parts.sum()+p.weigh(o, d.partition), p.now)
		priorities[i] = &rpc.JobPriority{
			JobId: job.Id, Partition: partition, User: job.Owner.GetName(), Priority: r.priority(), Nice: job.Shape.In(partition).Nice,
			Age: uint64(p.weights.ageFactor(job.EligibleTime, p.now)), Size: uint64(parts.size),
			PartitionFactor: uint64(parts.partition), SmallArea: uint64(parts.smallArea), Fairshare: uint64(o.fairshare), Qos: uint64(o.qos),
		}
	}
	return priorities
}
