package api

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/admission"
	"github.com/quorate/quorate/server/directory"
)

// readmit puts the finished jobs that a requeue picks through admission, as if they were submitted now, and
// adds the verdicts to the command. A job that still runs has never left the queue, and needs none.
func (s *Server) readmit(ctx context.Context, view *fsm.State, control *fsm.ControlJobs) error {
	// The tasks of an array, and often a user's other jobs, are alike and share one verdict.
	c, verdicts := callOf(ctx), map[fsm.SpecKey]*fsm.Readmission{}
	var admitted []fsm.Match
	actor := c.controller()
	for match := range view.Select(control.Filter, 0) {
		job := match.Job
		if !job.State.Finished() || job.Shape.NoRequeue || !view.MayControl(actor, job) {
			continue // Apply has the answer
		}
		verdict, known := verdicts[job.SpecKey()]
		if !known {
			var err error
			verdict, err = s.verdictOn(ctx, view, job)
			if err != nil {
				return err
			}
			verdicts[job.SpecKey()] = verdict
		}
		if verdict == nil {
			admitted = append(admitted, match)
			continue
		}
		if len(verdict.JobIds) == 0 {
			control.Readmissions = append(control.Readmissions, verdict)
		}
		verdict.JobIds = append(verdict.JobIds, job.Id)
	}
	if view.AtVersion1() {
		return refuseRequeueV1(view, control.Readmissions, admitted).Err()
	}
	if proto.Size(control) > limits.Message {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("filter", "that is too many finished jobs to requeue at once; name fewer").Err()
	}
	return nil
}

// verdictOn returns how a finished job must change to be admitted again, or why it cannot be. It returns nil
// if the job may go back as it is.
func (s *Server) verdictOn(ctx context.Context, view *fsm.State, job *fsm.Job) (*fsm.Readmission, error) {
	c := callOf(ctx)
	owner, err := s.resolveOwner(ctx, view, job.Owner.Uid, job.Owner.Group.GetGid())
	if errors.Is(err, directory.ErrUnknownUser) && job.Owner.Uid != c.user.Uid {
		// One user who has been removed must not keep an administrator from requeueing the others' jobs.
		return &fsm.Readmission{Failure: rpc.Problem_PROBLEM_UNKNOWN_USER.Refuse("", "the job belongs to %s: %v", job.Owner.Name, err)}, nil
	}
	if err != nil {
		return nil, unresolved(job.Owner.Uid, err)
	}
	spec, failure := admission.Admit(view, admission.Request{Owner: withNameOf(job.Owner, owner), Admin: c.rights.Operator(), Job: job}, time.Now().UnixNano())
	if failure == nil && proto.Equal(spec, job.Spec()) {
		return nil, nil
	}
	return &fsm.Readmission{Spec: spec, Failure: failure}, nil
}

// withNameOf returns a job's owner with the groups that they are in now. The job keeps the name that it was
// submitted under, and so the association and limits of that name.
func withNameOf(submitter, current *rpc.User) *rpc.User {
	return &rpc.User{Uid: current.Uid, Name: submitter.Name, Group: current.Group, Groups: current.Groups}
}
