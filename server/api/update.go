package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/schema"
	"github.com/quorate/quorate/server/admission"
)

const fieldThrottle = "array.throttle"

// UpdateJob implements rpc.JobServiceServer.
func (s *Server) UpdateJob(ctx context.Context, request *rpc.UpdateJobRequest) (*rpc.UpdateJobResponse, error) {
	c := callOf(ctx)
	if err := c.needJobRights(); err != nil {
		return nil, err
	}
	if failure := checkMask(request); failure != nil {
		return nil, failure.Err()
	}
	var result *fsm.Result
	err := untilNoConflict(func() error {
		result = c.earlierAnswer(request.RequestId)
		if result != nil {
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
		cmd.ArrayId, cmd.Throttle = first.ArrayId, request.Spec.GetArray().GetThrottle()
		if first.ArrayId == 0 {
			return nil, rpc.Problem_PROBLEM_INVALID_ARRAY.Refuse(fieldThrottle, "the job is not an array").Err()
		}
	}
	// A job stays changeable while the name service cannot say who its owner is now.
	owner, err := s.resolveOwner(ctx, view, first.Owner.Uid, first.Owner.Group.GetGid())
	if err != nil {
		owner = first.Owner
	}
	owner = withNameOf(first.Owner, owner)
	size := 0
	for match := range view.Select(filter, 0) {
		job := match.Job
		if job.State.Finished() || len(fields) == 0 {
			continue
		}
		spec, err := s.updatedSpec(ctx, view, admission.Request{Owner: owner, Admin: c.admin, Job: job, Spec: request.Spec, Fields: fields})
		if failure := rpc.FailureOf(err); failure != nil {
			ref := &rpc.JobRef{Id: cmp.Or(job.ArrayId, job.Id), Tasks: match.Tasks}
			cmd.Failures = append(cmd.Failures[:min(len(cmd.Failures), limits.Failures-1)], &rpc.JobFailure{Job: ref, Failure: failure})
			continue
		} else if err != nil {
			return nil, err
		}
		update := &fsm.Update{JobId: job.Id, Tasks: match.Tasks, State: job.State, Was: job.Spec(), Spec: spec, Fields: fields}
		size += proto.Size(update)
		if size > limits.Message {
			return nil, rpc.Problem_PROBLEM_TOO_LARGE.Refuse("job", "that is too many separate tasks to change at once; name fewer").Err()
		}
		cmd.Updates = append(cmd.Updates, update)
	}
	if len(cmd.Updates) == 0 && len(cmd.Failures) > 0 {
		return nil, cmd.Failures[0].Failure.Err()
	}
	return cmd, nil
}

// updatedSpec returns the specification that a job has after a change, if it may have that.
func (s *Server) updatedSpec(ctx context.Context, view *fsm.State, change admission.Request) (*rpc.JobSpec, error) {
	spec, failure := admission.Admit(view, change, time.Now().UnixNano())
	if failure != nil {
		return nil, failure.Err()
	}
	if !slices.Contains(change.Fields, fsm.FieldDependencies) {
		return spec, nil
	}
	return spec, s.recallDependencies(ctx, view, spec)
}
