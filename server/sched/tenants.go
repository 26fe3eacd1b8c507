package sched

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// A job with exclusive_user, or of a partition that has it, holds only what it asked for, but shares its nodes with no
// other user. The timeline does not know whose resources are whose. So if there is any such job, the pass also keeps a
// list of who is on each node and when. The jobs of a user who has one get bases of their own, and all other users'
// jobs go on sharing theirs.

// tenant is a user, as the uid plus one. Zero stands for any user who has no such job.
type tenant int64

func tenantOf(user *rpc.User) tenant { return tenant(user.GetUid()) + 1 }

// tenancy is a job's stay on a node.
type tenancy struct {
	job       *fsm.Job
	from, to  int64
	exclusive bool
	running   *release // set if the job runs
}

// tenants is who is on each node.
type tenants struct {
	byNode    [][]tenancy
	exclusive map[tenant]bool // those with a job that keeps others off
	booked    int             // how many of the pass's bookings it has
}

func (s *site) keepsUsersOff(partition string, resources *rpc.Resources) bool {
	if resources.GetExclusiveUser() {
		return true
	}
	return s.hasExclusiveUser && s.Partition(partition) != nil && s.Partition(partition).ExclusiveUser
}

func anyExclusiveUser(partitions []*layout.Partition) bool {
	return slices.ContainsFunc(partitions, func(partition *layout.Partition) bool { return partition.ExclusiveUser })
}

// findTenants begins the list if a job that has nodes already may keep others off them.
func (p *pass) findTenants() {
	needed := p.site.hasExclusiveUser || p.view.RunsExclusiveUser()
	for job := range p.view.Claims() {
		needed = needed || job.Shape.Resources.GetExclusiveUser()
	}
	for job := range p.view.Keeping() {
		needed = needed || job.Shape.Resources.GetExclusiveUser()
	}
	if needed {
		p.listTenants()
	}
}

// listTenants begins the list, unless there is one.
func (p *pass) listTenants() {
	if p.tenants != nil {
		return
	}
	p.tenants = &tenants{byNode: make([][]tenancy, len(p.site.nodes)), exclusive: map[tenant]bool{}}
	for i := range p.time.ends {
		m := &p.time.ends[i]
		p.addTenancy(tenancy{job: m.job, from: p.now, to: m.at, running: m}, m.job.LastAttempt().Partition, m.holdings)
	}
	for job := range p.view.Claims() {
		p.addTenancy(tenancy{job: job, from: p.now, to: fsm.Never}, job.Claim.Partition, p.site.holdings(job.Claim.Allocations))
	}
	for job := range p.view.Keeping() {
		p.addTenancy(tenancy{job: job, from: p.now, to: fsm.Never}, job.LastAttempt().Partition, p.site.holdings(job.Kept()))
	}
}

func (p *pass) addTenancy(t tenancy, partition string, holdings []holding) {
	t.exclusive = p.site.keepsUsersOff(partition, t.job.Shape.Resources)
	if t.exclusive {
		p.tenants.exclusive[tenantOf(t.job.Owner)] = true
	}
	for _, h := range holdings {
		p.tenants.byNode[h.node] = append(p.tenants.byNode[h.node], t)
	}
}

// noteTenant takes note of a user's waiting jobs.
func (p *pass) noteTenant(user *rpc.User, partition string, resources *rpc.Resources) {
	if p.site.keepsUsersOff(partition, resources) {
		p.listTenants()
		p.tenants.exclusive[tenantOf(user)] = true
	}
}

// forUser returns a source as it is for one user's jobs.
func (p *pass) forUser(src shapeSource, user *rpc.User) shapeSource {
	p.noteTenant(user, src.partition, src.resources)
	if p.tenants != nil && p.tenants.exclusive[tenantOf(user)] {
		src.tenant = tenantOf(user)
		src.key += fmt.Sprint("\x00u", src.tenant)
	}
	return src
}

// otherUserOn returns a stay of another user on a node that keeps a job of the base off it for a time, or nil.
func (p *pass) otherUserOn(b *base, node int32, from, to int64) *tenancy {
	if p.tenants == nil {
		return nil
	}
	return p.findTenancy(node, from, to, b.tenant, b.exclusiveUser)
}

// findTenancy returns a stay on a node that keeps a user's job off it for a time, or nil.
func (p *pass) findTenancy(node int32, from, to int64, user tenant, exclusive bool) *tenancy {
	for _, b := range p.booked.all[p.tenants.booked:] {
		t := tenancy{job: b.job, from: p.now, to: b.end}
		if b.kind == reserved {
			t.from = b.start
		}
		if b.until != 0 {
			t.to = b.until
		}
		p.addTenancy(t, b.demand.partition.Name, b.holdings)
	}
	p.tenants.booked = len(p.booked.all)
	for i := range p.tenants.byNode[node] {
		t := &p.tenants.byNode[node][i]
		if (exclusive || t.exclusive) && t.from < to && from < t.to && tenantOf(t.job.Owner) != user && (t.running == nil || !t.running.lifted) {
			return t
		}
	}
	return nil
}

// describe says how a stay keeps another user's job off a node.
func (t *tenancy) describe(now int64) finding {
	switch {
	case t.from > now:
		return plain("is", "are", "reserved for job %s of another user, and one of the two shares nodes with no other user", label(t.job))
	case t.exclusive:
		return plain("runs", "run", "a job of another user that shares nodes with no other")
	}
	return plain("runs", "run", "jobs of other users, and the job shares nodes with no other user")
}

// explainTenant says whether a job keeps other users off a node now.
func (f *Forecast) explainTenant(node int32) (sentences []string) {
	if t := f.pass.otherUserOn(new(base), node, f.now, f.now+1); t != nil {
		return []string{sentence("While job %s is on it, it takes only jobs of the same user", label(t.job))}
	}
	return nil
}
