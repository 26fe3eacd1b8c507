package fsm

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// A ControlJobs may pick millions of jobs, so it is done in steps, of which most commands need one. It visits each job
// once, in this order:
//
//  1. The jobs that its filter names.
//  2. All jobs in order of id, or with a filter that names jobs, only the records that are new. A record that is newer
//     than the command counts only if it holds tasks that were split from an older array meanwhile.
//  3. If it cancels, the running jobs that it has passed over. Were those stopped sooner, their nodes would go to the
//     waiting jobs that are about to be cancelled.
//
// The jobs that depend on those that it ends hear of that only after its last step, for the same reason.

// A user may have this many ControlJobs in the backlog, with this many bytes. Only those that name a few jobs may come on top.
const mostControls, mostControlBytes = 16, limits.Message

// control is a ControlProgress with what is worked out from its command.
type control struct {
	*ControlProgress
	pick     func(*Job) *Match
	tasks    map[uint64][]*rpc.TaskRange // those that the filter names, by array
	verdicts readmissions
	size     int
}

func newControl(progress *ControlProgress) *control {
	cmd := progress.Command
	_, tasks := indexRefs(mergeRefs(cmd.Filter.Jobs))
	return &control{ControlProgress: progress, pick: ArchiveMatcher(cmd.Filter), tasks: tasks, verdicts: readmissionsOf(cmd), size: proto.Size(cmd)}
}

// controlJobs does the first step of a ControlJobs, and leaves any rest to the backlog.
func (t *txn) controlJobs(cmd *ControlJobs, requestID string) *Result {
	if t.AtVersion1() {
		return t.controlJobsV1(cmd)
	}
	count := t.unfinishedControls.Get(t.actor.Uid)
	if (count.controls >= mostControls || count.bytes >= mostControlBytes) && !t.namesFewJobs(cmd.Filter) {
		return refuse(rpc.Problem_PROBLEM_TOO_FREQUENT, "", "%s has %d commands on many jobs that are not yet done", t.actor.Name, count.controls)
	}
	if cmd.Verb != Verb_VERB_CANCEL && cmd.Verb != Verb_VERB_RELEASE {
		if failure := t.CheckStorageOf(t.actor); failure != nil {
			return &Result{Failure: failure}
		}
	}
	refs := mergeRefs(cmd.Filter.Jobs)
	if t.tooMuch(t.searchWork(refs)) {
		return refuse(rpc.Problem_PROBLEM_TOO_LARGE, "filter.jobs", "those are too many ranges of tasks for an array that is cut into so many parts; name fewer")
	}
	c := newControl(&ControlProgress{
		Command: cmd, Actor: t.actor, RequestId: requestID, FirstNewJob: t.NextJobID(), Results: new(rpc.JobResults),
	})
	if len(refs) > 0 {
		t.failUnknown(c)
		c.Named, c.NextJob = t.namedRecords(refs), c.FirstNewJob
	}
	if t.stepControl(c) {
		return &Result{Jobs: c.Results}
	}
	t.deferWork(&deferred{uid: t.actor.Uid, control: c})
	return &Result{Unfinished: true}
}

// namesFewJobs reports whether a filter is small, and can pick only a few records.
func (s *State) namesFewJobs(filter *rpc.JobFilter) bool {
	const fewRecords, fewBytes = 100, 4 << 10
	records := 0
	for _, ref := range filter.Jobs {
		records += max(1, s.arraySizes.Get(ref.Id).records)
	}
	return records > 0 && records <= fewRecords && proto.Size(filter) <= fewBytes
}

// resumeControl does a further step, and returns the new progress. After the last step it stores the answer.
func (t *txn) resumeControl(before *control) (after *control, done bool) {
	c := *before
	c.ControlProgress = table.Edit(c.ControlProgress)
	c.Results = &rpc.JobResults{Changed: c.Results.GetChanged(), Failures: slices.Clip(c.Results.GetFailures())}
	c.Postponed = slices.Clip(c.Postponed)
	t.actor = c.Actor
	done = t.stepControl(&c)
	t.actor = nil
	if done {
		t.finishAnswer(c.Actor.Uid, c.RequestId, &Result{Jobs: c.Results})
	}
	return &c, done
}

// stepControl visits jobs until the step is over, and reports whether none is left.
func (t *txn) stepControl(c *control) (done bool) {
	for len(c.Named) > 0 && !t.spent() {
		t.visit(c, t.Job(c.Named[0]), true)
		c.Named = c.Named[1:]
	}
	for c.NextJob != Never && !t.spent() {
		t.visitNextJobs(c)
	}
	for len(c.Postponed) > 0 && !t.spent() {
		t.visit(c, t.Job(c.Postponed[0]), false)
		c.Postponed = c.Postponed[1:]
	}
	t.startRequeuedWaiting()
	if done = len(c.Named) == 0 && c.NextJob == Never && len(c.Postponed) == 0; !done {
		t.unfinished = c.Actor
	}
	return done
}

// visitNextJobs visits some jobs in order of id.
func (t *txn) visitNextJobs(c *control) {
	const batch = 64
	filter, verb := c.Command.Filter, c.Command.Verb
	users := filter.Users
	if len(users) == 0 && len(filter.Jobs) == 0 && !picksOthers(c.Actor, filter) {
		users = []string{strconv.FormatUint(uint64(c.Actor.Uid), 10)} // Of other users' jobs there would be nothing to say.
	}
	jobs := make([]*Job, 0, batch)
	for job := range t.jobsOfUsers(users, c.NextJob) {
		if jobs = append(jobs, job); len(jobs) == batch {
			break
		}
	}
	for _, job := range jobs {
		switch {
		case t.spent():
			return
		case job.Id >= c.FirstNewJob && (verb.Requeues() || verb == Verb_VERB_SIGNAL):
			c.NextJob = Never // A new record was waiting when the command began, or is the command's own.
			return
		case job.Id < c.FirstNewJob, job.rootID() < c.FirstNewJob && t.checkVerb(job, verb) == nil:
			t.visit(c, job, true)
		default:
			t.work++
		}
		c.NextJob = job.Id + 1
	}
	t.work += len(users)
	if len(jobs) == 0 {
		c.NextJob = Never
	}
}

// visit acts on a job, which may be nil, if the filter picks it.
func (t *txn) visit(c *control, job *Job, mayPostpone bool) {
	t.work++
	if job == nil {
		return
	}
	t.work += (taskset.Effort(job.Tasks, c.tasks[job.ArrayId]) + len(job.CurrentAttempt().GetAllocations())) / rangesAWork
	switch match := c.pick(job); {
	case match == nil:
	case mayPostpone && job.Run != nil && c.Command.Verb == Verb_VERB_CANCEL:
		c.Postponed = append(c.Postponed, job.Id)
	default:
		t.controlMatch(c, *match)
	}
}

// namedRecords returns, in order, the ids of the records that some merged references may name.
func (s *State) namedRecords(refs []*rpc.JobRef) (ids []uint64) {
	for _, ref := range refs {
		if s.Array(ref.Id) == nil {
			if s.Job(ref.Id) != nil {
				ids = append(ids, ref.Id)
			}
			continue
		}
		for m := range s.membersWithin(ref.Id, ref.Tasks) {
			ids = append(ids, m.job)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// abandonControls drops the ControlJobs of the backlog, which were meant for a state that has not been restored.
func (t *txn) abandonControls() {
	for _, item := range slices.Collect(t.backlog.All()) {
		if item.control != nil {
			t.dropDeferred(item)
			t.forgetAnswer(item.uid, item.control.RequestId)
		}
	}
}
