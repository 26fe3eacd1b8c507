package sacctmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

const (
	rootAccount = "root"
	normalQos   = "normal"
)

// errNothing ends a change that found nothing to do. The draft's report says so.
var errNothing = errors.New("nothing to change")

// A draft is a copy of the cluster's accounts that a command edits. It keeps the original too, to work out the
// changes. No message in it is nil.
type draft struct {
	index
	before   index
	fetched  *rpc.Accounts // what before is an index of
	cluster  *client.Client
	config   *rpc.Config
	revision uint64
	now      time.Time
	resets   *rpc.Accounts // whose usage is set to zero
	report   []string      // what was done, in Slurm's words

	// partial says that private_data may hide some accounts and associations.
	partial bool
}

type index struct {
	accounts     map[string]*rpc.Account
	associations map[member]*rpc.Association
	// inAnyPartition has, under no partition, one of each user's associations with each account.
	inAnyPartition map[member]*rpc.Association
	qos            map[string]*rpc.Qos
	levels         map[string]*rpc.UserLevel // by user
	grants         map[grantKey]*rpc.Grant
}

type member struct{ user, account, partition string }

func memberOf(a *rpc.Association) member {
	return member{a.GetUser(), a.GetAccount(), a.GetPartition()}
}

func (s *command) fetch(ctx context.Context) (*draft, error) {
	cluster, err := s.Client(ctx)
	if err != nil {
		return nil, err
	}
	config, err := cluster.GetConfig(ctx, &rpc.GetConfigRequest{})
	if err != nil {
		return nil, err
	}
	reply, err := cluster.GetAccounts(ctx, &rpc.GetAccountsRequest{})
	if err != nil {
		return nil, err
	}
	return &draft{
		index: newIndex(proto.CloneOf(reply.GetAccounts())), before: newIndex(reply.GetAccounts()), fetched: reply.GetAccounts(),
		cluster: cluster, config: config.GetConfig(), revision: reply.GetRevision(),
		partial: reply.GetPartial(), now: time.Now(), resets: new(rpc.Accounts),
	}, nil
}

func newIndex(all *rpc.Accounts) index {
	x := index{map[string]*rpc.Account{}, map[member]*rpc.Association{}, map[member]*rpc.Association{}, map[string]*rpc.Qos{}, levelsByUser(all), map[grantKey]*rpc.Grant{}}
	for _, grant := range all.GetGrants() {
		x.grants[grantKey{grant.Account, grant.Name}] = grant
	}
	for _, account := range all.GetAccounts() {
		x.putAccount(account)
	}
	for _, association := range all.GetAssociations() {
		x.putAssociation(association)
	}
	for _, qos := range all.GetQos() {
		x.putQos(qos)
	}
	return x
}

func withDefaults(t *rpc.Terms) *rpc.Terms {
	t = cmp.Or(t, &rpc.Terms{})
	t.Group, t.PerUser, t.PerJob = cmp.Or(t.Group, &rpc.Quota{}), cmp.Or(t.PerUser, &rpc.Quota{}), cmp.Or(t.PerJob, &rpc.JobCap{})
	return t
}

func (x index) putAccount(a *rpc.Account) *rpc.Account {
	a.Terms, x.accounts[a.GetName()] = withDefaults(a.GetTerms()), a
	return a
}

func (x index) putAssociation(a *rpc.Association) *rpc.Association {
	a.Terms, x.associations[memberOf(a)] = withDefaults(a.GetTerms()), a
	x.inAnyPartition[member{user: a.User, account: a.Account}] = a
	return a
}

func (x index) putQos(q *rpc.Qos) *rpc.Qos {
	q.Group, q.PerUser, q.PerAccount = cmp.Or(q.Group, &rpc.Quota{}), cmp.Or(q.PerUser, &rpc.Quota{}), cmp.Or(q.PerAccount, &rpc.Quota{})
	q.PerJob, x.qos[q.GetName()] = cmp.Or(q.PerJob, &rpc.JobCap{}), q
	return q
}

func (d *draft) reportf(format string, args ...any) {
	d.report = append(d.report, fmt.Sprintf(format, args...))
}

// changes returns what differs from the accounts as they were fetched, or nil.
func (d *draft) changes() *rpc.AccountChanges {
	put, remove := &rpc.Accounts{}, &rpc.Accounts{}
	put.Accounts, remove.Accounts = differences(d.before.accounts, d.accounts)
	put.Associations, remove.Associations = differences(d.before.associations, d.associations)
	put.Qos, remove.Qos = differences(d.before.qos, d.qos)
	put.UserLevels, remove.UserLevels = differences(d.before.levels, d.levels)
	put.Grants, remove.Grants = differences(d.before.grants, d.grants)
	changes := &rpc.AccountChanges{Put: put, Delete: remove}
	if proto.Size(d.resets) > 0 {
		changes.ResetUsage = d.resets
	} else if proto.Size(put)+proto.Size(remove) == 0 {
		return nil
	}
	return changes
}

func differences[K comparable, M proto.Message](before, after map[K]M) (put, removed []M) {
	for key, item := range after {
		if old, existed := before[key]; !existed || !proto.Equal(old, item) {
			put = append(put, item)
		}
	}
	for key, item := range before {
		if _, kept := after[key]; !kept {
			removed = append(removed, item)
		}
	}
	return put, removed
}

// A line is an account or, if it has an association, a user in that account.
type line struct {
	account     *rpc.Account
	association *rpc.Association
	above       []*rpc.Terms // those that it inherits from, the nearest first
}

func (l line) terms() *rpc.Terms {
	if l.association != nil {
		return l.association.GetTerms()
	}
	return l.account.GetTerms()
}

// lineOf returns the line of an account, or of an association with it.
func (d *draft) lineOf(account *rpc.Account, association *rpc.Association) line {
	l := line{account: account, association: association}
	if association == nil {
		account = d.accounts[account.GetParent()]
	}
	// The bound on the length stops the loop if an edit has just made a cycle. The cluster will refuse that edit.
	for ; account != nil && len(l.above) < len(d.accounts); account = d.accounts[account.GetParent()] {
		l.above = append(l.above, account.GetTerms())
	}
	return l
}

// lines returns the tree from root down: an account, its users, and then the accounts below it.
func (d *draft) lines() []line {
	below, users := map[string][]*rpc.Account{}, map[string][]*rpc.Association{}
	for _, name := range slices.Sorted(maps.Keys(d.accounts)) {
		account := d.accounts[name]
		below[account.GetParent()] = append(below[account.GetParent()], account)
	}
	for _, association := range d.associations {
		users[association.GetAccount()] = append(users[association.GetAccount()], association)
	}
	var lines []line
	var walk func(parent string)
	walk = func(parent string) {
		for _, account := range below[parent] {
			lines = append(lines, d.lineOf(account, nil))
			members := users[account.GetName()]
			slices.SortFunc(members, func(a, b *rpc.Association) int {
				return cmp.Or(cmp.Compare(a.GetUser(), b.GetUser()), cmp.Compare(a.GetPartition(), b.GetPartition()))
			})
			for _, association := range members {
				lines = append(lines, d.lineOf(account, association))
			}
			walk(account.GetName())
		}
	}
	walk("")
	return lines
}

// defaults returns each user's default account.
func (d *draft) defaults() map[string]string {
	defaults := map[string]string{}
	for m, association := range d.associations {
		if association.GetDefault() {
			defaults[m.user] = m.account
		}
	}
	return defaults
}

// pick returns the lines that a request's conditions match.
func (d *draft) pick(r request) []line {
	defaults := d.defaults()
	return slices.DeleteFunc(d.lines(), func(l line) bool {
		user := l.association.GetUser()
		named := matches(r.accounts, l.account.GetName()) || r.withSubAccounts && d.isBelow(l.account, r.accounts)
		return !named || r.onlyDefaults && !l.association.GetDefault() || !matches(r.parents, l.account.GetParent()) ||
			len(r.users) > 0 && (user == "" || !matches(r.users, user)) || !matches(r.defaults, defaults[user]) ||
			!matches(r.partitions, l.association.GetPartition())
	})
}

// isBelow reports whether one of the named accounts is above this one.
func (d *draft) isBelow(account *rpc.Account, names []string) bool {
	for ; account != nil; account = d.accounts[account.GetParent()] {
		if slices.Contains(names, account.GetParent()) {
			return true
		}
	}
	return false
}

func (d *draft) pickQos(r request) []*rpc.Qos {
	var picked []*rpc.Qos
	for _, name := range slices.Sorted(maps.Keys(d.qos)) {
		if matches(r.qos, name) {
			picked = append(picked, d.qos[name])
		}
	}
	return picked
}
