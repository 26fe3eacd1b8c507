package accounts

import (
	"time"

	"github.com/quorate/quorate/rpc"
)

// Use is what some jobs count for against a quota.
type Use struct {
	SubmittedJobs, RunningJobs int64
	Held                       Amounts
	commitment                 *commitment // nil for none
}

// commitment is what running jobs may yet cost. It holds no clock, so it changes only when they do. Jobs without a
// time limit have none.
type commitment struct {
	cost Amounts // if each ran to its time limit
	rate Amounts // see Factor.Rate
	// rateTimesEnd has each job's rate times the second at which its limit ends. It may wrap around, and is only
	// used in a difference that does not.
	rateTimesEnd Amounts
}

// Request is what one job would add to the use of its scopes.
type Request struct {
	SubmittedJobs, RunningJobs int64
	Held, FullestNode          Amounts // the second has the most of each resource on any one node
	TimeLimit                  int64   // in nanoseconds, or zero for none
	Factor                     Factor
}

// RequestFor returns the request of a start with these allocations, without its billing, time limit and factor.
func RequestFor(allocations []*rpc.Allocation, licenses []*rpc.License, gpuTypes func(node string) []string) Request {
	r := Request{RunningJobs: 1, Held: Amounts{}.WithLicenses(licenses)}
	for _, allocation := range allocations {
		here := onNode(allocation, gpuTypes(allocation.Node))
		r.Held = r.Held.Plus(here)
		for tres, n := range here.All() {
			r.FullestNode = r.FullestNode.With(tres, max(0, n-r.FullestNode.Of(tres)))
		}
	}
	return r
}

func (r *Request) seconds() int64 { return scaled(r.TimeLimit, 1, int64(time.Second)) }

// Use returns what the request counts for once it has started, at a time in nanoseconds since 1970.
func (r *Request) Use(start int64) Use {
	use := Use{SubmittedJobs: r.SubmittedJobs, RunningJobs: r.RunningJobs, Held: r.Held}
	if r.TimeLimit > 0 && r.Factor > 0 {
		rate, end := r.Held.Map(r.Factor.Rate), start/int64(time.Second)+r.seconds()
		use.commitment = &commitment{r.Factor.Cost(r.Held, r.seconds()), rate, rate.Map(func(_ string, n int64) int64 { return n * end })}
	}
	return use
}

// Committed returns what the running jobs would cost if each ran to its time limit, as resources times seconds.
func (u Use) Committed() Amounts { return u.committed().cost }

// Remaining returns the part of that which lies after a time.
func (u Use) Remaining(now int64) Amounts {
	c := u.committed()
	return c.cost.Map(func(tres string, whole int64) int64 {
		left := c.rateTimesEnd.Of(tres) - c.rate.Of(tres)*(now/int64(time.Second))
		return min(scaled(max(0, left), 1, thousand), whole)
	})
}

// Stopping returns the use of jobs that have been told to stop. They have no time left to run, and are yet to be charged.
func (u Use) Stopping() Use {
	if cost := u.Committed(); !cost.IsZero() {
		u.commitment = &commitment{cost: cost}
	}
	return u
}

// AtOnce returns the part of the use that ends with its jobs, whenever they end.
func (u Use) AtOnce() Use { return Use{RunningJobs: u.RunningJobs, Held: u.Held} }

func (u Use) committed() commitment {
	if u.commitment == nil {
		return commitment{}
	}
	return *u.commitment
}

// Plus returns the sum.
func (u Use) Plus(v Use) Use {
	return Use{u.SubmittedJobs + v.SubmittedJobs, u.RunningJobs + v.RunningJobs, u.Held.Plus(v.Held), u.combine(v, Amounts.Plus)}
}

// Minus returns the difference.
func (u Use) Minus(v Use) Use {
	return Use{u.SubmittedJobs - v.SubmittedJobs, u.RunningJobs - v.RunningJobs, u.Held.Minus(v.Held), u.combine(v, Amounts.Minus)}
}

func (u Use) combine(v Use, operation func(a, b Amounts) Amounts) *commitment {
	if v.commitment == nil {
		return u.commitment
	}
	a, b := u.committed(), v.commitment
	c := commitment{operation(a.cost, b.cost), operation(a.rate, b.rate), operation(a.rateTimesEnd, b.rateTimesEnd)}
	if c.cost.IsZero() && c.rate.IsZero() && c.rateTimesEnd.IsZero() {
		return nil
	}
	return new(c)
}

// IsZero reports whether the use counts for nothing.
func (u Use) IsZero() bool {
	return u.SubmittedJobs == 0 && u.RunningJobs == 0 && u.Held.IsZero() && u.commitment == nil
}
