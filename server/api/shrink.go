package api

import (
	"context"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/admission"
)

// resizeWait is how long ShrinkJob waits for the dropped nodes. It is well within a client's patience.
const resizeWait = 2 * time.Second

// ShrinkJob implements rpc.JobServiceServer.
func (s *Server) ShrinkJob(ctx context.Context, request *rpc.ShrinkJobRequest) (*rpc.ShrinkJobResponse, error) {
	c := callOf(ctx)
	if err := c.needJobControl(); err != nil {
		return nil, err
	}
	var id uint64
	err := untilNoConflict(func() (err error) {
		id, err = s.shrink(ctx, request)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.awaitResizes(ctx, id)
	found, err := s.lookUp(ctx, exactRef(c.view(), id), false)
	return &rpc.ShrinkJobResponse{Job: found.GetJob()}, err
}

// awaitResizes waits a little for a job's dropped nodes to be clean. The job's first node was told when they were, so the
// step that the caller starts next is then not placed on one.
func (c *call) awaitResizes(ctx context.Context, id uint64) {
	ctx, cancel := context.WithTimeout(ctx, resizeWait)
	defer cancel()
	quota.CallOf(ctx).EndTurn()
	for ctx.Err() == nil {
		view, changed := c.term.State()
		if job := view.Job(id); job.GetRun() == nil || int(job.Run.CompletedResizes) == len(job.LastAttempt().Resizes) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// shrink returns the id of the job that it has shrunk.
func (s *Server) shrink(ctx context.Context, request *rpc.ShrinkJobRequest) (uint64, error) {
	c := callOf(ctx)
	view, err := c.term.Read(ctx)
	if err != nil {
		return 0, err
	}
	if result := c.earlierAnswer(request.RequestId); result != nil {
		return result.Id, nil
	}
	job, err := s.findOneJob(ctx, view, request.Job)
	if err != nil {
		return 0, err
	}
	if failure := c.checkMayControl(view, job); failure != nil {
		return 0, failure.Err()
	}
	shrink, failure := admission.Shrink(view, job, s.presentOwner(ctx, view, job), request, time.Now().UnixNano())
	if shrink == nil {
		return job.Id, failure.Err()
	}
	_, err = c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_ShrinkAttempt{ShrinkAttempt: shrink}})
	return job.Id, err
}

// findOneJob returns the one job that a reference names. An array's id alone stands for the task that has that id, which is
// what SLURM_JOB_ID says in that task.
func (s *Server) findOneJob(ctx context.Context, view *fsm.State, ref *rpc.JobRef) (*fsm.Job, error) {
	job, err := s.findJob(ctx, view, ref)
	switch {
	case err != nil:
		return nil, err
	case taskset.Count(ref.Tasks) > 1:
		return nil, invalid.Refuse("job", "name one task of array %d", ref.Id).Err()
	case len(ref.Tasks) == 0 && view.Job(ref.Id) != nil && callOf(ctx).rights.SeesJob(view.Job(ref.Id)):
		return view.Job(ref.Id), nil
	case len(ref.Tasks) == 0:
		return nil, invalid.Refuse("job", "name one task of array %d", ref.Id).Err()
	}
	return job, nil
}

// exactRef returns a reference that names a started job, and not the whole array if it has that array's id.
func exactRef(view *fsm.State, id uint64) *rpc.JobRef {
	if job := view.Job(id); job != nil && job.ArrayId == id {
		return &rpc.JobRef{Id: id, Tasks: job.Tasks}
	}
	return &rpc.JobRef{Id: id}
}
