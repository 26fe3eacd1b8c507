package api

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/sched"
)

// importedRecords turns valid jobs of an import into what the history stores.
func (s *Server) importedRecords(ctx context.Context, jobs []*rpc.JobHistory) ([]*fsm.ArchiveRecord, error) {
	c := callOf(ctx)
	view, now := c.view(), timestamppb.Now()
	records := make([]*fsm.ArchiveRecord, len(jobs))
	for i, past := range jobs {
		job := past.Job
		uid, err := s.uidOfPastOwner(ctx, job.Owner)
		if err != nil {
			return nil, status.Errorf(codes.Unavailable, "cannot tell who owns job %d: %v", job.Id, err)
		}
		event := &rpc.JobEvent{
			Time: now, Kind: rpc.JobEventKind_JOB_EVENT_KIND_UPDATED, Actor: c.user.Name, Detail: fmt.Sprintf("imported from Slurm, where it was job %d", job.Id),
		}
		records[i] = &fsm.ArchiveRecord{ImportedId: job.Id, Steps: past.Steps, Job: &fsm.JobRecord{
			Id: job.Id, Spec: job.Spec, Owner: &rpc.User{Uid: uid, Name: job.Owner.Name, Group: job.Owner.Group},
			State: job.State, EndReason: endReasons[job.State], CancelledBy: job.CancelledByUid,
			SubmitTime: fsm.Nanos(job.SubmitTime), EligibleTime: fsm.Nanos(job.EligibleTime), EndTime: fsm.Nanos(job.EndTime),
			Attempts: job.Attempts, Steps: uint32(len(past.Steps)), Events: []*rpc.JobEvent{event},
		}}
		if array := job.Array; array != nil {
			records[i].Job.ArrayId, records[i].Job.Tasks = array.JobId, array.Tasks
			records[i].Array = &fsm.Array{Id: array.JobId, Throttle: array.Throttle, Count: array.Count, Span: array.Span}
		}
		if size := job.Spec.AdmittedSize; size.BillingThousandths == 0 {
			first := cmp.Or(job.Spec.Partitions...)
			size.BillingThousandths = view.PastPartition(first).GetBilling().Thousandths(float64(size.Cpus), float64(size.MemoryMb), float64(size.Gpus))
		}
		for _, attempt := range job.Attempts {
			attempt.BillingThousandths = cmp.Or(attempt.BillingThousandths, view.PastPartition(attempt.Partition).GetBilling().OfTotals(sched.SizeOf(attempt.Allocations)))
		}
	}
	return records, nil
}

var endReasons = map[rpc.JobState]rpc.JobReason{
	rpc.JobState_JOB_STATE_FAILED:        rpc.JobReason_JOB_REASON_NON_ZERO_EXIT_CODE,
	rpc.JobState_JOB_STATE_TIMEOUT:       rpc.JobReason_JOB_REASON_TIME_LIMIT,
	rpc.JobState_JOB_STATE_NODE_FAIL:     rpc.JobReason_JOB_REASON_NODE_DOWN,
	rpc.JobState_JOB_STATE_DEADLINE:      rpc.JobReason_JOB_REASON_DEAD_LINE,
	rpc.JobState_JOB_STATE_OUT_OF_MEMORY: rpc.JobReason_JOB_REASON_OUT_OF_MEMORY,
}

// uidOfPastOwner returns the uid that the owner of an imported job has now. One who no longer exists keeps their old uid unless
// somebody else has it, who would own the job then. Otherwise they get one from the top of the range, by their name.
func (s *Server) uidOfPastOwner(ctx context.Context, owner *rpc.User) (uint32, error) {
	account, err := s.users.Find(ctx, owner.Name, directory.FullWait)
	if account != nil {
		return account.UID, nil
	}
	if err == nil && owner.Uid != limits.UnknownID {
		var holder string
		holder, err = s.users.Name(ctx, owner.Uid, directory.FullWait)
		if isUID(holder) {
			return owner.Uid, err
		}
	}
	return limits.UnknownID - 2 - crc32.ChecksumIEEE([]byte(owner.Name))>>8, err
}
