package accounts

import (
	"iter"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// Use is what some jobs count for against a quota.
type Use struct {
	SubmittedJobs, RunningJobs, Nodes int64
	Held                              resource.Vector // summed over nodes
}

// UseOf returns what starting an attempt with these allocations adds. Nothing limits a job's use of a GPU of which
// it has shards, so that counts as a GPU.
func UseOf(allocations []*rpc.Allocation) Use {
	use := Use{RunningJobs: 1, Nodes: int64(len(allocations)), Held: resource.Sum(allocations)}
	for _, allocation := range allocations {
		if allocation.Shards() > 0 {
			use.Held = use.Held.Plus(resource.Vector{Counts: resource.Count(resource.AnyGPU, 1)})
		}
	}
	return use
}

// Plus returns the sum.
func (u Use) Plus(v Use) Use {
	return Use{u.SubmittedJobs + v.SubmittedJobs, u.RunningJobs + v.RunningJobs, u.Nodes + v.Nodes, u.Held.Plus(v.Held)}
}

// Minus returns the difference.
func (u Use) Minus(v Use) Use {
	return Use{u.SubmittedJobs - v.SubmittedJobs, u.RunningJobs - v.RunningJobs, u.Nodes - v.Nodes, u.Held.Minus(v.Held)}
}

// IsZero reports whether the use counts for nothing.
func (u Use) IsZero() bool {
	return u.SubmittedJobs == 0 && u.RunningJobs == 0 && u.Nodes == 0 && u.Held.IsZero()
}

// Counters has the use of every scope. Its zero value is that of a cluster with no jobs.
type Counters struct {
	uses table.Map[Scope, Use]
}

// Get returns what the jobs of a scope count for.
func (c *Counters) Get(scope Scope) Use { return c.uses.Get(scope) }

// All yields every scope that has jobs, with its use.
func (c *Counters) All() iter.Seq2[Scope, Use] { return c.uses.All() }

// Add changes the use of a scope.
func (c *Counters) Add(scope Scope, change Use) {
	sum := c.Get(scope).Plus(change)
	if sum.IsZero() {
		c.uses.Delete(scope)
	} else {
		c.uses.Set(scope, sum)
	}
}

// RecountAccounts sums the use of each account afresh from that of the associations. It is for after a change of
// the catalog, which may have moved accounts within the tree.
func (c *Counters) RecountAccounts(catalog *Catalog) {
	scopes := slices.Collect(c.uses.Keys())
	for _, scope := range scopes {
		if scope[:1] == accountKind {
			c.uses.Delete(scope)
		}
	}
	for _, scope := range scopes {
		names := strings.Split(string(scope[1:]), "\x00")
		switch scope[:1] {
		case associationKind:
			for name := range catalog.Lineage(names[0]) {
				c.Add(accountScope(name), c.Get(scope))
			}
		case overlapKind:
			c.discountOverlap(catalog, names, c.Get(scope))
		}
	}
}

// discountOverlap is for jobs that count in several accounts. An account that is above two of those has been
// given their use twice, so this takes the repeats off.
func (c *Counters) discountOverlap(catalog *Catalog, accounts []string, use Use) {
	counted := map[string]bool{}
	for _, account := range accounts {
		for name := range catalog.Lineage(account) {
			if counted[name] {
				c.Add(accountScope(name), Use{}.Minus(use))
			}
			counted[name] = true
		}
	}
}

// CheckDeletions refuses to delete an account, association or QOS that has unfinished jobs.
func (c *Counters) CheckDeletions(remove *rpc.Accounts) *rpc.Failure {
	type deletion struct {
		scope Scope
		what  string
	}
	var deletions []deletion
	for _, account := range remove.GetAccounts() {
		deletions = append(deletions, deletion{accountScope(account.Name), "account " + account.Name})
	}
	for _, a := range remove.GetAssociations() {
		deletions = append(deletions, deletion{associationScope(a.Account, a.User), "user " + a.User + " in account " + a.Account})
	}
	for _, qos := range remove.GetQos() {
		deletions = append(deletions, deletion{qosScope(qos.Name), "QOS " + qos.Name})
	}
	for _, d := range deletions {
		if jobs := c.Get(d.scope).SubmittedJobs; jobs > 0 {
			return rpc.Problem_PROBLEM_IN_USE.Refuse("", "%s has unfinished jobs (%d); cancel them first", d.what, jobs)
		}
	}
	return nil
}
