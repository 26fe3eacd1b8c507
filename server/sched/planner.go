package sched

import "github.com/quorate/quorate/fsm"

// mostWithdrawals is in how many passes a user's jobs may be changed, held or cancelled between their plan and its
// commit. Passes then do not see that user, so that what was planned for those jobs can go to others. The count begins
// anew after a pass in which nobody has withdrawn a job.
const mostWithdrawals = 3

// Planner makes one pass after another on a state that users change meanwhile, and keeps any one of them from making
// the passes slow or useless. Its zero value is ready, and it is not safe for concurrent use.
type Planner struct {
	turn        turn
	withdrawals map[uint32]int    // by uid
	owners      map[uint64]uint32 // of the jobs of the last Schedule

	// The passes that have found nothing to do, all at one index.
	index     uint64
	idleTurns int
	wake      int64
}

// Plan is like the function Plan, but may see only a part of the queue. If it finds nothing to do before it has
// seen all the parts, it returns a Wake of now.
func (pl *Planner) Plan(view *fsm.State, now int64) Decisions {
	if view.Index() != pl.index || pl.idleTurns == 0 {
		pl.index, pl.idleTurns, pl.wake = view.Index(), 0, fsm.Never
	}
	decisions, turns := plan(view, now, pl.turn)
	if len(pl.turn.absent) == 0 {
		pl.idleTurns++
		pl.turn.number++
	}
	pl.turn.absent, pl.wake = nil, min(pl.wake, decisions.Wake)
	if decisions.Schedule != nil {
		pl.idleTurns, pl.owners = 0, map[uint64]uint32{}
		for _, start := range decisions.Schedule.Starts {
			pl.owners[start.JobId] = view.Job(start.JobId).Owner.Uid
		}
		for _, preemption := range decisions.Schedule.Preemptions {
			pl.owners[preemption.JobId] = view.Job(preemption.JobId).Owner.Uid
		}
		return decisions
	}
	pl.withdrawals, decisions.Wake = nil, now
	if pl.idleTurns >= turns {
		pl.idleTurns, decisions.Wake = 0, pl.wake
	}
	return decisions
}

// Applied takes the result of the last Schedule.
func (pl *Planner) Applied(result *fsm.Result) {
	withdrawals := map[uint32]int{}
	for _, failure := range result.Jobs.GetFailures() {
		uid := pl.owners[failure.Job.Id]
		withdrawals[uid] = pl.withdrawals[uid] + 1
	}
	// Counts last for as long as anybody withdraws jobs, or two users could take turns at it.
	if len(withdrawals) > 0 {
		for uid, count := range pl.withdrawals {
			withdrawals[uid] = max(withdrawals[uid], count)
		}
	}
	pl.withdrawals, pl.turn.absent = withdrawals, map[uint32]bool{}
	for uid, count := range withdrawals {
		if count >= mostWithdrawals {
			pl.turn.absent[uid] = true
		}
	}
}
