package simulation

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/admission"
)

// updateJob is scontrol update: it resizes or moves a job that waits, or some tasks of it, and changes the
// comment of one that runs. It shrinks another.
func (w *world) updateJob() {
	w.shrinkJob()
	s := w.printedJob()
	if s == nil {
		return
	}
	ref := &rpc.JobRef{Id: s.id}
	if s.tasks > 1 && w.chance(0.5) {
		ref.Tasks = []*rpc.TaskRange{{First: 2, Last: 2, Step: 1}}
	}
	cpus, partition, limit := pick[uint32](w, 1, 2), pick(w, "low", "high"), pick(w, 8*w.lease, w.lease+time.Second)
	w.call(root, func(t *term) *fsm.Command {
		updates := new(fsm.UpdateJobs)
		for match := range t.state.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, 0) {
			job := match.Job
			spec, fields := job.Spec(), []string{"comment"}
			spec.Comment = w.now.String()
			if job.State == pending {
				spec.Partitions, spec.Resources.CpusPerTask, spec.Resources.TimeLimit = []string{partition}, cpus, fsm.Duration(int64(limit))
				fields = append(fields, "partitions", "resources.cpus_per_task", fsm.FieldTimeLimit)
			}
			request := admission.Request{Owner: job.Owner, Admin: true, Job: job, Spec: spec, Fields: fields}
			admitted, failure := admission.Admit(t.state, request, t.Now().UnixNano())
			if failure == nil && !job.State.Finished() {
				update := &fsm.Update{JobId: job.Id, Tasks: match.Tasks, State: job.State, Was: job.Spec(), Spec: admitted, Fields: fields}
				updates.Updates = append(updates.Updates, update)
			}
		}
		if len(updates.Updates) == 0 {
			return nil
		}
		return &fsm.Command{Op: &fsm.Command_UpdateJobs{UpdateJobs: updates}}
	}, func(result *fsm.Result) bool {
		if result.Jobs.GetChanged() > 0 {
			w.note("job updated", "")
		}
		return true
	})
}

// shrinkJob takes nodes from the first running job that can give any up.
func (w *world) shrinkJob() {
	keep := &rpc.ShrinkJobRequest{Keep: &rpc.ShrinkJobRequest_NodeCount{NodeCount: pick[uint32](w, 1, 1, 2)}}
	w.call(root, func(t *term) *fsm.Command {
		for running := range t.state.Running() {
			if shrink, _ := admission.Shrink(t.state, running.Job, running.Job.Owner, keep, t.Now().UnixNano()); shrink != nil {
				return &fsm.Command{Op: &fsm.Command_ShrinkAttempt{ShrinkAttempt: shrink}}
			}
		}
		return nil
	}, func(result *fsm.Result) bool {
		if result.Failure == nil {
			w.note("job shrunk", "")
		}
		return true
	})
}

// billedUntil returns what an attempt costs from its start to a time, at each of its sizes.
func billedUntil(attempt *rpc.Attempt, start, end int64) (sum float64) {
	billing := attempt.BillingThousandths
	for _, resize := range attempt.Resizes {
		at := min(fsm.Nanos(resize.Time), end)
		sum += float64(billing) * time.Duration(at-start).Seconds()
		billing, start = resize.BillingThousandths, at
	}
	return sum + float64(billing)*time.Duration(end-start).Seconds()
}

// checkGetsWhatItAsks checks an attempt that starts against the job as it is now, not as a plan once saw it.
func (a *audit) checkGetsWhatItAsks(job *fsm.Job) {
	attempt, wanted := job.LastAttempt(), job.Shape.Resources
	// One that resumes without having lost a node goes on with the time that it had.
	goesOn := job.Shape.AutoResume && len(job.Attempts) > 1 && slices.Contains([]rpc.RequeueCause{byStall, byLaunchFailure}, job.Attempts[len(job.Attempts)-2].Cause)
	rightLimit := proto.Equal(attempt.TimeLimit, wanted.TimeLimit) || goesOn && fsm.Span(attempt.TimeLimit) < fsm.Span(wanted.TimeLimit)
	if attempt.Partition != job.Shape.Partitions[0] || attempt.Allocations[0].Cpus != wanted.CpusPerTask || !rightLimit {
		a.world.fail(trueOutcomes, "job %d asks for %v in %s, and starts as %v", job.Id, wanted, job.Shape.Partitions[0], attempt)
	}
}
