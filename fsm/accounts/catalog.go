package accounts

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/quorate/quorate/rpc"
)

// The account and the quality of service that always exist.
const (
	RootAccount = "root"
	NormalQos   = "normal"
)

// Initial returns the catalog of a new cluster.
func Initial() *Catalog {
	return &Catalog{All: &rpc.Accounts{Accounts: []*rpc.Account{{Name: RootAccount}}, Qos: []*rpc.Qos{{Name: NormalQos}}}}
}

// Catalog is every account, association and quality of service. It never changes, so successive states share one.
type Catalog struct {
	// All has them in order: associations by user and then account, and the others by name.
	All *rpc.Accounts

	// lastScopes is the latest answer of Scopes. Jobs that change one after another mostly have the same subject.
	lastScopes atomic.Pointer[subjectScopes]
}

func compareAccounts(a, b *rpc.Account) int { return cmp.Compare(a.Name, b.Name) }

func compareQos(a, b *rpc.Qos) int { return cmp.Compare(a.Name, b.Name) }

func compareAssociations(a, b *rpc.Association) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Account, b.Account))
}

func find[T, K any](sorted []*T, key K, compare func(*T, K) int) *T {
	if i, found := slices.BinarySearchFunc(sorted, key, compare); found {
		return sorted[i]
	}
	return nil
}

// Account returns the account of this name, or nil.
func (c *Catalog) Account(name string) *rpc.Account {
	return find(c.All.Accounts, name, func(a *rpc.Account, name string) int { return cmp.Compare(a.Name, name) })
}

// Qos returns the quality of service of this name, or nil.
func (c *Catalog) Qos(name string) *rpc.Qos {
	return find(c.All.Qos, name, func(q *rpc.Qos, name string) int { return cmp.Compare(q.Name, name) })
}

// Association returns the user's association with the account, or nil.
func (c *Catalog) Association(user, account string) *rpc.Association {
	return find(c.AssociationsOf(user), account, func(a *rpc.Association, account string) int { return cmp.Compare(a.Account, account) })
}

// AssociationsOf returns the user's associations.
func (c *Catalog) AssociationsOf(user string) []*rpc.Association {
	all := c.All.Associations
	from, _ := slices.BinarySearchFunc(all, user, func(a *rpc.Association, user string) int { return cmp.Compare(a.User, user) })
	to := from
	for to < len(all) && all[to].User == user {
		to++
	}
	return all[from:to]
}

// Lineage yields the name of an account and of each above it, ending with root. An account that does
// not exist is directly below root, and the empty name is root itself.
func (c *Catalog) Lineage(account string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for ; account != "" && account != RootAccount; account = c.Account(account).GetParent() {
			if !yield(account) {
				return
			}
		}
		yield(RootAccount)
	}
}

// Terms returns what applies to each of a user's jobs in an account: the settings of the association,
// and where those are unset, of the nearest account above. Its shares and group quota are not set.
func (c *Catalog) Terms(user, account string) *rpc.Terms {
	terms := &rpc.Terms{PerUser: new(rpc.Quota), PerJob: new(rpc.JobCap)}
	inherit(terms, c.Association(user, account).GetTerms())
	for name := range c.Lineage(account) {
		inherit(terms, c.Account(name).GetTerms())
	}
	if len(terms.Qos) == 0 {
		terms.Qos = []string{NormalQos}
	}
	if terms.DefaultQos == "" {
		terms.DefaultQos = terms.Qos[max(0, slices.Index(terms.Qos, NormalQos))]
	}
	return terms
}

func inherit(terms, from *rpc.Terms) {
	if quota, to := from.GetPerUser(), terms.PerUser; quota != nil {
		to.RunningJobs, to.SubmittedJobs = cmp.Or(to.RunningJobs, quota.RunningJobs), cmp.Or(to.SubmittedJobs, quota.SubmittedJobs)
		to.Cpus, to.MemoryMb = cmp.Or(to.Cpus, quota.Cpus), cmp.Or(to.MemoryMb, quota.MemoryMb)
		to.Gpus, to.Nodes = cmp.Or(to.Gpus, quota.Gpus), cmp.Or(to.Nodes, quota.Nodes)
	}
	if limit, to := from.GetPerJob(), terms.PerJob; limit != nil {
		to.WallTime = cmp.Or(to.WallTime, limit.WallTime)
		to.Cpus, to.MemoryMb = cmp.Or(to.Cpus, limit.Cpus), cmp.Or(to.MemoryMb, limit.MemoryMb)
		to.Gpus, to.Nodes = cmp.Or(to.Gpus, limit.Gpus), cmp.Or(to.Nodes, limit.Nodes)
	}
	if len(terms.Qos) == 0 {
		terms.Qos = from.GetQos()
	}
	terms.DefaultQos = cmp.Or(terms.DefaultQos, from.GetDefaultQos())
}

// Preempts reports whether jobs of one quality of service may preempt those of another.
func (c *Catalog) Preempts(by, victim string) bool {
	return slices.Contains(c.Qos(by).GetPreempt(), victim) && c.Qos(victim).GetPreemptMode() != rpc.PreemptMode_PREEMPT_MODE_OFF
}
