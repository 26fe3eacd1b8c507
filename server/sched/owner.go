package sched

import (
	"math"
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/fairshare"
)

// owner is whom some jobs of one partition are run for: all that their priority and limits depend on
// besides their shape and age.
type owner struct {
	fairshare.Entity
	bounds   []fsm.Bound
	wallTime int64 // the longest time limit that the bounds allow, or zero
	service  service

	weighed        bool
	fairshare, qos float64 // weighted
}

// service is what the scheduler needs of a quality of service.
type service struct {
	factor float64
	clout  uint32 // the length of the longest chain of others that it may preempt
}

// directory caches what is worked out from the accounts and the standings, for as long as they last.
type directory struct {
	mu        sync.Mutex
	book      *fsm.Book
	version   uint32
	services  map[string]service
	bounds    map[boundsKey][]fsm.Bound
	standings *fsm.Standings
	trees     map[string]*fairshare.Tree
}

// mostBounds is how many owners' bounds a directory keeps.
const mostBounds = 1 << 17

// ownerKey identifies an owner.
type ownerKey struct {
	fairshare.Entity
	uid uint32
}

// boundsKey is all that an owner's bounds depend on besides the accounts and the cluster version.
type boundsKey struct {
	uid                uint32
	user, account, qos string
}

func entityOf(user *rpc.User, account, qos, partition string) fairshare.Entity {
	return fairshare.Entity{Account: account, Group: user.GetGroup().GetName(), Partition: partition, QOS: qos, User: user.GetName()}
}

// ownerOf returns the owner in one partition of a user's job, whose specification is as it holds there.
func (p *pass) ownerOf(user *rpc.User, spec *rpc.JobSpec, partition string) *owner {
	key := ownerKey{entityOf(user, spec.Account, spec.Qos, partition), user.GetUid()}
	o := p.owners[key]
	if o == nil {
		o = new(p.site.directory.owner(p.view, user, spec.Account, spec.Qos, partition))
		p.owners[key] = o
	}
	return o
}

func (d *directory) owner(view *fsm.State, user *rpc.User, account, qos, partition string) owner {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.book != view.Book() || d.version != view.ClusterVersion() || len(d.bounds) > mostBounds {
		d.book, d.version = view.Book(), view.ClusterVersion()
		d.services, d.bounds = servicesOf(d.book), map[boundsKey][]fsm.Bound{}
	}
	key := boundsKey{user.GetUid(), user.GetName(), account, qos}
	bounds, known := d.bounds[key]
	if !known {
		bounds = view.Bounds(user, account, qos)
		d.bounds[key] = bounds
	}
	entity := entityOf(user, account, qos, partition)
	o := owner{Entity: entity, bounds: bounds, service: d.services[entity.QOS]}
	for _, bound := range bounds {
		if bound.WallTime != 0 && (o.wallTime == 0 || bound.WallTime < o.wallTime) {
			o.wallTime = bound.WallTime
		}
	}
	return o
}

func servicesOf(book *fsm.Book) map[string]service {
	var top uint32
	for _, qos := range book.Accounts.Qos {
		top = max(top, qos.Priority)
	}
	services := map[string]service{}
	var visit func(qos *rpc.Qos) service // the state machine refuses cycles
	visit = func(qos *rpc.Qos) service {
		s, known := services[qos.Name]
		if known {
			return s
		}
		s.factor = float64(qos.Priority) / float64(max(1, top))
		for _, victim := range qos.Preempt {
			if book.Preempts(qos.Name, victim) {
				s.clout = max(s.clout, visit(book.Qos(victim)).clout+1)
			}
		}
		services[qos.Name] = s
		return s
	}
	for _, qos := range book.Accounts.Qos {
		visit(qos)
	}
	return services
}

// tree returns a fairshare tree, which is ranked once for each of the state's standings.
func (d *directory) tree(standings *fsm.Standings, name string) *fairshare.Tree {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.standings != standings {
		d.standings, d.trees = standings, map[string]*fairshare.Tree{}
	}
	if d.trees[name] == nil {
		d.trees[name] = fairshare.Rank(standings, name)
	}
	return d.trees[name]
}

// treeOf returns the tree that ranks a partition's jobs, or nil if fairshare counts for nothing.
func (p *pass) treeOf(partition *fsm.Partition) *fairshare.Tree {
	if partition == nil || p.weights.fairshare == 0 {
		return nil
	}
	if p.trees[partition] == nil {
		p.trees[partition] = p.site.directory.tree(p.view.Standings(), partition.Fairshare)
	}
	return p.trees[partition]
}

// weigh returns the part of a priority that comes from an owner.
func (p *pass) weigh(o *owner, partition *fsm.Partition) float64 {
	if !o.weighed {
		o.weighed, o.qos = true, p.weights.qos*o.service.factor
		if tree := p.treeOf(partition); tree != nil {
			o.fairshare = p.weights.fairshare * tree.Factor(o.Entity)
		}
	}
	return o.fairshare + o.qos
}

// billing returns what a placement costs each second, in thousandths.
func (pl *placement) billing() uint64 {
	use, weights := pl.use(), pl.demand.partition.Billing
	units := weights.GetCpu()*float64(use.CPUs) + weights.GetMemory()*float64(use.MemoryMB)/1024 + weights.GetGpu()*float64(use.GPUs)
	return uint64(min(math.Round(1000*units), 1<<40))
}
