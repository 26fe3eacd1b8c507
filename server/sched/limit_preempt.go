package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
)

// A job may wait for no node, but for a limit that jobs which it outranks have used up, such as its own group's jobs in a
// preemptible partition. It then preempts those, wherever they run. That frees only what jobs hold at once: nothing is
// preempted for minutes or for a grant.

// holders is the victims by the scopes that they count in, found when a pass first asks.
type holders struct {
	byScope map[accounts.Scope][]*victim // in order of loss
	uses    map[*victim]accounts.Use
	freed   map[freedKey]accounts.Use
}

// freedKey is all that decides how much of a scope's use a job could free.
type freedKey struct {
	scope accounts.Scope
	tier  uint32
	qos   string
}

// mayPreemptForLimit reports whether an owner has limits, and its jobs outrank some job that runs.
func (p *pass) mayPreemptForLimit(d *demand, o *owner) bool {
	if len(o.limits) == 0 || d.attracted || !p.mayOutrank(d, o.preemptsAs()) {
		return false
	}
	if !p.victims.known {
		p.findVictims()
	}
	return slices.ContainsFunc(p.victims.classes, func(other victimClass) bool { return p.outranks(d, o.preemptsAs(), other) })
}

// holdersOf returns the victims that count in a scope.
func (p *pass) holdersOf(scope accounts.Scope) []*victim {
	if h := &p.holders; h.byScope == nil {
		if !p.victims.known {
			p.findVictims()
		}
		*h = holders{map[accounts.Scope][]*victim{}, map[*victim]accounts.Use{}, map[freedKey]accounts.Use{}}
		for _, v := range slices.SortedStableFunc(slices.Values(p.victims.all), func(a, b *victim) int { return cmp.Compare(a.loss, b.loss) }) {
			if v.dropped { // The job's other entry counts for all of it.
				continue
			}
			h.uses[v] = v.job.Use().AtOnce()
			for _, scope := range p.view.Scopes(v.job) {
				h.byScope[scope] = append(h.byScope[scope], v)
			}
		}
	}
	return p.holders.byScope[scope]
}

func (p *pass) yieldsTo(v *victim, d *demand, o *owner) bool {
	return v.ending || p.outranks(d, o.preemptsAs(), v.victimClass)
}

// inUseAfter returns what would count against each scope without the victims that a test picks.
func (p *pass) inUseAfter(gone func(*victim) bool) func(accounts.Scope) accounts.Use {
	return func(scope accounts.Scope) accounts.Use { return p.booked.inUse(scope).Minus(p.heldBy(scope, gone)) }
}

func (p *pass) heldBy(scope accounts.Scope, picks func(*victim) bool) (held accounts.Use) {
	for _, v := range p.holdersOf(scope) {
		if picks(v) {
			held = held.Plus(p.holders.uses[v])
		}
	}
	return held
}

// inUseAtBest returns what would count against each scope if a job preempted all that it may.
func (p *pass) inUseAtBest(d *demand, o *owner) func(accounts.Scope) accounts.Use {
	return func(scope accounts.Scope) accounts.Use {
		key := freedKey{scope, d.partition.Tier, o.preemptsAs()}
		freed, known := p.holders.freed[key]
		if !known {
			freed = p.heldBy(scope, func(v *victim) bool { return p.yieldsTo(v, d, o) })
			p.holders.freed[key] = freed
		}
		return p.booked.inUse(scope).Minus(freed)
	}
}

// inUseForReserving returns what counts against each scope for a reserved start. When that comes, the job preempts
// those that it may.
func (p *pass) inUseForReserving(d *demand, o *owner) func(accounts.Scope) accounts.Use {
	if !p.mayPreemptForLimit(d, o) {
		return p.booked.inUseOrPromised
	}
	atBest := p.inUseAtBest(d, o)
	return func(scope accounts.Scope) accounts.Use { return atBest(scope).Plus(p.booked.promised[scope]) }
}

// preemptForLimit makes room for a job within its owner's limits, and on nodes if need be, and reports whether it did.
func (p *pass) preemptForLimit(job *fsm.Job, d *demand, o *owner) bool {
	if !p.mayPreemptForLimit(d, o) || d.opens > p.now {
		return false
	}
	candidates, ready := p.limitCandidates(d, o)
	if len(candidates) == 0 {
		return false
	}
	d = d.withoutBorrowing()
	onNodes := map[*placement][]*victim{}
	place := func(d *demand) *placement {
		if end, _, ok := d.span(ready); ok && p.fits(d, p.open(d), p.now, end) {
			return p.place(d, p.open(d), p.now, end)
		}
		pl, victims := p.chooseVictims(d, o.preemptsAs())
		onNodes[pl] = victims
		return pl
	}
	pl := p.narrow(job, place(d), o, p.inUseAtBest(d, o), place)
	if pl == nil {
		return false
	}
	if len(onNodes[pl]) > 0 {
		// The jobs that must go for the limit may make room on the nodes as well, at no further loss.
		anyway := p.fewestHolders(pl, o, nil, candidates)
		losses := make([]float64, len(anyway))
		for i, v := range anyway {
			losses[i], v.loss = v.loss, 0
		}
		pl = cmp.Or(p.narrow(job, place(d), o, p.inUseAtBest(d, o), place), pl)
		for i, v := range anyway {
			v.loss = losses[i]
		}
	}
	chosen := slices.Concat(onNodes[pl], p.fewestHolders(pl, o, onNodes[pl], candidates))
	if len(chosen) == 0 {
		return false
	}
	p.claim(job, o, pl, chosen)
	return true
}

// limitCandidates returns the victims that count against an owner's limits, in order of loss, and when all could be gone.
func (p *pass) limitCandidates(d *demand, o *owner) (candidates []*victim, ready int64) {
	ready = p.now
	seen := map[*victim]bool{}
	for _, limit := range o.limits {
		for _, v := range p.holdersOf(limit.Scope) {
			if !seen[v] && p.yieldsTo(v, d, o) {
				seen[v], candidates, ready = true, append(candidates, v), max(ready, v.gone)
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b *victim) int { return cmp.Compare(a.loss, b.loss) })
	return candidates, ready
}

// fewestHolders returns the candidates that must go, besides some that go in any case, for a placement to be within its owner's
// limits. It spares each that the job can do without, the one with the most work to lose first.
func (p *pass) fewestHolders(pl *placement, o *owner, gone, candidates []*victim) (needed []*victim) {
	goes := map[*victim]bool{}
	for _, v := range slices.Concat(gone, candidates) {
		goes[v] = true
	}
	used, after, wanted := map[accounts.Scope]accounts.Use{}, p.inUseAfter(func(v *victim) bool { return goes[v] }), pl.use()
	for _, limit := range o.limits {
		used[limit.Scope] = after(limit.Scope)
	}
	for _, v := range gone {
		goes[v] = false
	}
	for _, v := range slices.Backward(candidates) {
		if !goes[v] {
			continue
		}
		scopes := p.view.Scopes(v.job)
		ifSpared := func(scope accounts.Scope) accounts.Use {
			if slices.Contains(scopes, scope) {
				return used[scope].Plus(p.holders.uses[v])
			}
			return used[scope]
		}
		if o.violation(pl.demand.shape, wanted, ifSpared) != nil {
			needed = append(needed, v)
			continue
		}
		for _, scope := range scopes {
			used[scope] = ifSpared(scope)
		}
	}
	return needed
}
