package accounts

import (
	"iter"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// What finished jobs have spent is kept for each account, association, quality of service and grant that exists,
// whether or not it has a limit yet. The key is called its ledger, and is a Scope.

// AccountLedger returns an account's ledger, which is also the scope of its jobs.
func AccountLedger(name string) Scope { return accountScope(name) }

// QosLedger returns the ledger of a quality of service, which is also the scope of its jobs.
func QosLedger(name string) Scope { return qosScope(name) }

// AssociationLedger returns an association's ledger.
func AssociationLedger(a *rpc.Association) Scope { return partScope(a.Account, a.User, a.Partition) }

// ScopeOfAssociation returns the scope of an association's jobs.
func (c *Catalog) ScopeOfAssociation(a *rpc.Association) Scope {
	if c.dividesByPartition(a.User, a.Account) {
		return AssociationLedger(a)
	}
	return associationScope(a.Account, a.User)
}

// Ledgers returns those that a user's attempt is charged to.
func (c *Catalog) Ledgers(user string, attempt *rpc.Attempt) []Scope {
	account, terms := attempt.GetAccount(), attempt.ChargeTerms
	ledgers := []Scope{qosScope(attempt.GetQos()), qosScope(terms.GetPartitionQos())}
	if association := c.AssociationIn(user, account, attempt.Partition); association != nil {
		ledgers = append(ledgers, AssociationLedger(association))
	}
	for name := range c.Lineage(account) {
		ledgers = append(ledgers, accountScope(name))
	}
	for _, id := range terms.GetGrants() {
		ledgers = append(ledgers, GrantScope(id))
	}
	return slices.DeleteFunc(slices.Compact(ledgers), func(ledger Scope) bool { return !c.Has(ledger) })
}

// Has reports whether what a ledger is of exists.
func (c *Catalog) Has(ledger Scope) bool {
	switch name := string(ledger[1:]); ledger[:1] {
	case accountKind:
		return c.Account(name) != nil
	case qosKind:
		return c.Qos(name) != nil
	case grantKind:
		return c.Grant(name) != nil
	default:
		names := strings.Split(name, "\x00")
		return c.association(names[1], names[0], names[2]) != nil
	}
}

// Lapses reports whether what a ledger has spent decays, and is reset from time to time.
func (c *Catalog) Lapses(ledger Scope) bool {
	return ledger[:1] != grantKind && (ledger[:1] != qosKind || !c.Qos(string(ledger[1:])).GetNoDecay())
}

// IsAtOrBelow reports whether an account is one of a set, or below one of them.
func (c *Catalog) IsAtOrBelow(account string, tops map[string]bool) bool {
	for name := range c.Lineage(account) {
		if tops[name] {
			return true
		}
	}
	return false
}

// LedgersWithin yields the ledgers of some accounts and of all the accounts and associations below them.
func (c *Catalog) LedgersWithin(tops map[string]bool) iter.Seq[Scope] {
	return func(yield func(Scope) bool) {
		for _, account := range c.All.Accounts {
			if c.IsAtOrBelow(account.Name, tops) && !yield(accountScope(account.Name)) {
				return
			}
		}
		for _, association := range c.All.Associations {
			if c.IsAtOrBelow(association.Account, tops) && !yield(AssociationLedger(association)) {
				return
			}
		}
	}
}

// CheckExists refuses accounts, associations and qualities of service that do not exist.
func (c *Catalog) CheckExists(named *rpc.Accounts) *rpc.Failure {
	for _, account := range named.GetAccounts() {
		if c.Account(account.Name) == nil {
			return invalidAccount.Refuse("", "there is no account %.80s", account.Name)
		}
	}
	for _, a := range named.GetAssociations() {
		if c.association(a.User, a.Account, a.Partition) == nil {
			return invalidAccount.Refuse("", "there is no %.400s", DescribeAssociation(a))
		}
	}
	for _, qos := range named.GetQos() {
		if c.Qos(qos.Name) == nil {
			return invalidQos.Refuse("", "there is no QOS %.80s", qos.Name)
		}
	}
	return nil
}
