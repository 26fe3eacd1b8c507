package fsm

import (
	"iter"
	"strconv"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// Balances yields the balance at a time of each account, association and quality of service that is picked, in that order.
// What it gives to pick has only its names.
func (s *State) Balances(now int64, pick func(*rpc.Balance) bool) iter.Seq[*rpc.Balance] {
	return func(yield func(*rpc.Balance) bool) {
		offer := func(b *rpc.Balance, ledger, scope accounts.Scope, group *rpc.Quota) bool {
			if !pick(b) {
				return true
			}
			standing, use := s.AllocationAt(ledger, now), s.InUse(scope)
			b.SpentSeconds, b.RunningSeconds = standing.Spent.List(), use.Remaining(now).List()
			for _, limit := range group.GetMinutes() {
				b.Allowances = append(b.Allowances, allowance(limit.Name, limit.Count*60, standing, use))
			}
			if b.User == "" && b.Qos == "" {
				for _, grant := range s.catalog.GrantsOf(b.Account) {
					scope := accounts.GrantScope(accounts.GrantID(grant))
					a := allowance(rpc.TresBilling, grant.Hours*3600, s.AllocationAt(scope, now), s.InUse(scope))
					a.Grant = grant
					b.Allowances = append(b.Allowances, a)
				}
			}
			return yield(b)
		}
		for _, a := range s.catalog.All.Accounts {
			if ledger := accounts.AccountLedger(a.Name); !offer(&rpc.Balance{Account: a.Name}, ledger, ledger, a.Terms.GetGroup()) {
				return
			}
		}
		for _, a := range s.catalog.All.Associations {
			names := &rpc.Balance{Account: a.Account, User: a.User, Partition: a.Partition}
			if !offer(names, accounts.AssociationLedger(a), s.catalog.ScopeOfAssociation(a), a.Terms.GetGroup()) {
				return
			}
		}
		for _, q := range s.catalog.All.Qos {
			if ledger := accounts.QosLedger(q.Name); !offer(&rpc.Balance{Qos: q.Name}, ledger, ledger, q.Group) {
				return
			}
		}
	}
}

// AddUse adds to a balance what its unfinished jobs count for.
func (s *State) AddUse(b *rpc.Balance) {
	switch {
	case b.Qos != "":
		b.InUse = s.InUse(accounts.QosLedger(b.Qos)).Describe()
		b.ByAccount, b.ByUser = s.counters.UnderQos(b.Qos)
		for _, use := range b.ByUser {
			for job := range s.jobsOfUsers([]string{strconv.FormatUint(uint64(use.Uid), 10)}, 0) {
				use.Name = job.Owner.Name
				break
			}
		}
	case b.User != "":
		b.InUse = s.InUse(s.catalog.ScopeOfAssociation(&rpc.Association{User: b.User, Account: b.Account, Partition: b.Partition})).Describe()
	default:
		b.InUse = s.InUse(accounts.AccountLedger(b.Account)).Describe()
	}
}

func allowance(tres string, limit uint64, standing *accounts.Allocation, use accounts.Use) *rpc.Allowance {
	spent, committed := standing.Spent.Of(tres), use.Committed().Of(tres)
	return &rpc.Allowance{
		Tres: tres, LimitSeconds: limit, SpentSeconds: uint64(spent), CommittedSeconds: uint64(committed), LeftSeconds: int64(limit) - spent - committed,
		ResetTime: Timestamp(standing.ResetDue), HalfLife: Duration(standing.HalfLife),
	}
}
