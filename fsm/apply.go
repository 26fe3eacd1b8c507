package fsm

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
)

// Effects says who should hear of a command. Apply only returns them; its caller acts on them.
type Effects struct {
	Nodes    []string // those whose assignments or settings changed; may hold repeats
	AllNodes bool
	Notices  []Notice
	Verify   bool // the state after it is to be compared with the other controllers'
}

// txn is the state while one command is applied to it. Its methods are the rules that change the state.
type txn struct {
	*State
	now     int64
	stamp   *timestamppb.Timestamp // now, for the records of this command to share
	actor   *Actor
	effects Effects
	// moved holds jobs that started or finished, and whose waiters have yet to hear of it.
	moved []*Job
	// recorded holds the events of the job that is being edited, until it is saved.
	recorded []*rpc.JobEvent
	// requeued holds finished jobs that have gone back to the queue, and have yet to look at their dependencies.
	requeued []*Job
	// work is how much has been done so far (work.go).
	work int
	// unfinished is whose ControlJobs has just run out of its step, if anybody's has.
	unfinished *Actor
}

// Apply carries out the command that was committed at this index and term. A refused command
// changes nothing but the index.
func (s *State) Apply(index, term uint64, cmd *Command) (*Result, Effects) {
	s.header.Index = index
	if answer := s.Answer(cmd.Actor, cmd.RequestId, cmd.RequestDigest); answer != nil {
		return answer, Effects{}
	}
	if cmd.Term != 0 && cmd.Term != term {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "decided in term %d but committed in term %d", cmd.Term, term), Effects{}
	}
	if cmd.GetInit() == nil && max(cmd.Version, 1) > s.ClusterVersion() {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "this needs cluster version %d, and the cluster is at %d",
			cmd.Version, s.ClusterVersion()), Effects{}
	}

	t := &txn{State: s, now: cmd.Time, stamp: Timestamp(cmd.Time), actor: cmd.Actor}
	result := t.dispatch(cmd)
	t.wakeWaiters()
	t.issueReboots()
	if result.Failure == nil {
		t.updatePeriods(cmd)
	}
	if s.charges.Stale(s.sample, cmd.Time, s.Config(), s.catalog) {
		s.sampleUsage(cmd.Time)
	}
	if cmd.Audit != nil && result.Failure == nil {
		t.recordAudit(cmd.Audit, t.now)
	}
	if cmd.RequestId != "" && s.worthKeeping(cmd, result) {
		s.keepAnswer(&Answer{Uid: cmd.Actor.GetUid(), RequestId: cmd.RequestId, RequestDigest: cmd.RequestDigest, Time: cmd.Time, Result: result})
	}
	return result, t.effects
}

func (t *txn) dispatch(cmd *Command) *Result {
	switch op := cmd.Op.(type) {
	case *Command_Init:
		t.init(op.Init)
	case *Command_SetConfig:
		return t.setConfig(op.SetConfig)
	case *Command_Submit:
		return t.submit(op.Submit)
	case *Command_ControlJobs:
		return t.controlJobs(op.ControlJobs, cmd.RequestId)
	case *Command_Schedule:
		return t.schedule(op.Schedule)
	case *Command_ReportAttempts:
		t.reportAttempts(op.ReportAttempts)
	case *Command_ReportHooks:
		t.reportHooks(op.ReportHooks)
	case *Command_Tick:
		t.tick()
	case *Command_RegisterNode:
		return t.registerNode(op.RegisterNode)
	case *Command_SetResponding:
		t.setResponding(op.SetResponding)
	case *Command_UpdateNodes:
		return t.updateNodes(op.UpdateNodes)
	case *Command_GiveUpNode:
		return t.giveUpNode(op.GiveUpNode)
	case *Command_BeginFence:
		return t.beginFence(op.BeginFence)
	case *Command_EndFence:
		t.endFence(op.EndFence)
	case *Command_DeleteNodes:
		return t.deleteNodes(op.DeleteNodes)
	case *Command_BeginPower:
		t.beginPower(op.BeginPower)
	case *Command_EndPower:
		t.endPower(op.EndPower)
	case *Command_SetWitnesses:
		t.setWitnesses(op.SetWitnesses)
	case *Command_SetUnreachedWitnesses:
		t.setUnreachedWitnesses(op.SetUnreachedWitnesses)
	case *Command_ShortenLease:
		t.shortenLease(op.ShortenLease)
	case *Command_PutReservation:
		return t.putReservation(op.PutReservation)
	case *Command_DeleteReservation:
		return t.deleteReservation(op.DeleteReservation)
	case *Command_SubmitMany:
		return t.submitMany(op.SubmitMany)
	case *Command_SetCrontab:
		return t.setCrontab(op.SetCrontab)
	case *Command_QueueCronRuns:
		return t.queueCronRuns(op.QueueCronRuns)
	case *Command_RevokeTokens:
		t.revokeTokens(op.RevokeTokens.Uid)
	case *Command_ChangeAccounts:
		return t.changeAccounts(op.ChangeAccounts)
	case *Command_RefundAttempts:
		return t.refundAttempts(op.RefundAttempts)
	case *Command_UpdateJobs:
		return t.updateJobs(op.UpdateJobs)
	case *Command_ShrinkAttempt:
		return t.shrinkAttempt(op.ShrinkAttempt)
	case *Command_ConfirmHistory:
		t.confirmHistory(op.ConfirmHistory)
	case *Command_ImportJobs:
		return t.importJobs(op.ImportJobs)
	case *Command_Note:
	case *Command_ChangeTrust:
		return t.changeTrust(op.ChangeTrust)
	case *Command_AdvanceGossipKey:
		t.advanceGossipKey(op.AdvanceGossipKey)
	case *Command_RaiseVersion:
		t.raiseVersionTo(op.RaiseVersion.ClusterVersion)
		t.effects.AllNodes = true
	case *Command_Verify:
		t.effects.Verify = true
		return &Result{Id: t.Index()}
	case *Command_StageSnapshot:
		t.stage(op.StageSnapshot.Piece)
	case *Command_RestoreSnapshot:
		return t.restoreSnapshot(op.RestoreSnapshot)
	case *Command_Recover:
		t.recover(op.Recover)
	default:
		panic(fmt.Sprintf("fsm: no rule for command %T", op))
	}
	return new(Result)
}

func refuse(problem rpc.Problem, field, format string, args ...any) *Result {
	return &Result{Failure: problem.Refuse(field, format, args...)}
}

// notifyNode notes that a node has something new to hear.
func (t *txn) notifyNode(node string) { t.effects.Nodes = append(t.effects.Nodes, node) }
