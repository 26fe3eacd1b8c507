package fsm

import (
	"bytes"
	"io"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// A backup goes through the log, in pieces, like any other change. Raft's own Restore would be quicker,
// but it replaces the leader's state before any follower has agreed. If the leader crashed at that moment, the
// controllers would be left with different states.

const (
	// jobIDJump passes over the ids that may have been printed since a state was saved.
	jobIDJump = 1_000_000
	// The ids also advance with the age of the saved state, in ids a second. For its first hour they advance faster
	// than any cluster takes jobs, and after that faster than a cluster does for long. The second rate keeps ids within 31 bits for a state that is months old.
	earlyIDRate, earlyAge, lateIDRate = 5000, time.Hour, 100
	// eventJump does the same for watchers' cursors, which then show as expired.
	eventJump = 1 << 40
)

const doubtDetail = "the cluster was restored or recovered, and the job may have run since that state was saved"

// SkipJobIDs passes over the ids that may have been printed since this state was saved. Nothing need survive of
// an earlier cluster that went on from the same state, so only the clock can keep the two apart. It is not a
// command, and so is only for a state that no other controller has: a backup's, or a lone survivor's.
func (s *State) SkipJobIDs(age time.Duration) {
	age = max(age, 0)
	early := min(age, earlyAge)
	s.header.NextJobId += uint64(early.Seconds()*earlyIDRate + (age-early).Seconds()*lateIDRate)
}

func (t *txn) restoreSnapshot(cmd *RestoreSnapshot) *Result {
	var pieces []io.Reader
	for piece := range t.staged.Values() {
		if piece.Id == cmd.Id {
			pieces = append(pieces, bytes.NewReader(piece.Data))
		}
	}
	if len(pieces) != int(cmd.Pieces) || cmd.Id <= t.header.HistoryId {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "another restore came between")
	}
	restored, err := Restore(io.MultiReader(pieces...))
	if err != nil || restored.ClusterVersion() > t.ClusterVersion() {
		// The leader has checked both, and releases may word the cause differently.
		return refuse(rpc.Problem_PROBLEM_INVALID_VALUE, "", "this cluster cannot load the snapshot")
	}

	before := *t.State
	*t.State = *restored
	header := t.header
	header.ClusterVersion, header.Index, header.Trust = before.ClusterVersion(), before.Index(), before.Trust()
	header.NextJobId = t.nextJobIDAfterRestore(before.NextJobID())
	header.EventsDropped = max(header.EventsDropped, before.LastEvent())
	header.ConfigRevision = max(header.ConfigRevision, before.header.ConfigRevision) + 1
	header.AccountsRevision = max(header.AccountsRevision, before.header.AccountsRevision) + 1
	header.HistoryId, header.HistoryConfirmed = cmd.Id, header.HistoryPurged
	header.ImportIndex = 0 // It may be of another log. The new epoch voids the plans of earlier imports.
	header.FirstNodeEpoch, header.DeletedAgents = max(header.FirstNodeEpoch, before.header.FirstNodeEpoch), before.header.DeletedAgents
	t.revocationTable, t.auditTable = before.revocationTable, before.auditTable
	t.withoutActor(func() {
		t.beginEpoch()
		t.keepNodesOf(&before)
		t.applyPowerConfig()
	})
	return &Result{Id: t.NextJobID()}
}

// nextJobIDAfterRestore jumps from the backup's next id. The cluster's own is exact, and to jump from that too
// would put it ahead of a later rebuild from the same backup.
func (t *txn) nextJobIDAfterRestore(ofCluster uint64) uint64 {
	if t.AtVersion1() {
		return nextJobIDAfterRestoreV1(t.NextJobID(), ofCluster)
	}
	return max(t.NextJobID()+jobIDJump, ofCluster)
}

// keepNodesOf replaces the records of the nodes with those that the cluster had before a restore. An
// attempt is lost unless it was on the very node that has the name now, and that node can still report on it.
func (t *txn) keepNodesOf(before *State) {
	for _, node := range slices.Collect(t.Nodes()) {
		switch present := before.Node(node.Name); {
		case node.Hello.GetSpoolId() != present.GetHello().GetSpoolId():
			t.loseAttempts(node.Name, "it is not part of the restored cluster")
		case present.Sleeping():
			t.loseAttempts(node.Name, "it has been put to sleep since the backup")
		case present.GetGivenUp() != nil && !t.AtVersion1():
			t.loseAttempts(node.Name, "it has been given up since the backup")
		}
	}
	inUse := map[string]bool{} // by an attempt that is still ending on its other nodes
	for attempt := range t.Running() {
		for _, allocation := range attempt.Job.LastAttempt().Allocations {
			inUse[allocation.Node] = true
		}
	}
	for _, node := range slices.Collect(t.Nodes()) {
		if !inUse[node.Name] {
			t.dropNode(node)
			continue
		}
		node = table.Edit(node)
		node.move(dropFromCluster, func() { node.Responding = false })
		t.storeNode(node)
	}
	for node := range before.Nodes() {
		if node.Hello != nil || !inUse[node.Name] {
			node = table.Edit(node)
			node.FailedLaunches, node.QuickDeaths = nil, nil // they name jobs that are gone
			node.Lease = max(node.Lease, Span(t.Config().NodeTimeout))
			t.storeNode(node)
		}
	}
}

// recover goes on from a state that may lack any amount of what has really happened.
func (t *txn) recover(cmd *Recover) {
	t.header.NextJobId += jobIDJump
	t.beginEpoch()
	if len(cmd.LostControllers) > 0 {
		change := new(ChangeTrust)
		for _, name := range cmd.LostControllers {
			change.Revocations = append(change.Revocations, &auth.Revocation{Name: name, Role: string(auth.RoleController)})
		}
		t.changeTrust(change)
	}
}

// beginEpoch lets no job start that may have run since the state was saved, and voids cursors and plans.
func (t *txn) beginEpoch() {
	t.header.Epoch = max(t.Epoch()+1, uint64(t.now))
	t.header.EventsDropped = t.LastEvent() + eventJump
	t.eventTable = eventTable{}
	t.abandonControls()
	t.staged.Clear()
	t.voidPlans()
	t.effects.AllNodes = true

	for _, job := range slices.Collect(t.jobs.Values()) {
		switch {
		case job.State == pending && job.Hold != heldByAdmin:
			job = job.edit()
			t.holdInDoubt(job)
			t.save(job)
		case job.Run != nil:
			t.markInDoubt(job.edit())
		}
	}
}

// markInDoubt takes an edited job's attempt to have begun on each of its nodes. One that has it carries on,
// and one that has not reports it lost instead of launching it.
func (t *txn) markInDoubt(job *Job) {
	run := job.editRun()
	run.Doubtful, run.Ran, run.Unready, run.AwaitsProlog = true, true, 0, run.AwaitsProlog && run.Holding == 0
	t.save(job)
	for _, allocation := range job.LastAttempt().Allocations {
		if assignment := t.Assignment(allocation.Node, job.Id); assignment != nil {
			assignment = table.Edit(assignment)
			assignment.Phase = peer.Phase_PHASE_READY
			if assignment.First {
				assignment.Phase = peer.Phase_PHASE_RUNNING
			}
			t.storeAssignment(assignment)
		}
	}
}

// holdInDoubt keeps an edited job that may have run from starting until someone has released it. A hold that
// it has already does that, and stays whose it was.
func (t *txn) holdInDoubt(job *Job) {
	switch {
	case t.AtVersion1():
		t.holdInDoubtV1(job)
	case t.settleCronRunInDoubt(job):
	case job.Hold == notHeld:
		job.Hold, job.InDoubt = heldByAdmin, true
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, doubtDetail)
	case job.Hold == heldByCoordinator: // Commands show it as an administrator's, and in doubt they would take it for the restore's.
		job.Hold = heldByAdmin
	case job.Hold != heldByAdmin:
		job.InDoubt = true
	}
}

// MayHaveRun reports whether a job is held, and a restore or recovery left it unknown whether it has run.
func (j *Job) MayHaveRun() bool { return j.InDoubt && j.Hold != notHeld }
