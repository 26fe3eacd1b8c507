package accounts

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

// Excess is a bound that would be passed. Its numbers are in the unit of the bound's value, rounded up.
type Excess struct {
	Bound
	InUse, Wanted int64
	// Endless says that the job has no time limit, so that no bound on a time covers it.
	Endless bool
}

// Excess returns the first bound that would be passed by adding to what is in use, or nil. Only what
// is wanted is checked, so a quota that was lowered below the present use stops nothing else.
func (l *Limit) Excess(used Use, r *Request) *Excess {
	for _, bound := range l.Bounds {
		e, tres, unit := Excess{Bound: bound}, bound.Tres, int64(1)
		switch bound.Measure {
		case SubmittedJobs:
			e.InUse, e.Wanted = used.SubmittedJobs, r.SubmittedJobs
		case RunningJobs:
			e.InUse, e.Wanted = used.RunningJobs, r.RunningJobs
		case Held:
			e.InUse, e.Wanted, unit = used.Held.Of(tres), r.Held.Of(tres), unitOf(tres)
		case HeldOnOneNode:
			e.Wanted = r.FullestNode.Of(tres)
		case HeldAtLeast:
		case JobTime:
			e.Wanted, e.Endless = r.costAt(thousand, tres)
		case RunningTime:
			e.InUse = used.Remaining(l.Allocation.Now).Of(tres)
			e.Wanted, e.Endless = r.costAt(r.Factor, tres)
		case TotalTime:
			e.InUse = l.Allocation.Spent.Of(tres) + used.Committed().Of(tres)
			e.Wanted, e.Endless = r.costAt(r.Factor, tres)
		}
		if e.Endless || e.Wanted > 0 && e.InUse+e.Wanted > bound.Value*unit {
			e.InUse, e.Wanted = (e.InUse+unit-1)/unit, (e.Wanted+unit-1)/unit
			return new(e)
		}
	}
	return nil
}

func (r *Request) costAt(f Factor, tres string) (cost int64, endless bool) {
	held := r.Held.Of(tres)
	return f.cost(tres, held, r.seconds()), r.TimeLimit == 0 && f.Rate(tres, held) > 0
}

// Shortfall returns the first least amount that a job which holds so much would not reach, or nil.
func (l *Limit) Shortfall(held Amounts) *Excess {
	for _, bound := range l.Bounds {
		if bound.Measure != HeldAtLeast {
			continue
		}
		if has := held.Of(bound.Tres) / unitOf(bound.Tres); has < bound.Value {
			return &Excess{Bound: bound, Wanted: has}
		}
	}
	return nil
}

// FallsBelow returns when the running jobs will have so little time left that an excess of [RunningTime] is over, if none
// ends sooner. It returns zero if that alone will not do.
func (e *Excess) FallsBelow(used Use, now int64) int64 {
	rate := used.committed().rate.Of(e.Tres)
	if e.Measure != RunningTime || e.Endless || e.Wanted > e.Value || rate <= 0 {
		return 0
	}
	const second, longest = int64(time.Second), 1 << 30
	return (now/second + min(scaled(e.InUse+e.Wanted-e.Value, thousand, rate), longest)) * second
}

// Describe says what an excess of the limit is, on whom, and how far the limit is used.
func (l *Limit) Describe(e *Excess) string {
	if a := l.Allocation; a != nil && a.Grants != nil {
		return l.describeGrant(e)
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	if e.Measure >= JobTime {
		number = func(seconds int64) string { return In(seconds, time.Minute) }
	}
	limit := fmt.Sprintf("the limit on %s for %s is %s", e.noun(), l.Whose, number(e.Value))
	switch {
	case e.Measure == HeldAtLeast:
		return fmt.Sprintf("the least number of %s for %s is %d, and the job asks for %d", e.noun(), l.Whose, e.Value, e.Wanted)
	case e.Endless:
		return limit + ", and the job has no time limit"
	case e.Measure == TotalTime && e.InUse > 0:
		return fmt.Sprintf("%s, with %s left, and the job needs %s", limit, number(max(0, e.Value-e.InUse)), number(e.Wanted))
	case e.InUse > 0 || e.Measure == SubmittedJobs:
		return fmt.Sprintf("%s, with %s in use, and the job needs %s", limit, number(e.InUse), number(e.Wanted))
	}
	return fmt.Sprintf("%s, and the job needs %s", limit, number(e.Wanted))
}

func (l *Limit) describeGrant(e *Excess) string {
	grant := l.Allocation.Grant
	switch {
	case grant == nil:
		return fmt.Sprintf("no grant of %s is in force", l.Whose)
	case e.Endless:
		return fmt.Sprintf("the job has no time limit, so grant %s of %s cannot cover it", grant.Name, l.Whose)
	case e.InUse == 0:
		return fmt.Sprintf("grant %s of %s has %d billing-hours, and the job needs %s", grant.Name, l.Whose, grant.Hours, In(e.Wanted, time.Hour))
	}
	return fmt.Sprintf("grant %s of %s has %s of its %d billing-hours left, and the job needs %s",
		grant.Name, l.Whose, In(max(0, e.Value-e.InUse), time.Hour), grant.Hours, In(e.Wanted, time.Hour))
}

// In writes a number of seconds, which is not negative, in a larger unit and to two places at most.
func In(seconds int64, unit time.Duration) string {
	per := int64(unit / time.Second)
	hundredths := seconds/per*100 + (seconds%per*100+per/2)/per
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%02d", hundredths/100, hundredths%100), "0"), ".")
}

// noun says what a bound counts, such as "CPUs" or "running jobs".
func (b Bound) noun() string {
	one, many := b.Tres, b.Tres
	switch kind, isTyped := strings.CutPrefix(b.Tres, rpc.TresGPU+":"); {
	case b.Tres == rpc.TresCPU:
		one, many = "CPU", "CPUs"
	case b.Tres == rpc.TresMemory:
		one, many = "MiB", "MiB of memory"
	case b.Tres == rpc.TresNode:
		many = "nodes"
	case b.Tres == rpc.TresGPU:
		one, many = "GPU", "GPUs"
	case isTyped:
		one, many = kind+" GPU", kind+" GPUs"
	}
	switch b.Measure {
	case SubmittedJobs:
		return "unfinished jobs"
	case RunningJobs:
		return "running jobs"
	case HeldOnOneNode:
		return many + " on one node"
	case RunningTime:
		return "the " + one + "-minutes that running jobs have left"
	case JobTime, TotalTime:
		return one + "-minutes"
	default:
		return many
	}
}
