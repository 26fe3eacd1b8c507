package accounts

import (
	"cmp"
	"iter"
	"slices"
	"sort"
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
	// All has them in order: associations by user, account and partition, grants by account and name, and the others by name.
	All *rpc.Accounts

	// lastScopes is the latest answer of Scopes. Jobs that change one after another mostly have the same subject.
	lastScopes atomic.Pointer[subjectScopes]
}

func compareAccounts(a, b *rpc.Account) int { return cmp.Compare(a.Name, b.Name) }

func compareQos(a, b *rpc.Qos) int { return cmp.Compare(a.Name, b.Name) }

func compareAssociations(a, b *rpc.Association) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Account, b.Account), cmp.Compare(a.Partition, b.Partition))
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

// run returns the items of a sorted list that have a key.
func run[T any](sorted []T, key string, keyOf func(T) string) []T {
	from, _ := slices.BinarySearchFunc(sorted, key, func(item T, key string) int { return cmp.Compare(keyOf(item), key) })
	to := from + sort.Search(len(sorted)-from, func(i int) bool { return keyOf(sorted[from+i]) != key })
	return sorted[from:to]
}

// AssociationsOf returns the user's associations.
func (c *Catalog) AssociationsOf(user string) []*rpc.Association {
	return run(c.All.Associations, user, (*rpc.Association).GetUser)
}

// AssociationsWith returns the user's associations with one account. The one that names no partition comes first.
func (c *Catalog) AssociationsWith(user, account string) []*rpc.Association {
	return run(c.AssociationsOf(user), account, (*rpc.Association).GetAccount)
}

func (c *Catalog) association(user, account, partition string) *rpc.Association {
	return find(c.AssociationsWith(user, account), partition, func(a *rpc.Association, name string) int { return cmp.Compare(a.Partition, name) })
}

// Association returns the first of the user's associations with the account, or nil.
func (c *Catalog) Association(user, account string) *rpc.Association {
	if all := c.AssociationsWith(user, account); len(all) > 0 {
		return all[0]
	}
	return nil
}

// AssociationIn returns the association under which the user's jobs of an account run in a partition, or nil.
func (c *Catalog) AssociationIn(user, account, partition string) *rpc.Association {
	if own := c.association(user, account, partition); own != nil || partition == "" {
		return own
	}
	return c.association(user, account, "")
}

// dividesByPartition reports whether the user has an association with the account that is for one partition.
func (c *Catalog) dividesByPartition(user, account string) bool {
	all := c.AssociationsWith(user, account)
	return len(all) > 0 && all[len(all)-1].Partition != ""
}

// DescribeAssociation names an association in words.
func DescribeAssociation(a *rpc.Association) string {
	if a.Partition != "" {
		return "user " + a.User + " in account " + a.Account + " and partition " + a.Partition
	}
	return "user " + a.User + " in account " + a.Account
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

// Terms returns what applies to each of a user's jobs in an account and a partition: the settings of the association,
// and where those are unset, of the nearest account above. Its shares and group quota are not set.
func (c *Catalog) Terms(user, account, partition string) *rpc.Terms {
	terms := &rpc.Terms{PerUser: new(rpc.Quota), PerJob: new(rpc.JobCap)}
	terms.Inherit(c.AssociationIn(user, account, partition).GetTerms())
	for name := range c.Lineage(account) {
		terms.Inherit(c.Account(name).GetTerms())
	}
	if len(terms.Qos) == 0 {
		terms.Qos = []string{NormalQos}
	}
	if terms.DefaultQos == "" {
		terms.DefaultQos = terms.Qos[max(0, slices.Index(terms.Qos, NormalQos))]
	}
	return terms
}

// Preempts reports whether jobs of one quality of service may preempt those of another.
func (c *Catalog) Preempts(by, victim string) bool {
	return slices.Contains(c.Qos(by).GetPreempt(), victim) && c.Qos(victim).GetPreemptMode() != rpc.PreemptMode_PREEMPT_MODE_OFF
}

// Factor returns the usage factor of a quality of service, which need not exist.
func (c *Catalog) Factor(qos string) Factor {
	if found := c.Qos(qos); found != nil {
		return FactorOf(found.UsageFactorThousandths)
	}
	return thousand
}
