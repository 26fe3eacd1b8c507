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
	fairshare, qos, association     float64
	maxAge                          int64
	smallAreaGuard, waitGuard       int64   // or Never; see guard.go
	guarded                         float64 // the score of a guarded job, which is above any sum of the factors
	cpus, topPartition              float64
}

func newWeights(s *site, view *fsm.State) weights {
	config := s.Config.GetPriority()
	w := weights{
		age: float64(config.GetAge()), size: float64(config.GetSize()), partition: float64(config.GetPartition()),
		smallArea: float64(config.GetSmallArea()), maxAge: max(1, fsm.Span(config.GetMaxAge())),
		fairshare: float64(config.GetFairshare()), qos: float64(config.GetQos()), association: float64(config.GetAssociation()),
		cpus: float64(max(1, s.totalCPUs)), topPartition: 1,
	}
	w.smallAreaGuard, w.waitGuard = guardTimes(config, view)
	w.guarded = w.age + w.size + w.partition + w.smallArea + w.fairshare + w.qos + w.association + 1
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
	guarded            bool    // a guard against long waits has raised its score
	guardable          bool    // neither its owner nor an operator has chosen a place for it
	attracted          bool    // this is its place in a magnetic reservation
	score              float64 // its priority, before rounding
	eligible           int64
	job                uint64
	choice             int // the partition's place in the job's list
}

// rankOf returns a rank without its tier and its choice, and without the wait guard. Fixed is a priority that an
// operator has set, or zero.
func (w *weights) rankOf(job uint64, eligible int64, nice int32, fixed uint32, o *owner, shared float64, now int64) rank {
	r := rank{preemptDepth: o.qosRank.preemptDepth, score: float64(fixed), eligible: eligible, job: job}
	if fixed != 0 {
		return r
	}
	r.score, r.guardable = shared+w.ageFactor(eligible, now)-float64(nice), nice <= 0
	if eligible != 0 && now-eligible >= w.smallAreaGuard {
		w.guard(&r)
	}
	return r
}

// rankUnguarded returns a job's rank but for the wait guard.
func (p *pass) rankUnguarded(job *fsm.Job, d *demand, o *owner) rank {
	settings, shared := job.Shape.In(o.Partition), p.weights.factors(d.shape).sum()+p.weigh(o, d.partition)
	r := p.weights.rankOf(job.Id, job.EligibleTime, settings.Nice, settings.Priority, o, shared, p.now)
	r.attracted = d.attracted
	if d.partition != nil {
		r.tier = d.partition.Tier
		for r.choice < len(job.Shape.Partitions)-1 && job.Shape.Partitions[r.choice] != d.partition.Name {
			r.choice++
		}
	}
	return r
}

// rank returns a job's rank in the partition of a demand.
func (p *pass) rank(job *fsm.Job, d *demand, o *owner) rank {
	r := p.rankUnguarded(job, d, o)
	if p.guarded[userQueue{job.Owner.GetUid(), o.Partition}].is(job.Id) {
		p.weights.guard(&r)
	}
	return r
}

func (a *rank) before(b *rank) bool {
	switch {
	case a.tier != b.tier:
		return a.tier > b.tier
	case a.preemptDepth != b.preemptDepth:
		return a.preemptDepth > b.preemptDepth
	case a.score != b.score:
		return a.score > b.score
	case a.eligible != b.eligible:
		return a.eligible < b.eligible
	case a.job != b.job:
		return a.job < b.job
	case a.attracted != b.attracted:
		return a.attracted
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
// rise alike, so that is only at small_area_guard, and once some have stopped rising. chooseGuarded sees to the wait guard.
func (w *weights) nextChange(eligible, now int64) int64 {
	next := int64(fsm.Never)
	if at := after(eligible, w.smallAreaGuard); w.smallAreaGuard != fsm.Never && at > now {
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
		r, settings := p.rank(job, d, o), job.Shape.In(partition)
		shown := &rpc.JobPriority{JobId: job.Id, Partition: partition, User: job.Owner.GetName(), Priority: r.priority(), Fixed: settings.Priority != 0}
		shown.Account, shown.QosName = settings.Account, settings.QOS
		priorities[i] = shown
		if shown.Fixed {
			continue
		}
		parts, age := p.weights.factors(d.shape), p.weights.ageFactor(job.EligibleTime, p.now)
		shown.Age, shown.Size, shown.PartitionFactor, shown.SmallArea = uint64(age), uint64(parts.size), uint64(parts.partition), uint64(parts.smallArea)
		shown.Fairshare, shown.Qos, shown.Association, shown.Nice = uint64(o.fairshare), uint64(o.qos), uint64(o.association), settings.Nice
		if r.guarded {
			shown.Guard = uint64(math.Ceil(r.score - (parts.sum() + p.weigh(o, d.partition) + age - float64(settings.Nice))))
		}
	}
	return priorities
}
