package sched

import (
	"math"
	"slices"

	"github.com/quorate/quorate/fsm"
)

// Raise is a higher nice value for a waiting job.
type Raise struct {
	Job  *fsm.Job
	Nice int32
}

// Top returns the least raises that put some waiting jobs in order, ahead of others of the same partition, which keep their
// own order. No job's priority rises, so their owner gains on nobody. The last in the queue comes first, so that the order also
// holds after only some of the raises. A job may be in both lists, for different tasks of its own.
func (f *Forecast) Top(first, others []*fsm.Job) (ofFirst, ofOthers []Raise) {
	p := f.lock()
	defer f.mu.Unlock()
	ceiling := math.Inf(1)
	for _, job := range first {
		place := p.placeOf(job)
		raise := place.raiseBelow(ceiling)
		ceiling = min(ceiling, place.score-raise)
		if job != first[0] {
			ofFirst = place.appendRaise(ofFirst, raise)
		}
	}

	places := make([]place, len(others))
	for i, job := range others {
		places[i] = p.placeOf(job)
	}
	slices.SortFunc(places, func(a, b place) int { return a.compare(b.rank) })
	raise := math.Inf(1)
	for _, place := range places {
		if !place.fixed {
			raise = min(raise, place.raiseBelow(ceiling)) // The same raise as for the job before keeps the two in order.
			ceiling = place.score - raise
			ofOthers = place.appendRaise(ofOthers, raise)
		}
	}
	slices.Reverse(ofFirst)
	slices.Reverse(ofOthers)
	return ofFirst, ofOthers
}

// place is the rank that a job has by the sum of its factors, or by an operator's word.
type place struct {
	rank
	waiting *fsm.Job
	nice    int32
	fixed   bool // Its nice value has no effect.
	// underGuard says that a guard against long waits puts it ahead of that rank, as it does no job with a positive nice value.
	underGuard bool
}

func (p *pass) placeOf(job *fsm.Job) place {
	partition := job.Shape.Partitions[0]
	d, o := p.demandOf(job, partition)
	r, settings := p.rank(job, d, o), job.Shape.In(partition)
	found := place{rank: r, waiting: job, nice: settings.Nice, fixed: settings.Priority != 0, underGuard: r.guarded}
	if r.guarded {
		found.score = p.weights.factors(d.shape).sum() + p.weigh(o, d.partition) + p.weights.ageFactor(job.EligibleTime, p.now) - float64(settings.Nice)
	}
	return found
}

// raiseBelow returns the least whole number by which the job's nice value must rise for its score to be below another.
func (pl *place) raiseBelow(ceiling float64) float64 {
	if pl.fixed || pl.score < ceiling {
		return 0
	}
	return math.Floor(pl.score-ceiling) + 1
}

func (pl *place) appendRaise(raises []Raise, raise float64) []Raise {
	nice := int32(min(float64(pl.nice)+raise, math.MaxInt32))
	if pl.underGuard {
		nice = max(nice, 1)
	}
	if nice <= pl.nice {
		return raises
	}
	return append(raises, Raise{pl.waiting, nice})
}
