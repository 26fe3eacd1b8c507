package accounts

import (
	"iter"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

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

// AddToEach changes the use of several scopes.
func (c *Counters) AddToEach(scopes []Scope, change Use) {
	if !change.IsZero() {
		for _, scope := range scopes {
			c.Add(scope, change)
		}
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
func (c *Counters) CheckDeletions(catalog *Catalog, remove *rpc.Accounts) *rpc.Failure {
	type deletion struct {
		scope Scope
		what  string
	}
	var deletions []deletion
	for _, account := range remove.GetAccounts() {
		deletions = append(deletions, deletion{accountScope(account.Name), "account " + account.Name})
	}
	for _, a := range remove.GetAssociations() {
		deletions = append(deletions, deletion{catalog.ScopeOfAssociation(a), DescribeAssociation(a)})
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

// Regrouped returns the users whose jobs a change of the catalog puts in other scopes.
func (c *Counters) Regrouped(changes *rpc.AccountChanges, before, after *Catalog) (users []string) {
	for _, a := range slices.Concat(changes.GetPut().GetAssociations(), changes.GetDelete().GetAssociations()) {
		was, is := before.association(a.User, a.Account, a.Partition), after.association(a.User, a.Account, a.Partition)
		if a.Partition != "" && (was == nil) != (is == nil) && !c.Get(associationScope(a.Account, a.User)).IsZero() {
			users = append(users, a.User)
		}
	}
	return users
}
