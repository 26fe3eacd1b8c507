package accounts

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// Describe returns the use as the API gives it, with billing in whole units.
func (u Use) Describe() *rpc.QuotaUse {
	held := u.Held.Map(func(tres string, n int64) int64 { return n / unitOf(tres) })
	return &rpc.QuotaUse{RunningJobs: uint64(u.RunningJobs), SubmittedJobs: uint64(u.SubmittedJobs), Held: held.List()}
}

// UnderQos returns the use of each account and each user that has unfinished jobs under a quality of service. A user has
// only their uid.
func (c *Counters) UnderQos(qos string) (byAccount, byUser []*rpc.QuotaUse) {
	for account, use := range c.beginningWith(qosAccountScope(qos, "")) {
		use.Name = account
		byAccount = append(byAccount, use)
	}
	for digits, use := range c.beginningWith(uidQosScope(qos, "")) {
		uid, _ := strconv.ParseUint(digits, 10, 32) // Subject.uid has written it.
		use.Uid = uint32(uid)
		byUser = append(byUser, use)
	}
	slices.SortFunc(byUser, func(a, b *rpc.QuotaUse) int { return cmp.Compare(a.Uid, b.Uid) })
	return byAccount, byUser
}

// beginningWith yields the use of each scope that has a prefix, with the rest of its name.
func (c *Counters) beginningWith(prefix Scope) iter.Seq2[string, *rpc.QuotaUse] {
	return func(yield func(string, *rpc.QuotaUse) bool) {
		for scope, use := range c.uses.From(prefix) {
			rest, found := strings.CutPrefix(string(scope), string(prefix))
			if !found || !yield(rest, use.Describe()) {
				return
			}
		}
	}
}
