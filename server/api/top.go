package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/admission"
	"github.com/quorate/quorate/server/sched"
)

// TopJobs implements rpc.JobServiceServer. It only raises nice values, as the jobs' owner could by UpdateJob. Many jobs take
// several commands. Only the last carries the request's id, and a repeat before that does what is left.
func (s *Server) TopJobs(ctx context.Context, request *rpc.TopJobsRequest) (*rpc.TopJobsResponse, error) {
	c := callOf(ctx)
	if err := c.needJobControl(); err != nil {
		return nil, err
	}
	if result := c.earlierAnswer(request.RequestId); result != nil {
		return &rpc.TopJobsResponse{Results: result.Jobs}, nil
	}
	results := new(rpc.JobResults)
	err := untilNoConflict(func() error {
		view, err := c.term.Read(ctx)
		if err != nil {
			return err
		}
		queue, err := s.queueToOrder(ctx, view, request.Jobs)
		if err != nil {
			return err
		}
		updates, err := s.topUpdates(ctx, view, queue)
		if err != nil {
			return err
		}
		return c.commitUpdates(ctx, view, request.RequestId, updates, results)
	})
	return &rpc.TopJobsResponse{Results: results}, err
}

// topQueue is the waiting jobs of one owner, partition, account and quality of service.
type topQueue struct {
	first, others []*fsm.Job
	// named has the tasks that the request names of each of first, by its id. A record with more is among others too.
	named map[uint64][]*rpc.TaskRange
}

func (s *Server) queueToOrder(ctx context.Context, view *fsm.State, refs []*rpc.JobRef) (*topQueue, error) {
	c, q := callOf(ctx), &topQueue{named: map[uint64][]*rpc.TaskRange{}}
	if len(refs) == 0 || len(refs) > limits.Batch {
		return nil, invalid.Refuse("jobs", "name between 1 and %d jobs", limits.Batch).Err()
	}
	for _, ref := range refs {
		job, err := s.findJob(ctx, view, ref)
		if err != nil {
			return nil, err
		}
		if failure := c.checkMayControl(view, job); failure != nil {
			return nil, failure.Err()
		}
		if !c.rights.Operator() && !view.Config().GetScheduler().GetUserTop() {
			return nil, c.lacks("scheduler.user_top in the cluster document, or else an operator or an administrator")
		}
		if job.State != rpc.JobState_JOB_STATE_PENDING {
			return nil, rpc.Problem_PROBLEM_JOB_STARTED.Refuse("jobs", "job %s is %s", job.Label(), job.State.Name()).Err()
		}
		for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{ref}, States: []rpc.JobState{job.State}}, 0) {
			if failure := cmp.Or(c.checkMayControl(view, match.Job), q.addFirst(match)); failure != nil {
				return nil, failure.Err()
			}
		}
	}
	return q, q.findOthers(view).Err()
}

func (q *topQueue) addFirst(match fsm.Match) *rpc.Failure {
	job := match.Job
	switch {
	case job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED:
		return invalid.Refuse("jobs", "job %s is held, and so has no place in the queue", job.Label())
	case len(job.Shape.Partitions) != 1:
		return invalid.Refuse("jobs", "job %s waits in several partitions, and only the jobs of one can be put in order", job.Label())
	case len(q.first) > 0 && !sameQueue(job, q.first[0]):
		return invalid.Refuse("jobs", "jobs %s and %s differ in their user, partition, account or QOS", q.first[0].Label(), job.Label())
	case len(q.first) >= limits.TopQueue:
		return tooManyToOrder()
	}
	before, known := q.named[job.Id]
	if !known {
		q.first = append(q.first, job)
	}
	q.named[job.Id] = taskset.Subtract(job.Tasks, taskset.Subtract(taskset.Subtract(job.Tasks, before), match.Tasks))
	return nil
}

func (q *topQueue) findOthers(view *fsm.State) *rpc.Failure {
	model := q.first[0]
	waiting := &rpc.JobFilter{Users: []string{strconv.FormatUint(uint64(model.Owner.Uid), 10)}, States: []rpc.JobState{model.State}}
	for match := range view.Select(waiting, 0) {
		job := match.Job
		tasks, named := q.named[job.Id]
		switch {
		case !sameQueue(job, model), job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED, named && taskset.Count(tasks) == taskset.Count(job.Tasks):
		case len(q.first)+len(q.others) >= limits.TopQueue:
			return tooManyToOrder()
		default:
			q.others = append(q.others, job)
		}
	}
	return nil
}

func sameQueue(a, b *fsm.Job) bool {
	return a.Owner.Uid == b.Owner.Uid && slices.Equal(a.Shape.Partitions, b.Shape.Partitions) && a.Shape.Account == b.Shape.Account && a.Shape.QOS == b.Shape.QOS
}

func tooManyToOrder() *rpc.Failure {
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("jobs", "at most %d waiting jobs can be put in order, where an array counts as one", limits.TopQueue)
}

// topUpdates returns the changes that put a queue in order.
func (s *Server) topUpdates(ctx context.Context, view *fsm.State, q *topQueue) (updates []*fsm.Update, err error) {
	ofFirst, ofOthers := s.forecasts.of(view).Top(q.first, q.others)
	change := admission.Request{Owner: s.presentOwner(ctx, view, q.first[0]), Admin: callOf(ctx).rights.Operator(), Fields: []string{"nice"}}
	add := func(raise sched.Raise, tasks []*rpc.TaskRange) error {
		job := raise.Job
		change.Job, change.Spec = job, &rpc.JobSpec{Nice: raise.Nice}
		spec, err := s.updatedSpec(ctx, view, change)
		if failure := rpc.FailureOf(err); failure != nil {
			return failure.Problem.Refuse(failure.Field, "job %s cannot be moved back: %s", job.Label(), failure.Message).Err()
		}
		updates = append(updates, &fsm.Update{JobId: job.Id, Tasks: tasks, State: job.State, Was: job.Spec(), Spec: spec, Fields: change.Fields})
		return err
	}
	for _, raise := range ofOthers {
		if err := add(raise, taskset.Subtract(raise.Job.Tasks, q.named[raise.Job.Id])); err != nil {
			return nil, err
		}
	}
	for _, raise := range ofFirst {
		if err := add(raise, q.named[raise.Job.Id]); err != nil {
			return nil, err
		}
	}
	return updates, nil
}

// commitUpdates commits updates in order, in commands of one step each, and counts them in results.
func (c *call) commitUpdates(ctx context.Context, view *fsm.State, requestID string, updates []*fsm.Update, results *rpc.JobResults) error {
	for len(updates) > 0 {
		cmd, id := new(fsm.UpdateJobs), ""
		for share := 0.0; share < 1 && len(updates) > 0; updates = updates[1:] {
			next := updates[0]
			cmd.Updates, share = append(cmd.Updates, next), share+view.StepShare(view.Job(next.JobId), next.Tasks, next.Spec)
		}
		if len(updates) == 0 {
			id = requestID
		}
		if _, err := c.propose(ctx, id, &fsm.Command{Op: &fsm.Command_UpdateJobs{UpdateJobs: cmd}}); err != nil {
			return err
		}
		results.Changed += uint32(len(cmd.Updates))
	}
	return nil
}
