package accounts

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

func compareLevels(a, b *rpc.UserLevel) int { return cmp.Compare(a.User, b.User) }

// Level returns the AdminLevel that the user has been given.
func (c *Catalog) Level(user string) rpc.AdminLevel {
	return find(c.All.UserLevels, user, func(l *rpc.UserLevel, user string) int { return cmp.Compare(l.User, user) }).GetLevel()
}

// CoordinatedBy returns, in order, the accounts that name the user as a coordinator.
func (c *Catalog) CoordinatedBy(user string) (names []string) {
	for _, account := range c.All.Accounts {
		if _, named := slices.BinarySearch(account.Coordinators, user); named {
			names = append(names, account.Name)
		}
	}
	return names
}

// FormerLineage is Lineage, except that a deleted account is still where it was.
func (c *Catalog) FormerLineage(account string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for deleted := c.DeletedAccount(account); deleted != nil; deleted = c.DeletedAccount(account) {
			if !yield(account) {
				return
			}
			account = deleted.Parent
		}
		c.Lineage(account)(yield)
	}
}

// HighestOf returns the highest of some accounts, which are in order, that an account is or is below. It returns ""
// if there is none.
func (c *Catalog) HighestOf(tops []string, account string) (highest string) {
	if len(tops) == 0 {
		return ""
	}
	for name := range c.FormerLineage(account) {
		if _, among := slices.BinarySearch(tops, name); among {
			highest = name
		}
	}
	return highest
}

// Delegates counts the users who have a level, and the coordinators of each account.
func (c *Catalog) Delegates() int {
	delegates := len(c.All.UserLevels)
	for _, account := range c.All.Accounts {
		delegates += len(account.Coordinators)
	}
	return delegates
}

func (c *Catalog) checkDelegates() *rpc.Failure {
	if c.Delegates() > limits.Delegates {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "there may be at most %d coordinators of accounts and users with an AdminLevel together", limits.Delegates)
	}
	return nil
}
