package simulation

import (
	"bytes"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

const (
	pending         = rpc.JobState_JOB_STATE_PENDING
	byLaunchFailure = rpc.RequeueCause_REQUEUE_CAUSE_LAUNCH_FAILURE
	byExitCode      = rpc.RequeueCause_REQUEUE_CAUSE_EXIT_CODE
	byRequest       = rpc.RequeueCause_REQUEUE_CAUSE_REQUEST
	byStall         = rpc.RequeueCause_REQUEUE_CAUSE_STALL
)

// audit is a replica that never fails or lags, with its own record of what each job should be. It checks every entry against that.
type audit struct {
	world    *world
	state    *fsm.State
	jobs     []*expectedJob // by id, less one
	assigned map[place]bool
	answered map[string]bool    // request ids
	usage    map[string]float64 // of concluded attempts, by user, in billing times seconds
	time     int64              // the latest in any command
}

// expectedJob is the audit's own record of one job.
type expectedJob struct {
	job      *fsm.Job // as last seen
	purged   bool
	requeues [byStall + 1]uint32 // since it was last released

	// Of its live attempt:
	key        wire.Key
	start, end int64 // the end is zero until its first node has reported
}

func (a *audit) apply(index, term uint64, cmd *fsm.Command) *fsm.Result {
	w := a.world
	if cmd.Term == term {
		a.noteScriptEnds(cmd)
	}
	result, _ := a.state.Apply(index, term, cmd)
	a.time = max(a.time, cmd.Time)
	w.trace("entry %d: %v yields %v", index, cmd, result)
	if cmd.GetGiveUpNode() != nil && result.Failure == nil {
		w.checkDisturbance("node given up", cmd.GetGiveUpNode().Node)
	}
	if fence := cmd.GetEndFence(); fence != nil && fence.Failure == "" && result.Failure == nil && a.state.Node(fence.Node).GivenUp == nil {
		w.note("fence void, since the node had returned", fence.Node)
	}
	repeat := a.answered[cmd.RequestId]
	if cmd.RequestId != "" && result.Failure == nil {
		a.answered[cmd.RequestId] = true
		if repeat {
			w.note("request committed twice", cmd.RequestId)
		}
	}
	if submit := cmd.GetSubmit(); submit != nil && result.Failure == nil {
		s := w.submissions[submit.Spec.Name]
		if s.id != 0 && s.id != result.Id {
			w.fail(oneJob, "submission %s has made jobs %d and %d", submit.Spec.Name, s.id, result.Id)
		}
		s.id = result.Id
	}
	for uint64(len(a.jobs)+1) < a.state.NextJobID() {
		a.jobs = append(a.jobs, new(expectedJob))
	}
	for i, expected := range a.jobs {
		if job := a.state.Job(uint64(i + 1)); job != expected.job && !expected.purged {
			if repeat {
				w.fail(oneJob, "a repeat of request %s changed job %d", cmd.RequestId, i+1)
			}
			a.follow(expected, job, cmd)
		}
	}
	a.checkTasks()
	a.checkRoom()
	a.checkKept()
	for _, n := range w.machines {
		n.checkLeases()
	}
	if cmd.GetSchedule() != nil || cmd.GetReportAttempts() != nil || cmd.GetGiveUpNode() != nil {
		a.checkUsage()
	}
	return result
}

// noteScriptEnds notes when first nodes say that their scripts ended.
func (a *audit) noteScriptEnds(cmd *fsm.Command) {
	update := cmd.GetReportAttempts()
	for _, report := range update.GetReports() {
		if report.Phase != peer.Phase_PHASE_ENDED || !a.state.Assignment(update.Node, report.Id.JobId).GetFirst() {
			continue
		}
		if expected := a.jobs[report.Id.JobId-1]; expected.key == wire.KeyOf(report.Id) {
			expected.end = min(max(fsm.Nanos(report.EndTime), expected.start), cmd.Time)
		}
	}
}

// follow checks one change of a job.
func (a *audit) follow(expected *expectedJob, job *fsm.Job, cmd *fsm.Command) {
	w, old := a.world, expected.job
	if job == nil {
		expected.purged = true
		if !old.State.Finished() || old.HistoryIndex > a.state.History().Confirmed {
			w.fail(neverLost, "job %d has left the state while %s, or before it is in the history", old.Id, old.State.Name())
		}
		return
	}
	expected.job = job
	a.followKept(old, job, cmd.Time)
	if old == nil && job.ArrayId != 0 {
		expected.requeues = a.jobs[job.ArrayId-1].requeues // it was split off
	}
	switch {
	case job.Run != nil && old.GetRun() == nil:
		expected.key, expected.start, expected.end = wire.KeyOf(job.AttemptID()), cmd.Time, 0
		for _, allocation := range job.LastAttempt().Allocations {
			a.assigned[place{expected.key, allocation.Node}] = true
		}
		a.checkDependency(job)
		a.checkGetsWhatItAsks(job)
	case job.Run == nil && old.GetRun() != nil:
		a.conclude(expected, cmd.Time)
	case old.GetState().Finished(): // only a user's requeue changes it
		expected.requeues[byRequest]++
	case cmd.GetControlJobs().GetVerb() == fsm.Verb_VERB_RELEASE && old != nil && old.Hold != job.Hold:
		clear(expected.requeues[:])
	}
	for _, counter := range a.state.RequeueCounters(job) {
		// A failed launch is forgiven once the node is found at fault.
		if want := expected.requeues[counter.Cause]; counter.Count > want || counter.Count < want && counter.Cause != byLaunchFailure {
			w.fail(trueCounters, "job %d counts %d of %s, and there were %d", job.Id, counter.Count, counter.Cause.Name(), want)
		}
		if job.Run != nil && !counter.Limit.Unlimited && counter.Count > counter.Limit.Count {
			w.fail(trueCounters, "job %d runs after %d of %s, which is past its limit", job.Id, counter.Count, counter.Cause.Name())
		}
	}
}

// conclude checks the way that an attempt ended against what its nodes did, and records it.
func (a *audit) conclude(expected *expectedJob, now int64) {
	w, attempt := a.world, expected.job.LastAttempt()
	script := w.truth.scripts[expected.key]
	exited := func(status uint32) bool { return script != nil && script.exited && script.status == status }
	if attempt.Outcome == rpc.JobState_JOB_STATE_COMPLETED && !exited(0) ||
		attempt.Outcome == rpc.JobState_JOB_STATE_FAILED && !exited(attempt.ExitCode) ||
		attempt.Cause == byExitCode && !exited(tryAgain) ||
		attempt.Cause == byLaunchFailure && (!w.truth.failedLaunch[expected.key] || script != nil) {
		w.fail(trueOutcomes, "attempt %s did not end as the state has it: %v", expected.key, attempt)
	}
	if attempt.Outcome == rpc.JobState_JOB_STATE_NODE_FAIL {
		w.checkDisturbance("attempt lost with a node", attempt.FailedNode)
	}
	if attempt.Cause != rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED {
		expected.requeues[attempt.Cause]++
		w.note("requeue for "+attempt.Cause.Name(), expected.key.String())
	}
	if expected.end == 0 {
		expected.end = now
	}
	if attempt.FailedNode == "" {
		charged := time.Duration(expected.end - expected.start)
		a.usage[expected.job.Owner.Name] += billedUntil(attempt, expected.start, expected.end)
		if !w.clocksJumped && script != nil && script.exited &&
			charged < script.ended-script.started {
			w.fail(trueUsage, "attempt %s is charged for %v, and ran for %v", expected.key, charged, script.ended-script.started)
		}
	}
}

// checkUsage compares fairshare with the audit's own sums. Time that jumps has no true length.
func (a *audit) checkUsage() {
	rates, usage, stated := map[string]uint64{}, map[string]float64{}, map[string]float64{}
	for _, expected := range a.jobs {
		if job := expected.job; job.Run != nil {
			rates[job.Owner.Name] += job.LastAttempt().FinalBilling()
			usage[job.Owner.Name] += billedUntil(job.LastAttempt(), expected.start, a.time)
		}
	}
	for charge, used := range a.state.UsageAt(a.time).Usage("default") {
		rates[charge.User] -= charge.Rate
		stated[charge.User] += float64(used)
	}
	for _, user := range users {
		want := usage[user.Name] + a.usage[user.Name]
		if rates[user.Name] != 0 {
			a.world.fail(trueUsage, "%s is charged at another rate than that of the live attempts", user.Name)
		}
		// The half-life is a week, so decay takes less than the tolerance.
		if !a.world.clocksJumped && math.Abs(stated[user.Name]-want) > 100+want/1000 {
			a.world.fail(trueUsage, "%s has a usage of %.0f, and the attempts add up to %.0f", user.Name, stated[user.Name], want)
		}
	}
}

func (a *audit) checkDependency(job *fsm.Job) {
	// A job that a user puts back in the queue has finished before.
	for _, condition := range job.Dependencies().GetConditions() {
		for _, expected := range a.jobs {
			if other := expected.job; other != nil && (other.Id == condition.JobId || other.ArrayId == condition.JobId) &&
				!other.State.Finished() && !a.world.submissions[other.Name].requeued {
				a.world.fail(trueOutcomes, "job %d starts before job %s, which it depends on, has finished", job.Id, other.Label())
			}
		}
	}
}

// checkTasks checks that every task of every submission has exactly one record.
func (a *audit) checkTasks() {
	for _, s := range a.world.submitted {
		s.recorded = 0
	}
	for _, expected := range a.jobs {
		a.world.submissions[expected.job.Name].recorded += expected.job.TaskCount()
	}
	for _, s := range a.world.submitted {
		if s.id != 0 && s.recorded != s.tasks {
			a.world.fail(neverLost, "job %d has %d tasks on record, and was submitted with %d", s.id, s.recorded, s.tasks)
		}
	}
}

// held returns what live attempts hold on a node.
func held(state *fsm.State, n *node) (allocations []*rpc.Allocation) {
	for _, assignment := range state.Assignments(n.name) {
		allocations = append(allocations, assignment.Allocation)
	}
	return allocations
}

func (a *audit) checkRoom() {
	for _, n := range a.world.nodes {
		if allocations := held(a.state, n); !n.fits(allocations) {
			a.world.fail(noOvercommit, "%s has %v and is given %v", n.name, n.hardware, allocations)
		}
	}
}

// compare checks a controller that has caught up. Indexes are in no snapshot, so it also tries them out.
func (a *audit) compare(c *controller, snapshot []byte) {
	now := c.Now().UnixNano()
	if !bytes.Equal(snapshot, encode(a.state)) || c.state.NextTick() != a.state.NextTick() ||
		!slices.Equal(slices.Collect(c.state.OutOfService()), slices.Collect(a.state.OutOfService())) {
		a.world.fail(equalReplicas, "%s differs from the others at index %d", c.name, c.state.Index())
	}
	for _, expected := range a.jobs {
		if job := c.state.Job(expected.job.Id); job != nil && !slices.EqualFunc(c.state.RequeueCounters(job), a.state.RequeueCounters(expected.job),
			func(x, y *rpc.RequeueCounter) bool { return x.Count == y.Count }) {
			a.world.fail(equalReplicas, "%s has other counters for job %d than the others", c.name, job.Id)
		}
	}
	if c.state.UsageSample().Time == a.state.UsageSample().Time && !proto.Equal(sched.Plan(c.state, now).Schedule, sched.Plan(a.state, now).Schedule) {
		a.world.fail(equalReplicas, "%s would plan otherwise than the others at index %d", c.name, c.state.Index())
	}
}
