package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	noCause         = rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED
	byLaunchFailure = rpc.RequeueCause_REQUEUE_CAUSE_LAUNCH_FAILURE
	byNodeFailure   = rpc.RequeueCause_REQUEUE_CAUSE_NODE_FAILURE
	byExitCode      = rpc.RequeueCause_REQUEUE_CAUSE_EXIT_CODE
	byPreemption    = rpc.RequeueCause_REQUEUE_CAUSE_PREEMPTION
	byRequest       = rpc.RequeueCause_REQUEUE_CAUSE_REQUEST
	byStall         = rpc.RequeueCause_REQUEUE_CAUSE_STALL
)

// From its second failed launch on, a job pauses for twice as long each time, so that a fault of a few
// seconds on every node does not use up its tries.
const firstRelaunchPause, relaunchDoublings = 500 * time.Millisecond, 5

var noLimit = &rpc.Limit{Unlimited: true}

// A document of cluster version 1 cannot hold these limits, so their defaults are not filled in there.
var defaultAutoResumes, defaultStalls = &rpc.Limit{Count: 20}, &rpc.Limit{Count: 3}

// limitSet is what the cluster's, a partition's and a job's requeue limits have in common.
type limitSet interface {
	GetLaunchFailure() *rpc.Limit
	GetNodeFailure() *rpc.Limit
	GetExitCode() *rpc.Limit
	GetPreemption() *rpc.Limit
	GetStall() *rpc.Limit
}

func limitIn(set limitSet, cause rpc.RequeueCause) *rpc.Limit {
	switch cause {
	case byLaunchFailure:
		return set.GetLaunchFailure()
	case byNodeFailure:
		return set.GetNodeFailure()
	case byExitCode:
		return set.GetExitCode()
	case byPreemption:
		return set.GetPreemption()
	case byStall:
		return set.GetStall()
	default:
		return nil
	}
}

// RequeueCounters returns the job's count and limit for each cause, and for stalls if it has had any.
func (t *headerTable) RequeueCounters(job *Job) []*rpc.RequeueCounter {
	var counters []*rpc.RequeueCounter
	for cause := byLaunchFailure; cause <= byRequest; cause++ {
		counters = append(counters, t.counter(job, cause))
	}
	if stalls := t.counter(job, byStall); stalls.Count > 0 {
		counters = append(counters, stalls)
	}
	return counters
}

// counter takes its limit from the partition that the job last ran in, or else from the cluster. The
// job's own limit can only lower that.
func (t *headerTable) counter(job *Job, cause rpc.RequeueCause) *rpc.RequeueCounter {
	partition := t.partitionConfig(cmp.Or(job.LastAttempt().GetPartition(), job.Shape.Partitions[0]))
	limit := cmp.Or(limitIn(partition.GetRequeue(), cause), limitIn(t.Config().Requeue, cause))
	switch {
	case cause == byStall:
		limit = cmp.Or(limit, defaultStalls)
	case cause == byNodeFailure && job.Shape.AutoResume:
		limit = lower(t.autoResumeLimit(partition.GetRequeue()), job.Shape.requeueLimits.GetAutoResume())
	}
	counter := &rpc.RequeueCounter{Cause: cause, Limit: lower(cmp.Or(limit, noLimit), limitIn(job.Shape.requeueLimits, cause))}
	if counts := job.Retry.GetCounts(); int(cause) < len(counts) {
		counter.Count = counts[cause]
	}
	return counter
}

// autoResumeLimit returns the site's limit on the node failures of a job with auto_resume. Unless that is set apart, a
// node_failure that the site has chosen holds for such jobs too.
func (t *headerTable) autoResumeLimit(partition *rpc.RequeueLimits) *rpc.Limit {
	cluster := t.Config().Requeue
	general := cluster.GetNodeFailure()
	if !general.GetUnlimited() && general.GetCount() == limits.NodeFailures {
		general = nil
	}
	return cmp.Or(partition.GetAutoResume(), cluster.GetAutoResume(), partition.GetNodeFailure(), general, defaultAutoResumes)
}

// lower returns the lower of a limit and a job's own, which may be nil.
func lower(limit, own *rpc.Limit) *rpc.Limit {
	if own != nil && !own.Unlimited && (limit.Unlimited || own.Count < limit.Count) {
		return own
	}
	return limit
}

func exceeded(counter *rpc.RequeueCounter) bool {
	return !counter.Limit.Unlimited && counter.Count > counter.Limit.Count
}

// editRetry replaces an edited job's Retry with a copy whose counts may be set, and returns that.
func (j *Job) editRetry() *Retry {
	counts := make([]uint32, max(int(byRequest)+1, len(j.Retry.GetCounts())))
	copy(counts, j.Retry.GetCounts())
	j.Retry = table.Edit(j.Retry)
	j.Retry.Counts = counts
	return j.Retry
}

// requeueAfter puts an edited job back in the queue after the attempt that had this run, and holds
// it if that was once too often.
func (t *txn) requeueAfter(job *Job, run *Run) {
	attempt := job.LastAttempt()
	retry := job.editRetry()
	retry.Ran = retry.Ran || run.Ran
	if !run.Excused {
		retry.Counts = counted(retry.Counts, int(attempt.Cause), 1)
	}
	if at, known := slices.BinarySearch(retry.FailedNodes, attempt.FailedNode); attempt.FailedNode != "" && !known {
		retry.FailedNodes = slices.Insert(slices.Clone(retry.FailedNodes), at, attempt.FailedNode)
	}
	job.moveTo(pending)
	job.leaveMagneticReservation()
	if attempt.Cause == byExitCode {
		t.dropSetPriority(job)
	}
	t.header.RequeueTotals = counted(t.header.RequeueTotals, int(attempt.Cause), 1)
	if attempt.Cause == byRequest || attempt.Cause == byExitCode {
		job.EligibleTime = 0 // a job that was not at fault keeps its place
	}
	if failures := retry.Counts[byLaunchFailure]; attempt.Cause == byLaunchFailure && failures > 1 && job.KeepsUntil() == 0 {
		job.NotBefore = t.now + int64(firstRelaunchPause)<<min(failures-2, relaunchDoublings)
	}
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_REQUEUED, attempt.Cause.Name()+": "+attempt.Detail)

	switch counter := t.counter(job, attempt.Cause); {
	case run.Unkillable:
		job.Hold, job.InDoubt = heldByAdmin, false
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, "a process of its last attempt could not be killed and may still run")
	case run.Doubtful:
		t.holdInDoubt(job)
	case exceeded(counter) && job.Hold != rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN:
		job.Hold = rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, describeExcess(job, counter))
	}
	t.awaitReplacement(job)
}

// dropSetPriority has an edited job's priority computed again. An operator sets one for one run, and the job's owner can
// bring about any number of those.
func (t *txn) dropSetPriority(job *Job) {
	if job.Shape.Priority != 0 {
		spec := job.Spec()
		spec.Priority = 0
		job.setSpec(spec)
		t.work += job.specWork()
	}
}

// describeExcess names the cause, the count and the nodes of the failures that hold a job.
func describeExcess(job *Job, counter *rpc.RequeueCounter) string {
	var nodes []string
	left := counter.Count
	for _, attempt := range slices.Backward(job.Attempts) {
		if attempt.Cause == counter.Cause && left > 0 {
			nodes = append(nodes, cmp.Or(attempt.FailedNode, attempt.Allocations[0].Node))
			left--
		}
	}
	slices.SortFunc(nodes, hostlist.Compare)
	times := fmt.Sprint(counter.Count, " times")
	if counter.Count == 1 {
		times = "once"
	}
	return fmt.Sprintf("%s happened %s, on %s, and the limit on such requeues is %d",
		counter.Cause.Name(), times, hostlist.Compress(slices.Compact(nodes)), counter.Limit.Count)
}

// refund takes a failed launch off a job's counter, now that the node is known to be at fault.
func (t *txn) refund(id uint64, node string) {
	job := t.Job(id)
	if job == nil || job.State.Finished() {
		return
	}
	job = job.edit()
	switch attempt := job.LastAttempt(); {
	case job.Run != nil && attempt.Cause == byLaunchFailure && attempt.FailedNode == node && !job.Run.Excused:
		job.editRun().Excused = true // its other nodes are still cleaning up, so it is not counted yet
	case t.counter(job, byLaunchFailure).Count > 0:
		job.editRetry().Counts[byLaunchFailure]--
	default:
		return
	}
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_REFUNDED, "a failed launch on "+node+", which was at fault")
	if job.Hold == rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE && !slices.ContainsFunc(t.RequeueCounters(job), exceeded) {
		job.Hold = rpc.JobReason_JOB_REASON_UNSPECIFIED
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_RELEASED, "it is within its requeue limits again")
		if job.InDoubt {
			t.holdInDoubt(job) // nobody has checked it yet
		}
	}
	t.save(job)
}
