package sched

import (
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/fairshare"
)

// owner is whom some jobs of one partition are run for: all that their priority and limits depend on
// besides their shape and age.
type owner struct {
	fairshare.Entity
	limits   []accounts.Limit
	wallTime int64 // the longest time limit that the limits allow, or zero
	factor   accounts.Factor
	qosRank  qosRank

	weighed                     bool
	fairshare, qos, association float64 // weighted
}

// qosRank is what the scheduler needs of a quality of service.
type qosRank struct {
	factor       float64
	preemptDepth uint32 // the length of the longest chain of others that it may preempt
	preemptible  bool   // another may preempt it
}

// ownerCache caches what is worked out from the accounts and the usage sample, for as long as they last.
type ownerCache struct {
	mu       sync.Mutex
	catalog  *accounts.Catalog
	version  uint32
	qosRanks map[string]qosRank
	limits   map[limitsKey][]accounts.Limit
	sample   *usage.Sample
	trees    map[string]*fairshare.Tree
}

// mostCachedOwners is how many owners' limits the cache keeps.
const mostCachedOwners = 1 << 17

// ownerKey identifies an owner.
type ownerKey struct {
	fairshare.Entity
	uid uint32
}

// limitsKey is all that an owner's limits depend on besides the accounts, the site and the cluster version.
type limitsKey struct {
	uid                           uint32
	user, account, qos, partition string
}

func entityOf(user *rpc.User, account, qos, partition string) fairshare.Entity {
	return fairshare.Entity{Account: account, Group: user.GetGroup().GetName(), Partition: partition, QOS: qos, User: user.GetName()}
}

// ownerOf returns the owner in one partition of a user's job, which has these settings there.
func (p *pass) ownerOf(user *rpc.User, settings *fsm.Settings, partition string) *owner {
	key := ownerKey{entityOf(user, settings.Account, settings.QOS, partition), user.GetUid()}
	o := p.owners[key]
	if o == nil {
		o = new(p.newOwner(user, settings.Account, settings.QOS, partition))
		p.owners[key] = o
	}
	return o
}

// newOwner returns an owner whose allocations are as they stand now.
func (p *pass) newOwner(user *rpc.User, account, qos, partition string) owner {
	o := p.site.ownerCache.owner(p.view, user, account, qos, partition)
	o.limits = p.view.LimitsAt(o.limits, p.now)
	return o
}

// refresh empties the cache if it is for other accounts, or is full. The caller holds c.mu.
func (c *ownerCache) refresh(view *fsm.State) {
	if c.catalog != view.Accounts() || c.version != view.ClusterVersion() || len(c.limits) > mostCachedOwners {
		c.catalog, c.version = view.Accounts(), view.ClusterVersion()
		c.qosRanks, c.limits = rankQos(c.catalog), map[limitsKey][]accounts.Limit{}
	}
}

func (c *ownerCache) qosRank(view *fsm.State, qos string) qosRank {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh(view)
	return c.qosRanks[qos]
}

func (c *ownerCache) owner(view *fsm.State, user *rpc.User, account, qos, partition string) owner {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh(view)
	key := limitsKey{user.GetUid(), user.GetName(), account, qos, partition}
	userLimits, known := c.limits[key]
	if !known {
		userLimits = view.Limits(user, account, qos, partition)
		c.limits[key] = userLimits
	}
	entity := entityOf(user, account, qos, partition)
	o := owner{Entity: entity, limits: userLimits, factor: c.catalog.Factor(qos), qosRank: c.qosRanks[entity.QOS]}
	for _, limit := range userLimits {
		if limit.WallTime != 0 && (o.wallTime == 0 || limit.WallTime < o.wallTime) {
			o.wallTime = limit.WallTime
		}
	}
	return o
}

func rankQos(catalog *accounts.Catalog) map[string]qosRank {
	var top uint32
	for _, qos := range catalog.All.Qos {
		top = max(top, qos.Priority)
	}
	qosNames := map[string]qosRank{}
	var visit func(qos *rpc.Qos) qosRank // the state machine refuses cycles
	visit = func(qos *rpc.Qos) qosRank {
		s, known := qosNames[qos.Name]
		if known {
			return s
		}
		s.factor = float64(qos.Priority) / float64(max(1, top))
		for _, victim := range qos.Preempt {
			if catalog.Preempts(qos.Name, victim) {
				s.preemptDepth = max(s.preemptDepth, visit(catalog.Qos(victim)).preemptDepth+1)
			}
		}
		qosNames[qos.Name] = s
		return s
	}
	for _, qos := range catalog.All.Qos {
		visit(qos)
	}
	for _, qos := range catalog.All.Qos {
		for _, victim := range qos.Preempt {
			if rank := qosNames[victim]; catalog.Preempts(qos.Name, victim) {
				rank.preemptible = true
				qosNames[victim] = rank
			}
		}
	}
	return qosNames
}

// tree returns a fairshare tree, which is ranked once for each sample of the usage.
func (c *ownerCache) tree(sample *usage.Sample, name string) *fairshare.Tree {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sample != sample {
		c.sample, c.trees = sample, map[string]*fairshare.Tree{}
	}
	if c.trees[name] == nil {
		c.trees[name] = fairshare.Rank(sample, name)
	}
	return c.trees[name]
}

// treeOf returns the tree that ranks a partition's jobs, or nil if fairshare counts for nothing.
func (p *pass) treeOf(partition *layout.Partition) *fairshare.Tree {
	if partition == nil || p.weights.fairshare == 0 {
		return nil
	}
	if p.trees[partition] == nil {
		p.trees[partition] = p.site.ownerCache.tree(p.view.UsageSample(), partition.Fairshare)
	}
	return p.trees[partition]
}

// weigh returns the part of a priority that comes from an owner.
func (p *pass) weigh(o *owner, partition *layout.Partition) float64 {
	if !o.weighed {
		o.weighed, o.qos = true, p.weights.qos*o.qosRank.factor
		if tree := p.treeOf(partition); tree != nil {
			o.fairshare = p.weights.fairshare * tree.Factor(o.Entity)
		}
		if p.weights.association > 0 {
			o.association = p.weights.association * p.site.associationCache.factor(p.view.Accounts(), o.Entity)
		}
	}
	return o.fairshare + o.qos + o.association
}
