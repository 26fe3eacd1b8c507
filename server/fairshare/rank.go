package fairshare

import (
	"cmp"
	"math"
	"slices"

	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
)

// contenders returns the nodes that compete for a node's share, with their fractions set. An account
// that ranks as its parent is replaced by its own contenders.
func (n *node) contenders() []*node {
	siblings := n.appendContenders(make([]*node, 0, len(n.children)))
	var shares float64
	for _, sibling := range siblings {
		if !sibling.ofParent {
			shares += float64(sibling.shares)
		}
	}
	for _, sibling := range siblings {
		if shares > 0 && !sibling.ofParent {
			sibling.shareFraction = float64(sibling.shares) / shares
		}
		if n.usage > 0 {
			sibling.usageFraction = sibling.usage / n.usage
		}
	}
	return siblings
}

func (n *node) appendContenders(to []*node) []*node {
	for _, child := range n.children {
		if child.ofParent && !child.leaf {
			to = child.appendContenders(to)
		} else {
			to = append(to, child)
		}
	}
	return to
}

// excess returns how many times its share a node has had. Lower goes first.
func (n *node) excess() float64 {
	switch {
	case n.ofParent:
		return 0
	case n.shareFraction == 0:
		return math.Inf(1)
	}
	return n.usageFraction / n.shareFraction
}

// rank counts the leaves below some contenders, best first. Equals share a place, and what is below
// them competes together.
func (t *Tree) rank(contenders []*node) {
	slices.SortFunc(contenders, func(a, b *node) int { return cmp.Compare(a.excess(), b.excess()) })
	for len(contenders) > 0 {
		var below []*node
		place, excess, leaves := t.leaves, contenders[0].excess(), 0
		for ; len(contenders) > 0 && contenders[0].excess() == excess; contenders = contenders[1:] {
			n := contenders[0]
			n.ahead = place
			if n.leaf {
				leaves++
			} else {
				below = append(below, n.contenders()...)
			}
		}
		t.leaves += leaves
		t.rank(below)
	}
}

// Factor returns an entity's fairshare factor, between 0 and 1. One that the tree does
// not know has used nothing, so it goes first among its siblings.
func (t *Tree) Factor(entity Entity) float64 {
	n, exact := t.find(entity)
	for !exact && n.ofParent {
		n = n.parent
	}
	return t.factor(n, exact)
}

func (t *Tree) factor(n *node, exact bool) float64 {
	behind := float64(n.ahead)
	if exact && n.excess() > 0 {
		behind += 0.5 // the first half of each place is for newcomers
	}
	return 1 - behind/float64(max(1, t.leaves))
}

// UsageShare returns an entity's part of all the usage in the tree.
func (t *Tree) UsageShare(entity Entity) float64 {
	if n, exact := t.find(entity); exact && t.top.usage > 0 {
		return n.usage / t.top.usage
	}
	return 0
}

// Leaves returns how many are ranked.
func (t *Tree) Leaves() int { return t.leaves }

// Path returns the nodes from below the top down to an entity's, and whether the last is its own.
func (t *Tree) Path(entity Entity) (path []*rpc.Share, exact bool) {
	n, exact := t.find(entity)
	for ; n != t.top; n = n.parent {
		if n.kind != "" {
			path = append(path, t.describe(n))
		}
	}
	slices.Reverse(path)
	return path, exact
}

func (t *Tree) describe(n *node) *rpc.Share {
	share := &rpc.Share{
		Kind: n.kind, Shares: n.shares, SharesOfParent: n.ofParent, ShareFraction: n.shareFraction,
		Usage: n.usage, UsageFraction: n.usageFraction,
	}
	if n.ofParent {
		share.Shares = 0
	}
	for at := n; at != t.top; at = at.parent {
		share.Path = append(share.Path, at.name)
	}
	slices.Reverse(share.Path)
	if leaf := cmp.Or(n.own, n); leaf.leaf {
		share.Rank, share.Factor = uint32(leaf.ahead+1), t.factor(leaf, true)
	}
	return share
}

// Shares returns the nodes of the tree of this name, each before those below it and siblings in order
// of name. It returns nil if there is no such tree.
func Shares(sample *usage.Sample, tree string) []*rpc.Share {
	t := Rank(sample, tree)
	if t == nil {
		return nil
	}
	return t.appendShares(nil, t.top)
}

func (t *Tree) appendShares(to []*rpc.Share, n *node) []*rpc.Share {
	to = append(to, t.describe(n))
	byName := func(a, b *node) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind)) }
	for _, child := range slices.SortedFunc(slices.Values(n.children), byName) {
		if child != n.own {
			to = t.appendShares(to, child)
		}
	}
	return to
}
