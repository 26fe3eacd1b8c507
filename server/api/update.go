package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/schema"
)

const fieldThrottle = "array.throttle"

// anyTimeFields may be changed while a job runs.
var anyTimeFields = []string{"name", "comment", "mail_events", "mail_user", "requeue_limits", fsm.FieldTimeLimit}

// UpdateJob implements rpc.JobServiceServer.
func (s *Server) UpdateJob(ctx context.Context, request *rpc.UpdateJobRequest) (*rpc.UpdateJobResponse, error) {
	c := callOf(ctx)
	if err := cmp.Or(c.needJobRights(), checkMask(request).Err()); err != nil {
		return nil, err
	}
	var result *fsm.Result
	err := untilNoConflict(func() error {
		if result = c.earlierAnswer(request.RequestId); result != nil {
			return nil
		}
		cmd, err := s.prepareUpdates(ctx, c.view(), request)
		if err == nil {
			result, err = c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_UpdateJobs{UpdateJobs: cmd}})
		}
		return err
	})
	return &rpc.UpdateJobResponse{Results: result.GetJobs()}, err
}

func checkMask(request *rpc.UpdateJobRequest) *rpc.Failure {
	if request.Job == nil || len(request.UpdateMask.GetPaths()) == 0 || !request.UpdateMask.IsValid(new(rpc.JobSpec)) {
		return invalid.Refuse("update_mask", "an update names a job, and fields that a JobSpec has")
	}
	request.UpdateMask.Normalize()
	for _, path := range request.UpdateMask.Paths {
		if !editable(path) {
			return invalid.Refuse("update_mask", "%s cannot be changed", path)
		}
	}
	return nil
}

// editable reports whether a valid path ends at the first field along it that is marked as editable.
func editable(path string) bool {
	message, names := new(rpc.JobSpec).ProtoReflect().Descriptor(), strings.Split(path, ".")
	for i, name := range names {
		field := message.Fields().ByName(protoreflect.Name(name))
		if schema.Editable(field) {
			return i == len(names)-1
		}
		message = field.Message()
	}
	return false
}

func (s *Server) prepareUpdates(ctx context.Context, view *fsm.State, request *rpc.UpdateJobRequest) (*fsm.UpdateJobs, error) {
	c, filter := callOf(ctx), &rpc.JobFilter{Jobs: []*rpc.JobRef{request.Job}}
	first, err := s.findJob(ctx, view, request.Job)
	switch {
	case err != nil:
		return nil, err
	case !c.admin && first.Owner.Uid != c.user.Uid:
		return nil, notPermitted.Refuse("", "the job belongs to %s", first.Owner.Name).Err()
	case first.State.Finished():
		return nil, rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "the job has finished").Err()
	}

	cmd := new(fsm.UpdateJobs)
	fields := slices.DeleteFunc(slices.Clone(request.UpdateMask.Paths), func(path string) bool { return path == fieldThrottle })
	if len(fields) < len(request.UpdateMask.Paths) {
		if cmd.ArrayId, cmd.Throttle = first.ArrayId, request.Spec.GetArray().GetThrottle(); first.ArrayId == 0 {
			return nil, rpc.Problem_PROBLEM_INVALID_ARRAY.Refuse(fieldThrottle, "the job is not an array").Err()
		}
	}
	size := 0
	for match := range view.Select(filter, 0) {
		job := match.Job
		if job.State.Finished() || len(fields) == 0 {
			continue
		}
		spec, err := s.updatedSpec(ctx, view, job, request.Spec, fields)
		if failure := rpc.FailureOf(err); failure != nil {
			ref := &rpc.JobRef{Id: cmp.Or(job.ArrayId, job.Id), Tasks: match.Tasks}
			cmd.Failures = append(cmd.Failures[:min(len(cmd.Failures), limits.Failures-1)], &rpc.JobFailure{Job: ref, Failure: failure})
			continue
		} else if err != nil {
			return nil, err
		}
		update := &fsm.Update{JobId: job.Id, Tasks: match.Tasks, State: job.State, Was: job.Spec, Spec: spec, Fields: fields}
		if size += proto.Size(update); size > limits.Message {
			return nil, rpc.Problem_PROBLEM_TOO_LARGE.Refuse("job", "that is too many separate tasks to change at once; name fewer").Err()
		}
		cmd.Updates = append(cmd.Updates, update)
	}
	if len(cmd.Updates) == 0 && len(cmd.Failures) > 0 {
		return nil, cmd.Failures[0].Failure.Err()
	}
	return cmd, nil
}

// updatedSpec returns the job's specification with some fields taken from another, if it may have that.
func (s *Server) updatedSpec(ctx context.Context, view *fsm.State, job *fsm.Job, values *rpc.JobSpec, fields []string) (*rpc.JobSpec, error) {
	c, spec := callOf(ctx), proto.CloneOf(job.Spec)
	from := proto.CloneOf(values).ProtoReflect()
	for _, path := range fields {
		copyField(spec.ProtoReflect(), from, strings.Split(path, "."))
	}
	if failure := cmp.Or(checkSpec(view, spec), c.checkNice(spec.Nice, min(job.Spec.Nice, 0))); failure != nil {
		return nil, failure.Err()
	}
	if job.Run != nil {
		return spec, s.checkRunningUpdate(c, view, job, spec, fields).Err()
	}
	if failure := s.admit(view, job.Owner, spec, job.Spec.Partitions); failure != nil {
		return nil, failure.Err()
	}
	if !slices.Contains(fields, fsm.FieldDependencies) {
		return spec, nil
	}
	if dependsOn(view, spec, job, map[uint64]bool{}) {
		return nil, rpc.Problem_PROBLEM_INVALID_DEPENDENCY.Refuse("spec.dependencies", "job %s would wait for itself: the dependency is circular", job.Label()).Err()
	}
	return spec, s.recallDependencies(ctx, view, spec)
}

func copyField(to, from protoreflect.Message, path []string) {
	field := to.Descriptor().Fields().ByName(protoreflect.Name(path[0]))
	switch {
	case len(path) > 1:
		copyField(to.Mutable(field).Message(), from.Get(field).Message(), path[1:])
	case from.Has(field):
		to.Set(field, from.Get(field))
	default:
		to.Clear(field)
	}
}

// checkRunningUpdate lets submit rules refuse a change to a running job, though not set anything.
// checkRunningUpdate also runs the submit rules. Of what they set, only the comment can still take effect.
func (s *Server) checkRunningUpdate(c *call, view *fsm.State, job *fsm.Job, spec *rpc.JobSpec, fields []string) *rpc.Failure {
	for _, field := range fields {
		if !slices.Contains(anyTimeFields, field) {
			return rpc.Problem_PROBLEM_JOB_STARTED.Refuse(field, "%s can be changed only while the job waits", field)
		}
	}
	limit, old := cmp.Or(fsm.Span(spec.Resources.TimeLimit), fsm.Never), cmp.Or(fsm.Span(job.LastAttempt().TimeLimit), fsm.Never)
	if slices.Contains(fields, fsm.FieldTimeLimit) && limit > old && !c.admin {
		return notPermitted.Refuse(fsm.FieldTimeLimit, "only an administrator may raise the time limit of a running job")
	}
	set, failure := s.rules.of(view.Config())
	if failure == nil {
		ruled := proto.CloneOf(spec)
		_, failure = set.Apply(job.Owner, ruled)
		spec.Comment = ruled.Comment
		failure = cmp.Or(failure, checkLabel("spec.comment", spec.Comment))
	}
	return failure
}

// dependsOn reports whether a specification waits for a job, directly or through others that wait.
func dependsOn(view *fsm.State, spec *rpc.JobSpec, job *fsm.Job, seen map[uint64]bool) bool {
	for _, condition := range spec.GetDependencies().GetConditions() {
		for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{targetOf(condition)}}, 0) {
			other := match.Job
			if other.Id == job.Id {
				return true
			}
			if !seen[other.Id] && other.State == rpc.JobState_JOB_STATE_PENDING {
				if seen[other.Id] = true; dependsOn(view, other.Spec, job, seen) {
					return true
				}
			}
		}
	}
	return false
}
