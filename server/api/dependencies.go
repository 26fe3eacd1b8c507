package api

import (
	"cmp"
	"context"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// recallDependencies gives each condition what the history knows and the state no longer does.
func (s *Server) recallDependencies(ctx context.Context, view *fsm.State, spec *rpc.JobSpec) error {
	recalled := 0
	for _, condition := range spec.GetDependencies().GetConditions() {
		condition.State = rpc.DependencyState_DEPENDENCY_STATE_UNSPECIFIED
		condition.CompletedTasks, condition.FailedTasks, condition.DelayStartTime = nil, nil, nil
		if callOf(ctx).hidesJob(view, condition.JobId) {
			return rpc.Problem_PROBLEM_INVALID_DEPENDENCY.Refuse("spec.dependencies", "you have no job %d, and other users' jobs are private here", condition.JobId).Err()
		}
		var err error
		switch kind := condition.Kind; {
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER && condition.Delay != nil && !view.AtVersion1():
			err = s.recallStart(ctx, view, condition)
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER, kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY:
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING && spec.Array != nil && !view.AtVersion1():
			err = s.recallTasks(ctx, view, condition, spec.Array.Tasks)
		case !view.Lists(condition):
			err = s.recallOutcome(ctx, view, condition)
		}
		if err != nil {
			return err
		}
		if recalled += len(condition.CompletedTasks) + len(condition.FailedTasks); recalled > 2*limits.NamedRanges {
			return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("spec.dependencies", "the outcomes of the corresponding tasks are too scattered; submit smaller arrays").Err()
		}
	}
	return nil
}

// recallStart gives a condition the time from which its delay counts: the last start among its target's finished
// tasks, or their last end if none started. Those that the state lists may have left it when the command is applied.
func (s *Server) recallStart(ctx context.Context, view *fsm.State, condition *rpc.Dependency) error {
	var start, end int64
	note := func(job *fsm.Job) {
		if job.State.Finished() {
			start, end = max(start, fsm.Nanos(job.LastAttempt().GetStartTime())), max(end, job.EndTime)
		}
	}
	for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{targetOf(condition)}}, 0) {
		note(match.Job)
	}
	err := s.eachPastJob(ctx, view, targetOf(condition), func(archive *fsm.Archive) bool {
		note(archive.Job)
		return true
	})
	condition.DelayStartTime = fsm.Timestamp(cmp.Or(start, end))
	return err
}

// recallOutcome decides a condition on a job, or a whole array, that has left the state.
func (s *Server) recallOutcome(ctx context.Context, view *fsm.State, condition *rpc.Dependency) error {
	return s.eachPastJob(ctx, view, targetOf(condition), func(archive *fsm.Archive) bool {
		completed := archive.Job.State == rpc.JobState_JOB_STATE_COMPLETED
		condition.State = rpc.DependencyState_DEPENDENCY_STATE_FAILED
		if completed != (condition.Kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_NOT_OK) {
			condition.State = rpc.DependencyState_DEPENDENCY_STATE_MET
		}
		return completed // one task that did not complete decides for the array
	})
}

// recallTasks gives an array's aftercorr condition the outcome of each finished task of its target, or
// only of those that are wanted, if any are named. It adds the tasks that the state still lists, which may
// have left it by the time that the command is applied.
func (s *Server) recallTasks(ctx context.Context, view *fsm.State, condition *rpc.Dependency, wanted []*rpc.TaskRange) error {
	var completed, failed []*rpc.TaskRange
	note := func(job *fsm.Job) {
		switch {
		case job.ArrayId != condition.JobId:
		case job.State == rpc.JobState_JOB_STATE_COMPLETED:
			completed = append(completed, job.Tasks...)
		case job.State.Finished():
			failed = append(failed, job.Tasks...)
		}
	}
	err := s.eachPastJob(ctx, view, targetOf(condition), func(archive *fsm.Archive) bool {
		note(archive.Job)
		return true
	})
	if err != nil {
		return err
	}
	if !view.Lists(condition) && (len(completed) == 0 || len(failed) == 0) {
		return s.recallOutcome(ctx, view, condition) // it is no array, or its tasks all ended alike
	}
	for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{targetOf(condition)}}, 0) {
		note(match.Job)
	}

	condition.CompletedTasks, err = normalizeWithin(completed, wanted)
	if err != nil {
		return err
	}
	condition.FailedTasks, err = normalizeWithin(failed, wanted)
	if err != nil {
		return err
	}
	if !view.Lists(condition) && len(condition.CompletedTasks) == 0 {
		condition.State, condition.FailedTasks = rpc.DependencyState_DEPENDENCY_STATE_FAILED, nil
	}
	return nil
}

// normalizeWithin returns the set of some tasks, less those outside the bounds if there are any.
func normalizeWithin(tasks, bounds []*rpc.TaskRange) ([]*rpc.TaskRange, error) {
	set, err := taskset.Normalize(tasks)
	if err != nil || len(bounds) == 0 {
		return set, err
	}
	return taskset.Intersect(set, bounds), nil
}
