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
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/admission"
)

const fieldThrottle = "array.throttle"

// UpdateJob implements rpc.JobServiceServer.
func (s *Server) UpdateJob(ctx context.Context, request *rpc.UpdateJobRequest) (*rpc.UpdateJobResponse, error) {
	c := callOf(ctx)
	if err := c.needJobControl(); err != nil {
		return nil, err
	}
	if failure := checkMask(request); failure != nil {
		return nil, failure.Err()
	}
	if result := c.earlierAnswer(request.RequestId); result != nil {
		return &rpc.UpdateJobResponse{Results: result.Jobs}, nil
	}
	u, err := s.newUpdater(ctx, request)
	if err != nil {
		return nil, err
	}
	for u.results == nil {
		if err := untilNoConflict(func() error { return u.step(ctx) }); err != nil {
			return nil, err
		}
	}
	return &rpc.UpdateJobResponse{Results: u.results}, nil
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

// updater changes the records that an UpdateJob names. Each needs a new specification of its own, so for a large array
// that takes several commands. Only the last carries the request's id. A repeat before that begins again, and sets the
// same values.
type updater struct {
	server  *Server
	call    *call
	request *rpc.UpdateJobRequest
	owner   *rpc.User
	fields  []string // those of a specification
	arrayID uint64   // set if the throttle changes
	pick    func(*fsm.Job) *fsm.Match

	firstNew uint64   // the next job's id when the call began
	searched uint64   // the same when findRecords last looked
	records  []uint64 // those that it has found, and that are yet to be changed
	changed  uint32
	failures []*rpc.JobFailure

	results *rpc.JobResults // set after the last step
}

func (s *Server) newUpdater(ctx context.Context, request *rpc.UpdateJobRequest) (*updater, error) {
	c := callOf(ctx)
	view := c.view()
	first, err := s.findJob(ctx, view, request.Job)
	if err != nil {
		return nil, err
	}
	if failure := c.checkManagedUpdate(view, first, request); failure != nil {
		return nil, failure.Err()
	}
	if first.State.Finished() {
		return nil, rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "the job has finished").Err()
	}
	if failure := view.CheckStorageOf(c.actor()); failure != nil {
		return nil, failure.Err()
	}

	u := &updater{server: s, call: c, request: request, firstNew: view.NextJobID()}
	u.pick = fsm.ArchiveMatcher(u.filter())
	u.fields = slices.DeleteFunc(slices.Clone(request.UpdateMask.Paths), func(path string) bool { return path == fieldThrottle })
	if len(u.fields) < len(request.UpdateMask.Paths) {
		u.arrayID = first.ArrayId
		if first.ArrayId == 0 {
			return nil, rpc.Problem_PROBLEM_INVALID_ARRAY.Refuse(fieldThrottle, "the job is not an array").Err()
		}
	}
	u.owner = s.presentOwner(ctx, view, first)
	return u, nil
}

// presentOwner returns a job's owner with their present groups. A job stays changeable while the name service cannot say
// what those are.
func (s *Server) presentOwner(ctx context.Context, view *fsm.State, job *fsm.Job) *rpc.User {
	owner, err := s.resolveOwner(ctx, view, job.Owner.Uid, job.Owner.Group.GetGid())
	if err != nil {
		owner = job.Owner
	}
	return withNameOf(job.Owner, owner)
}

func (u *updater) filter() *rpc.JobFilter { return &rpc.JobFilter{Jobs: []*rpc.JobRef{u.request.Job}} }

// findRecords adds the records that have been made since it last looked, such as tasks that have started.
func (u *updater) findRecords(view *fsm.State) {
	for match := range view.Select(u.filter(), u.searched) {
		if !match.Job.State.Finished() && len(u.fields) > 0 {
			u.records = append(u.records, match.Job.Id)
		}
	}
	u.searched = view.NextJobID()
}

// step commits one command. After an error it may be called again.
func (u *updater) step(ctx context.Context) error {
	view := u.call.view()
	cmd := &fsm.UpdateJobs{Failures: slices.Clip(u.failures)}
	taken, err := u.fill(ctx, view, cmd)
	if err != nil {
		return err
	}
	last, requestID, failures := taken == len(u.records), "", cmd.Failures
	switch {
	case !last:
		cmd.Failures = nil
	case u.changed == 0 && len(cmd.Updates) == 0 && len(failures) > 0:
		return failures[0].Failure.Err()
	default:
		requestID, cmd.ChangedBefore = u.request.RequestId, u.changed
		if u.arrayID != 0 {
			cmd.ArrayId, cmd.Throttle = u.arrayID, u.request.Spec.GetArray().GetThrottle()
		}
	}
	result, err := u.call.propose(ctx, requestID, &fsm.Command{Op: &fsm.Command_UpdateJobs{UpdateJobs: cmd}})
	if err != nil {
		return err
	}
	u.records, u.changed, u.failures = u.records[taken:], u.changed+result.Jobs.GetChanged(), failures
	if last {
		u.results = cmp.Or(result.Jobs, new(rpc.JobResults))
	}
	return nil
}

// fill gives a command the updates of the first records, and returns how many it has taken. At cluster version 1 that is all.
func (u *updater) fill(ctx context.Context, view *fsm.State, cmd *fsm.UpdateJobs) (taken int, err error) {
	for share, size := 0.0, 0; ; taken++ {
		if taken == len(u.records) {
			u.findRecords(view)
		}
		if taken == len(u.records) || share >= 1 && !view.AtVersion1() {
			return taken, nil
		}
		job := view.Job(u.records[taken])
		if job == nil || job.State.Finished() {
			continue
		}
		update, failure, err := u.updateOf(ctx, view, job)
		if err != nil {
			return 0, err
		}
		if failure != nil && len(cmd.Failures) < limits.Failures {
			cmd.Failures = append(cmd.Failures, failure)
		}
		if update == nil {
			continue
		}
		cmd.Updates, share = append(cmd.Updates, update), share+view.StepShare(job, update.Tasks, update.Spec)
		if size += proto.Size(update); size > limits.Message {
			return 0, rpc.Problem_PROBLEM_TOO_LARGE.Refuse("job", "that is too many separate tasks to change at once; name fewer").Err()
		}
	}
}

// updateOf returns the change to one record, or why it cannot be made, or neither if the record needs none.
func (u *updater) updateOf(ctx context.Context, view *fsm.State, job *fsm.Job) (*fsm.Update, *rpc.JobFailure, error) {
	if ctx.Err() != nil {
		return nil, nil, u.call.term.Interrupted(ctx)
	}
	match := u.pick(job)
	change := admission.Request{Owner: u.owner, Admin: u.call.rights.Operator(), Job: job, Spec: u.request.Spec, Fields: u.fields}
	if !change.Admin {
		change.Host = u.call.host()
	}
	if match == nil || job.Id >= u.firstNew && change.ChangesNothing() { // Then it was split from a record that had been changed.
		return nil, nil, nil
	}
	if !view.MayControl(u.call.controller(), job) || u.call.rights.CheckWithin(job) != nil { // The tasks of an array may be in different accounts.
		return nil, nil, nil
	}
	spec, err := u.server.updatedSpec(ctx, view, change)
	if failure := rpc.FailureOf(err); failure != nil {
		return nil, &rpc.JobFailure{Job: &rpc.JobRef{Id: cmp.Or(job.ArrayId, job.Id), Tasks: match.Tasks}, Failure: failure}, nil
	} else if err != nil {
		return nil, nil, err
	}
	update := &fsm.Update{JobId: job.Id, State: job.State, Was: job.Spec(), Spec: spec, Fields: u.fields}
	if job.Id >= u.firstNew && proto.Equal(update.Was, spec) {
		return nil, nil, nil // Likewise, if admission has filled in the values.
	}
	if taskset.Count(match.Tasks) < taskset.Count(job.Tasks) {
		update.Tasks = match.Tasks
	}
	return update, nil, nil
}

// updatedSpec returns the specification that a job has after a change, if it may have that.
func (s *Server) updatedSpec(ctx context.Context, view *fsm.State, change admission.Request) (*rpc.JobSpec, error) {
	spec, failure := admission.Admit(view, change, time.Now().UnixNano())
	if failure != nil {
		return nil, failure.Err()
	}
	// However small the change, the history may have to store the whole specification anew.
	if failure := s.checkHistoryQuota(view, callOf(ctx)); failure != nil && proto.Size(spec) >= fsm.LeastShared {
		return nil, failure.Err()
	}
	if !slices.Contains(change.Fields, fsm.FieldDependencies) {
		return spec, nil
	}
	return spec, s.recallDependencies(ctx, view, spec)
}
