package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// Power saving takes a node round four stages:
//
//	awake --BeginPower--> powering down --EndPower, Tick--> powered down --BeginPower--> powering up --RegisterNode--> awake
//
// A node that does not come in time is set down, and goes from powering up to powering down. The leader commits a BeginPower
// before it runs a program, and an EndPower after. Until then NodePower.Run says that the program is due, so a new leader runs it again.
//
// Only a node that is awake holds attempts. A job that needs others waits with a Claim on them that has no victims, and starts
// like any other once they are awake. So a node's boot is no part of an attempt, and one that does not come costs no job a requeue.
// Nor does any of this rest on a program's word: an attempt on a node that loses its power ends as with any other failure.

// Short names for the stages and the requests.
const (
	awake        = rpc.PowerStage_POWER_STAGE_UNSPECIFIED
	poweringDown = rpc.PowerStage_POWER_STAGE_POWERING_DOWN
	poweredDown  = rpc.PowerStage_POWER_STAGE_POWERED_DOWN
	poweringUp   = rpc.PowerStage_POWER_STAGE_POWERING_UP

	noRequest     = rpc.PowerRequest_POWER_REQUEST_UNSPECIFIED
	wantsDown     = rpc.PowerRequest_POWER_REQUEST_DOWN
	wantsDownASAP = rpc.PowerRequest_POWER_REQUEST_DOWN_ASAP
	wantsUp       = rpc.PowerRequest_POWER_REQUEST_UP
)

// resumeActor is who sets a node down that has not come.
const resumeActor = "resume_program"

// silenceWait is how long a node may still respond after suspend_program has ended, if the document gives no suspend_timeout.
const silenceWait = 30 * time.Second

// Sleeping reports whether the node, which may be nil, is powering down, powered down or powering up.
func (n *Node) Sleeping() bool { return n.GetPower().GetStage() != awake }

// Wakeable reports whether the node, which may be nil, sleeps, and would take jobs once it is awake.
func (n *Node) Wakeable() bool {
	return n.Sleeping() && !n.State().Has(NodeDown|NodeDrained|NodeBackingOff|powerDownFlags)
}

// editPower returns a copy of an edited node's Power, which it has put in its place.
func (n *Node) editPower() *rpc.NodePower {
	n.Power = table.Edit(n.Power)
	return n.Power
}

// requestPower says what an edited node is to do as soon as it can.
func (n *Node) requestPower(request rpc.PowerRequest, by *rpc.NodeMark) {
	power := n.editPower()
	power.Request, power.RequestedBy = request, by
}

// PowerTerms returns how power saving treats a node. They are zero if it does not apply to the node.
func (s *State) PowerTerms(node string) layout.PowerTerms {
	if machine := s.Layout().Machine(node); machine != nil && machine.Power != nil {
		return *machine.Power
	}
	return layout.PowerTerms{}
}

// AwakeBy returns when a node that sleeps should at the latest be awake, if it is wanted from now on.
func (s *State) AwakeBy(node *Node, now int64) int64 {
	terms := s.PowerTerms(node.Name)
	switch power := node.Power; {
	case power.Stage == poweringUp:
		return max(Nanos(power.Deadline), now)
	case power.Stage == poweringDown && power.Deadline == nil:
		return now + int64(terms.SuspendTimeout+terms.ResumeTimeout)
	default:
		return max(Nanos(power.Deadline), now) + int64(terms.ResumeTimeout)
	}
}

// SleepsAt returns when a node is due to be put to sleep unless a job comes, or Never. One that counts as asleep is due again
// if a program has failed for it, since it may well have power.
func (s *State) SleepsAt(node *Node) int64 {
	if !node.may(beginPowerDown) || len(s.Assignments(node.Name)) > 0 {
		return Never
	}
	if node.State().Has(powerDownFlags) {
		return Nanos(node.Power.RequestedBy.GetTime())
	}
	switch power, terms := node.Power, s.PowerTerms(node.Name); {
	case power.Stage == awake && terms.IdleTime != 0:
		return Nanos(power.Time) + int64(terms.IdleTime)
	case power.Stage == poweredDown && power.Failure != "" && power.Request != wantsUp:
		return Nanos(power.Time) + int64(cmp.Or(terms.IdleTime, terms.ResumeTimeout))
	default:
		return Never
	}
}

// Promised yields the nodes that waiting jobs claim or keep, each with its job. It may repeat a node.
func (s *State) Promised() iter.Seq2[string, *Job] {
	return func(yield func(string, *Job) bool) {
		for _, jobs := range []iter.Seq[*Job]{s.Claims(), s.Keeping()} {
			for job := range jobs {
				for _, allocation := range slices.Concat(job.Claim.GetAllocations(), job.Kept()) {
					if !yield(allocation.Node, job) {
						return
					}
				}
			}
		}
	}
}

// checkPowerConfig refuses a document that takes a node out of power saving while it powers down. The node would take jobs,
// and then lose its power.
func (s *State) checkPowerConfig(config *rpc.Config) *rpc.Failure {
	var going []string
	for name := range s.OutOfService() {
		if s.Node(name).Power.GetStage() == poweringDown {
			going = append(going, name)
		}
	}
	if len(going) == 0 {
		return nil
	}
	next := layout.Build(config, s.detectedHardware)
	going = slices.DeleteFunc(going, func(name string) bool { return next.Machine(name) != nil && next.Machine(name).Power != nil })
	if len(going) == 0 {
		return nil
	}
	slices.SortFunc(going, hostlist.Compare)
	return rpc.Problem_PROBLEM_INVALID_CONFIG.Refuse("document",
		"power: %s cannot leave it while powering down; apply the document once that is over", hostlist.Compress(going))
}

// applyPowerConfig makes the nodes' records and the claims agree with the document, on which nodes there are and which of them
// power saving applies to.
func (t *txn) applyPowerConfig() {
	if t.AtVersion1() {
		return
	}
	if t.Config().Power != nil || slices.ContainsFunc(slices.Collect(t.Nodes()), func(node *Node) bool { return node.Power != nil || node.Hello == nil }) {
		t.fitNodesTo(t.Layout())
	}
	// A node that has never joined can be claimed only while it can be woken.
	isGone := func(a *rpc.Allocation) bool { return t.Node(a.Node).GetHello() == nil && !t.Node(a.Node).Sleeping() }
	for _, job := range slices.Collect(t.Claims()) {
		if slices.ContainsFunc(job.Claim.Allocations, isGone) {
			job = job.edit()
			job.Claim = nil
			t.save(job)
		}
	}
}

func (t *txn) fitNodesTo(l *layout.Layout) {
	for _, machine := range l.Machines {
		switch has := t.Node(machine.Name).GetPower() != nil; {
		case machine.Power != nil && !has:
			node := t.editNode(machine.Name)
			node.beginPowerSaving(t.now)
			t.saveNode(node)
		case machine.Power == nil && has:
			t.endPowerSaving(machine.Name)
		}
	}
	// A node that has never joined is known only from the document.
	for _, node := range slices.Collect(t.Nodes()) {
		if l.Machine(node.Name) == nil {
			t.removeNode(node.Name)
		}
	}
}

// endPowerSaving makes a node an ordinary one, and drops its record if that then says nothing.
func (t *txn) endPowerSaving(name string) {
	if t.Node(name).Power.Stage == poweringDown { // A restore brings a document that cannot be refused.
		t.drainFor(name, "it was powering down when a restore took it out of power")
	}
	node := t.editNode(name)
	node.move(endPowerSaving, func() { node.Power = nil })
	t.saveNode(node)
	if node.State() == 0 && node.Epoch == 0 {
		t.dropNode(node)
	}
}

// beginPowerSaving counts an edited node as idle from now, or as asleep if it has never joined.
func (n *Node) beginPowerSaving(now int64) {
	n.move(beginPowerSaving, func() {
		n.Power = &rpc.NodePower{Time: Timestamp(now)}
		if n.Hello == nil {
			n.Power.Stage, n.GivenUp = poweredDown, nil
		}
	})
	n.rebootBySleeping(now)
}

// applyPowerAction carries out an operator's request on an edited node. One that is met already only takes back any other.
func (n *Node) applyPowerAction(action rpc.NodeAction, mark *rpc.NodeMark) {
	request, stage := wantsDownASAP, n.Power.Stage
	switch action {
	case rpc.NodeAction_NODE_ACTION_POWER_UP:
		request = wantsUp
	case rpc.NodeAction_NODE_ACTION_POWER_DOWN:
		request = wantsDown
	default:
		mark.Reason = cmp.Or(mark.Reason, "POWER_DOWN_ASAP")
	}
	if request == wantsUp && (stage == awake || stage == poweringUp) || request != wantsUp && stage == poweringDown {
		request, mark = noRequest, nil
	}
	n.requestPower(request, mark)
}

// resumePower is what resuming an edited node does to its power. It is no longer to be put to sleep, and if resume_program has
// failed for it, the next job may try again. If none does, SleepsAt brings the clean-up.
func (n *Node) resumePower(now int64) {
	if n.State().Has(powerDownFlags) {
		n.requestPower(noRequest, nil)
	}
	if n.Power.GetStage() == poweringUp && n.Power.Failure != "" {
		n.Power = &rpc.NodePower{Stage: poweredDown, Time: Timestamp(now), Failure: n.Power.Failure, ResumeFailed: true}
	}
}

// wakeFor notes that a waiting job, which is being edited, is to get some nodes that may sleep. The leader wakes those that a Claim
// names. A job that resumes has no claim, so its nodes are asked for instead, and it keeps its others until they are due.
func (t *txn) wakeFor(job *Job, allocations []*rpc.Allocation) {
	var sleeping []string
	for _, allocation := range allocations {
		if !t.Node(allocation.Node).Sleeping() {
			continue
		}
		sleeping = append(sleeping, allocation.Node)
		if !job.Resumes() {
			continue
		}
		node := t.editNode(allocation.Node)
		node.move(requestPower, func() { node.applyPowerAction(rpc.NodeAction_NODE_ACTION_POWER_UP, &rpc.NodeMark{Time: t.stamp}) })
		t.saveNode(node)
		retry := job.editRetry()
		retry.KeepsUntil = max(retry.KeepsUntil, t.AwakeBy(node, t.now)+t.resumeWait())
	}
	if len(sleeping) > 0 {
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_POWERING_UP, hostlist.Compress(sleeping))
	}
}

func (t *txn) beginPower(cmd *BeginPower) {
	promised := map[string]bool{}
	for name := range t.Promised() {
		promised[name] = true
	}
	for _, name := range cmd.Suspend {
		switch node := t.editNode(name); {
		case node.Power.GetStage() == poweringUp && Nanos(node.Power.Deadline) <= t.now:
			waited := time.Duration(Nanos(node.Power.Deadline) - Nanos(node.Power.Time))
			t.failResume(node, fmt.Sprintf("ResumeTimeout reached: it did not join within %s", units.FormatDuration(waited)))
			t.powerDown(node, true)
		case t.SleepsAt(node) <= t.now && !promised[name]:
			t.powerDown(node, node.Power.ResumeFailed)
		}
	}
	for _, name := range cmd.Resume {
		node := t.editNode(name)
		if node.Power.GetRequest() != wantsUp && (!promised[name] || !node.Wakeable()) {
			continue
		}
		deadline := Timestamp(t.now + int64(t.PowerTerms(name).ResumeTimeout))
		if node.move(beginPowerUp, func() {
			node.Power = &rpc.NodePower{Stage: poweringUp, Time: t.stamp, Deadline: deadline, Run: t.Index()}
		}) {
			t.saveNode(node)
			t.notifyNode(name) // Any session that it still has must register again, to show that it is alive.
		}
	}
}

// powerDown begins to put an edited node to sleep, and saves it. Its silence is expected from now on.
func (t *txn) powerDown(node *Node, resumeFailed bool) {
	node.move(beginPowerDown, func() {
		node.Power = &rpc.NodePower{Stage: poweringDown, Time: t.stamp, Run: t.Index(), ResumeFailed: resumeFailed}
		node.GivenUp, node.LostTime = nil, 0
	})
	node.rebootBySleeping(t.now)
	t.saveNode(node)
}

// failResume sets an edited node down because it has not come. An earlier reason stays.
func (t *txn) failResume(node *Node, reason string) {
	node.move(setDown, func() {
		node.Down = cmp.Or(node.Down, &rpc.NodeMark{Reason: reason, Actor: resumeActor, Time: t.stamp})
	})
}

func (t *txn) endPower(cmd *EndPower) {
	for i, name := range cmd.Nodes[:min(len(cmd.Nodes), len(cmd.Runs))] {
		if run := t.Node(name).GetPower().GetRun(); run == 0 || run != cmd.Runs[i] {
			continue
		}
		node := t.editNode(name)
		power := node.editPower()
		power.Run, power.Failure = 0, cmd.Failure
		switch {
		case power.Stage == poweringDown:
			power.Deadline = Timestamp(t.now + int64(cmp.Or(t.PowerTerms(name).SuspendTimeout, silenceWait)))
			t.hastenPowerDown(node)
		case cmd.Failure != "": // The program may have failed for another node of its list, so this one has until its deadline to come.
			t.failResume(node, "resume_program failed: "+cmd.Failure)
		}
		t.saveNode(node)
	}
}

// hastenPowerDown ends the wait of an edited node whose program has ended, if the node is silent and has no suspend_timeout.
func (t *txn) hastenPowerDown(node *Node) {
	if powerDeadline(node) != Never && !node.Responding && t.PowerTerms(node.Name).SuspendTimeout == 0 {
		node.finishPowerDown(t.now)
	}
}

// powerDeadline returns when a node is done powering down, or Never. Whether a node has come in time is for the leader to
// say instead, since no node can come while there is no leader.
func powerDeadline(node *Node) int64 {
	if node.Power.GetStage() != poweringDown || node.Power.Deadline == nil {
		return Never
	}
	return Nanos(node.Power.Deadline)
}

// finishPowerDown counts an edited node as asleep, unless the program has failed and the node is still there.
func (n *Node) finishPowerDown(now int64) {
	if failure := n.Power.Failure; failure != "" && n.Responding {
		n.wake(abandonPowerDown, now)
		n.Power.Failure = failure
		return
	}
	n.move(completePowerDown, func() {
		power := n.editPower()
		power.Stage, power.Time, power.Deadline = poweredDown, Timestamp(now), nil
		power.ResumeFailed = power.ResumeFailed && power.Failure != "" // The same program is tried again.
		n.Witnesses, n.WitnessAddresses, n.UnreachedWitnesses = nil, nil, nil
	})
}

// wake makes an edited node awake, if the move is open to it. If it was set down for not coming, that is over.
func (n *Node) wake(move nodeMove, now int64) {
	n.move(move, func() {
		old := n.Power
		n.Power = &rpc.NodePower{Time: Timestamp(now)}
		if old.Request != wantsUp {
			n.Power.Request, n.Power.RequestedBy = old.Request, old.RequestedBy
		}
		if n.Down.GetActor() == resumeActor {
			n.Down = nil
		}
	})
}

// rebootBySleeping ends the reboot of an edited node that sleeps, since it boots when it is woken.
func (n *Node) rebootBySleeping(now int64) {
	n.move(completeRebootAsleep, func() {
		n.Reboot = table.Edit(n.Reboot)
		n.Reboot.IssueTime = Timestamp(now)
		n.applyRebootNextState(now)
	})
}
