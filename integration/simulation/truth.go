package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
)

// groundTruth is what really happened on the nodes, whatever the cluster believes.
type groundTruth struct {
	world        *world
	begun        map[place]bool
	failedLaunch map[wire.Key]bool
	scripts      map[wire.Key]*work
	ran          map[string]bool // by job
	live         []*work
}

type place struct {
	attempt wire.Key
	node    string
}

// work is an attempt's script, or its steps on another node.
type work struct {
	*part
	job            string // the submission and the task, which no id of the cluster's goes into
	started, ended time.Duration
	exited         bool // by itself, with this status
	status         uint32
}

func (k *work) alive() bool { return k != nil && k.ended == 0 }

func (k *work) end() {
	if k.alive() {
		e := &k.world.truth
		k.ended, e.live = k.world.now, slices.DeleteFunc(e.live, func(other *work) bool { return other == k })
		k.task.wake()
	}
}

// begin notes that a part runs its prolog.
func (g *groundTruth) begin(p *part) {
	here := place{p.key, p.name}
	if g.begun[here] {
		g.world.fail(startsOnce, "attempt %s begins on %s for the second time", p.key, p.name)
	}
	g.begun[here] = true
	if !g.world.audit.assigned[here] {
		g.world.fail(committedFirst, "attempt %s begins on %s, where the log has not put it", p.key, p.name)
	}
}

// start starts a part's script or steps.
func (g *groundTruth) start(p *part) *work {
	w, launch := g.world, p.plan.Launch
	k := &work{part: p, job: launch.Spec.Name, started: w.now}
	if launch.Array != nil {
		k.job += fmt.Sprint("_", launch.Array.Tasks[0].First)
	}
	g.live = append(g.live, k)
	g.checkRoom(p.node)
	if !launch.First {
		return k
	}
	w.trace("%s starts attempt %s of %s", p.name, p.key, k.job)
	if g.scripts[p.key] != nil || g.ran[k.job] && launch.Spec.NoRequeue {
		w.fail(startsOnce, "the script of %s starts again, as attempt %s on %s", k.job, p.key, p.name)
	}
	g.scripts[p.key], g.ran[k.job] = k, true
	for _, other := range g.live {
		// There are no steps without a script.
		if other.job == k.job && other.key != k.key && g.scripts[other.key] != nil {
			w.fail(oneLiveAttempt, "%s starts as attempt %s on %s while attempt %s lives on %s", k.job, k.key, k.name, other.key, other.name)
		}
	}
	length, status := w.submissions[launch.Spec.Name].scriptRun(p.key.Attempt)
	w.after(length, nil, func() {
		if k.alive() && p.aborted == 0 {
			k.exited, k.status = true, status
			k.end()
		}
	})
	return k
}

func (g *groundTruth) checkRoom(n *node) {
	var held []*rpc.Allocation
	for _, k := range g.live {
		if k.node == n {
			held = append(held, k.plan.Launch.Allocation)
		}
	}
	if !n.fits(held) {
		g.world.fail(noOvercommit, "%s has %v and runs %v", n.name, n.hardware, held)
	}
}

func (n *node) fits(held []*rpc.Allocation) bool {
	var cpus uint32
	var memory uint64
	var gpus []uint32
	for _, allocation := range held {
		cpus, memory = cpus+allocation.Cpus, memory+allocation.MemoryMb
		for _, gpu := range allocation.GpuIndexes {
			if slices.Contains(gpus, gpu) || int(gpu) >= len(n.hardware.GpuTypes) {
				return false
			}
			gpus = append(gpus, gpu)
		}
	}
	return cpus <= n.hardware.Cpus && memory <= n.hardware.MemoryMb
}

// checkDisturbance is called when a node fences an attempt, is given up or fails a job. No fault of the
// controllers alone may cause that.
func (w *world) checkDisturbance(what, node string) {
	w.note(what, node)
	if !w.nodesTroubled() && !w.node(node).removed {
		w.fail(undisturbed, "%s (%s), though only controllers have failed of late", what, node)
	}
}

// checkLeases checks that no attempt would outlive the node's being given up, were it cut off just now.
// Few runs cut it off at the worst moment, and this finds the same bugs in the others.
func (n *node) checkLeases() {
	record := n.world.audit.state.Node(n.name)
	for _, k := range n.world.truth.live {
		switch {
		case k.node != n || k.plan.NoRequeue || k.aborted != 0:
		case record.Epoch > k.plan.Epoch:
			n.world.fail(leasesCovered, "%s has been given up, and attempt %s lives on there", n.name, k.key)
		case len(record.Witnesses) == 0:
		case k.lease.Deadline() == 0:
			n.world.fail(leasesCovered, "%s has witnesses, and attempt %s runs there without a deadline", n.name, k.key)
		case k.length > time.Duration(record.Lease):
			n.world.fail(leasesCovered, "attempt %s runs on %s under a lease of %v, and the leader would wait for %v",
				k.key, n.name, k.length, time.Duration(record.Lease))
		}
	}
}
