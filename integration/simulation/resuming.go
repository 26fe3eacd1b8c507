package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/fleet/tracker"
)

// planResuming decides how many jobs have auto_resume, and what the site does for them.
func (w *world) planResuming() {
	if w.firstVersion > 1 {
		w.resumers, w.fences, w.spares = pick(w, 0, 0.3, 0.9), w.chance(0.7), pick(w, 0, 0, 1)
	}
}

// focusOnFencing has most jobs resume, and takes their nodes away. Few of the other faults hit such a job for long enough.
func (w *world) focusOnFencing() {
	w.firstVersion, w.resumers, w.fences, w.lease = fsm.Version, 0.9, true, 10*time.Second
	for range 5 {
		w.after(w.upTo(w.faultPeriod()-2*w.lease), nil, w.loseNodeOfResumer)
	}
}

func (w *world) loseNodeOfResumer() {
	i := slices.IndexFunc(w.truth.live, func(k *work) bool { return k.plan.Launch.Spec.AutoResume })
	if i < 0 {
		return
	}
	n, length := w.truth.live[i].node, w.lease/2+w.upTo(w.lease)
	w.troubled = max(w.troubled, w.now+length)
	if w.chance(0.5) {
		w.after(length, nil, w.cut([]*host{n.host}, w.hosts, true))
		return
	}
	n.cutPower()
	w.after(length, nil, n.boot)
}

// resumingKeys returns the document's keys for that, and those of a partition. The spares go once the faults are
// over, since the cluster may have shrunk to what a job needs.
func (w *world) resumingKeys() (cluster, partition string) {
	if w.firstVersion == 1 {
		return "", ""
	}
	cluster = fmt.Sprintf("resume_wait: %v\n", w.lease)
	if w.fences {
		cluster += fmt.Sprintf("fence_program: /off\nfence_timeout: %v\n", w.lease)
	}
	if w.spares > 0 && !w.healed {
		partition = fmt.Sprint(", spares: ", w.spares)
	}
	return cluster, partition
}

// askForHealing gives some submissions the options for that.
func (w *world) askForHealing(s *submission, spec *rpc.JobSpec) {
	if spec.NoRequeue || !w.chance(w.resumers) {
		return
	}
	spec.AutoResume, spec.NoKill = w.chance(0.9), w.chance(0.15)
	if w.chance(0.2) {
		s.hangs, spec.StallTimeout = true, fsm.Duration(int64(w.lease/4))
	}
}

// runFence is the site's fence program. It tells the truth when it succeeds, but may take long, fail with or without
// cutting the power, or hang. It goes on when its leader is deposed or dies.
func (t *term) runFence(run tracker.ProgramRun) {
	w := t.world
	w.checkDisturbance("fence program run", run.Nodes)
	if w.node(run.Nodes).announced {
		w.fail(sparesRestarts, "%s is fenced, though its agent has told the leader that it stops", run.Nodes)
	}
	failure, took := pick(w, "", "", "", "it failed", "it hung"), w.upTo(pick(w, run.Timeout/20, run.Timeout))
	if failure == "it hung" {
		took = run.Timeout
	}
	w.troubled = max(w.troubled, w.now+took+w.lease)
	if w.chance(0.3) {
		w.after(w.upTo(took), nil, func() { w.after(w.lease/2, nil, w.cut([]*host{t.host}, w.hosts[:len(w.controllers)], true)) })
	}
	if failure == "" || w.chance(0.3) {
		w.after(w.upTo(took), nil, func() { w.cyclePower(run.Nodes) })
	}
	w.after(took+time.Millisecond, nil, func() {
		outcome := cmp.Or(failure, "it succeeded")
		if t != w.raft.latest || t.over {
			outcome += " after the leader had changed"
		}
		w.note("fence program: "+outcome, run.Nodes)
		w.after(0, t.process, func() { run.Done(failure) })
	})
}

// cyclePower turns off every host of a name, and soon on again.
func (w *world) cyclePower(name string) {
	for _, n := range w.machines {
		if n.name == name && !n.power.dead {
			n.cutPower()
			w.after(w.upTo(pick(w, w.lease/20, w.lease)), nil, n.boot)
		}
	}
}

// restartAgents stops every agent in good order, as for an upgrade.
func (w *world) restartAgents() func() {
	upgrade := pick(w, 0, 1)
	for _, n := range w.nodes {
		if a := n.agent; a != nil && a.runs() {
			if s := a.stream; s != nil {
				s.up.send(s.leave)
			}
			a.kill()
			n.binary += upgrade
		}
	}
	return func() {
		for _, n := range w.nodes {
			n.startAgent()
		}
	}
}

// leave is the leader's hearing that an agent stops on purpose.
func (s *stream) leave() {
	if s.session != nil {
		s.session.Leave()
	}
	if n := s.agent.node; s.open && n.agent == nil {
		n.announced = true
	}
}

// fallSick has a health check evict a node's jobs.
func (w *world) fallSick() func() {
	n := w.someNode()
	if n.agent == nil || !n.agent.runs() {
		return nil
	}
	n.agent.TellLeader(&peer.SessionRequest{DrainReason: "a GPU is gone", Evict: true})
	return func() { w.command(update(n, rpc.NodeAction_NODE_ACTION_RESUME)) }
}

// followKept checks that a job keeps nodes only for a bounded time, and only while it could use them.
func (a *audit) followKept(old, job *fsm.Job, now int64) {
	w, until := a.world, job.KeepsUntil()
	switch {
	case until == 0 && old.Resumes() && job.Run != nil:
		w.note("job resumed", job.Label())
	case until == 0 && old.Resumes():
		w.note("kept nodes let go", job.Label())
	case until == 0:
	case job.State.Finished() || job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED || job.Run != nil && job.Run.Stop == nil:
		w.fail(keptNodes, "job %d is %s, and keeps nodes", job.Id, job.State.Name())
	case a.state.NextTick() > until, until != old.KeepsUntil() && until > now+int64(5*w.lease) && !w.clocksJumped:
		w.fail(keptNodes, "job %d keeps nodes for %v", job.Id, time.Duration(until-now))
	}
}

// kept returns what jobs keep, and no longer hold, on a node.
func (a *audit) kept(n *node) (allocations []*rpc.Allocation) {
	for _, expected := range a.jobs {
		if job := expected.job; job.KeepsUntil() != 0 && a.state.Assignment(n.name, job.Id) == nil {
			allocations = append(allocations, slices.DeleteFunc(a.state.HealthyKept(job), func(kept *rpc.Allocation) bool { return kept.Node != n.name })...)
		}
	}
	return allocations
}

// checkKept checks that no job has been started in what another keeps. A GPU may change hands between two jobs that both
// resume, so only amounts count.
func (a *audit) checkKept() {
	for _, n := range a.world.nodes {
		var cpus uint32
		for _, allocation := range append(held(a.state, n), a.kept(n)...) {
			cpus += allocation.Cpus
		}
		if cpus > n.hardware.Cpus {
			a.world.fail(keptNodes, "%s is given %v, and jobs keep %v", n.name, held(a.state, n), a.kept(n))
		}
	}
}
