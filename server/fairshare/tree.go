package fairshare

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
)

// The kinds of level that need more than a name.
const accountLevel, userLevel = "account", "user"

// superuser needs no association.
const superuser = "root"

// noShares are the terms of a member that has usage, but can submit no more jobs.
var noShares = &rpc.Terms{Shares: new(uint32(0))}

// Entity is everything about a job that a tree can be made of.
type Entity struct{ Account, Group, Partition, QOS, User string }

func (e *Entity) name(level string) *string {
	switch level {
	case accountLevel:
		return &e.Account
	case "group":
		return &e.Group
	case "partition":
		return &e.Partition
	case "qos":
		return &e.QOS
	default:
		return &e.User
	}
}

// Tree is one ranked tree. It never changes, so any number of goroutines may read it.
type Tree struct {
	catalog *accounts.Catalog
	levels  []string
	top     *node
	leaves  int
	// closed says that jobs run only under associations, so that usage with none is of somebody who has left.
	closed bool
}

// node is one member of a tree. An account level has a node for each account of a lineage, but for
// root, whose members are directly below the level above.
type node struct {
	kind, name string
	parent     *node
	children   []*node
	next       map[key]*node // the next level's nodes by name, however deeply its accounts nest
	own        *node         // in a last level of accounts: the leaf for this one's own jobs
	leaf       bool

	shares   uint32
	ofParent bool
	usage    float64

	shareFraction, usageFraction float64 // among its siblings
	ahead                        int     // leaves that outrank everything in it
}

type key struct{ kind, name string }

// Rank builds and ranks the tree of this name. It returns nil if there is none.
func Rank(sample *usage.Sample, name string) *Tree {
	i := slices.IndexFunc(sample.Config.GetFairshare(), func(c *rpc.FairshareConfig) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	config := sample.Config.Fairshare[i]
	t := &Tree{catalog: sample.Accounts, levels: strings.Split(config.Entity, "/"), top: &node{shares: 1, shareFraction: 1, usageFraction: 1}}
	grantsAccount := func(rule *rpc.SubmitRule) bool { return rule.GetSet().GetAccount() != "" }
	t.closed = sample.Config.EnforceAssociations && !slices.ContainsFunc(sample.Config.SubmitRules, grantsAccount)
	t.addAccounts()
	for _, share := range config.Shares {
		t.addShare(share)
	}
	for charge, usage := range sample.Usage(name) {
		entity := Entity{charge.Account, charge.Group, charge.Partition, charge.Qos, charge.User}
		for n := t.grow(entity, len(t.levels)).ownLeaf(); n != nil; n = n.parent {
			n.usage += float64(usage) / 1000
		}
	}
	t.rank(t.top.contenders())
	return t
}

// addAccounts adds the accounts and associations that have used nothing, as far as they name levels.
func (t *Tree) addAccounts() {
	depth := 0
	for depth < len(t.levels) && (t.levels[depth] == accountLevel || t.levels[depth] == userLevel) {
		depth++
	}
	if t.levels[0] == accountLevel {
		for _, account := range t.catalog.All.Accounts {
			if account.Name != accounts.RootAccount {
				t.grow(Entity{Account: account.Name}, 1)
			}
		}
	}
	if slices.Contains(t.levels[:depth], accountLevel) {
		for _, association := range t.catalog.All.Associations {
			t.grow(Entity{Account: association.Account, User: association.User, Partition: association.Partition}, depth)
		}
	}
}

func (t *Tree) addShare(share *rpc.ShareConfig) {
	var entity Entity
	names := strings.Split(share.Path, "/")
	for i, name := range names {
		*entity.name(t.levels[i]) = name
	}
	if n := t.grow(entity, len(names)); n.kind == t.levels[len(names)-1] {
		n.shares, n.ofParent = share.Shares, false
	}
}

// grow returns the entity's node at a depth, and adds what is missing on the way.
func (t *Tree) grow(entity Entity, depth int) *node {
	at := t.top
	for i, level := range t.levels[:depth] {
		name, last := *entity.name(level), i == len(t.levels)-1
		if level == accountLevel {
			at = t.growAccount(at, name, last)
			continue
		}
		child := at.next[key{level, name}]
		if child == nil {
			var terms *rpc.Terms
			if level == userLevel && slices.Contains(t.levels[:i], accountLevel) {
				account := accountName(entity.Account)
				terms = cmp.Or(t.catalog.AssociationIn(name, account, entity.Partition), t.catalog.Association(name, account)).GetTerms()
			}
			if level == userLevel && t.hasLeft(entity, t.levels[:i]) {
				terms = noShares
			}
			child = at.adopt(at, level, name, terms)
			child.leaf = last
		}
		at = child
	}
	return at
}

// hasLeft reports whether a user can submit no more jobs: under the entity's account if that is a level above, or else at all.
func (t *Tree) hasLeft(entity Entity, above []string) bool {
	switch {
	case !t.closed || entity.User == superuser:
		return false
	case slices.Contains(above, accountLevel):
		return len(t.catalog.AssociationsWith(entity.User, accountName(entity.Account))) == 0
	}
	return len(t.catalog.AssociationsOf(entity.User)) == 0
}

func accountName(account string) string {
	if account == "" {
		return accounts.RootAccount
	}
	return account
}

// growAccount returns an account's node in the level that begins below a node.
func (t *Tree) growAccount(above *node, name string, last bool) *node {
	name = accountName(name)
	if n := above.next[key{accountLevel, name}]; n != nil {
		return n
	}
	if name == accounts.RootAccount && !last {
		return above
	}
	account := t.catalog.Account(name)
	parentName, terms := account.GetParent(), account.GetTerms()
	if deleted := t.catalog.DeletedAccount(name); deleted != nil {
		// Its usage still counts against the accounts above it, and its shares have gone to its siblings.
		parentName, terms = deleted.Parent, noShares
	} else if account == nil && t.closed {
		terms = noShares
	}
	parent := above
	if accountName(parentName) != accounts.RootAccount {
		parent = t.growAccount(above, parentName, last)
		parent.leaf = false
	}
	n := parent.adopt(above, accountLevel, name, terms)
	n.leaf = last
	return n
}

// adopt adds a child, which the node above its level can find by name.
func (n *node) adopt(above *node, kind, name string, terms *rpc.Terms) *node {
	child := &node{kind: kind, name: name, parent: n, shares: 1, ofParent: terms.GetSharesOfParent()}
	if terms != nil && terms.Shares != nil {
		child.shares = *terms.Shares
	}
	if above.next == nil {
		above.next = map[key]*node{}
	}
	above.next[key{kind, name}], n.children = child, append(n.children, child)
	return child
}

// ownLeaf returns the node that a job of a last-level node is charged to. An account's own jobs compete
// with the accounts below it as if they were one more.
func (n *node) ownLeaf() *node {
	if n.kind != accountLevel {
		return n
	}
	if n.own == nil {
		n.own = &node{parent: n, shares: 1, leaf: true}
		n.children, n.leaf = append(n.children, n.own), false
	}
	return n.own
}

// find returns an entity's leaf, or else the lowest node that it would be below.
func (t *Tree) find(entity Entity) (n *node, exact bool) {
	n = t.top
	for i, level := range t.levels {
		name := *entity.name(level)
		if level != accountLevel {
			if child := n.next[key{level, name}]; child != nil {
				n = child
				continue
			}
			return n, false
		}
		name = accountName(name)
		if child := n.next[key{level, name}]; child != nil {
			n = child
		} else if name != accounts.RootAccount || i == len(t.levels)-1 {
			return n.nearestAccount(t.catalog, name), false
		}
	}
	if n.own != nil {
		return n.own, true
	}
	return n, n.leaf
}

func (n *node) nearestAccount(catalog *accounts.Catalog, account string) *node {
	for name := range catalog.Lineage(account) {
		if found := n.next[key{accountLevel, name}]; found != nil && name != accounts.RootAccount {
			return found
		}
	}
	return n
}
