package history

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// A dump has only those attempts of a requeued job that touch its period. So two dumps may each have a part of one job.

// merge returns an imported job with what another record of it adds, or nil if that adds nothing.
func merge(known, other *fsm.ArchiveRecord) *fsm.Import {
	isNew := func(attempt *rpc.Attempt) bool { return !hasAttempt(known, attempt) }
	addsSomething := other.Job.EndTime > known.Job.EndTime || slices.ContainsFunc(other.Job.Attempts, isNew)
	if !addsSomething || !fitTogether(known, other) {
		return nil
	}
	// The record that ends later says how the job ended.
	earlier, later := withIDs(other, known.Job.Id, known.Job.ArrayId), known
	if other.Job.EndTime > known.Job.EndTime {
		earlier, later = later, earlier
	}
	earlier, merged := proto.CloneOf(earlier), proto.CloneOf(later)
	job := merged.Job
	job.SubmitTime, job.Events = min(job.SubmitTime, earlier.Job.SubmitTime), known.Job.Events

	steps := map[*rpc.Attempt][]*rpc.Step{}
	for _, record := range []*fsm.ArchiveRecord{earlier, merged} {
		for _, step := range record.Steps {
			attempt := record.Job.Attempts[step.Attempt-1]
			steps[attempt] = append(steps[attempt], step)
		}
	}
	for _, attempt := range earlier.Job.Attempts {
		if !hasAttempt(later, attempt) {
			attempt.Cause = cmp.Or(attempt.Cause, rpc.RequeueCauseOf(attempt.Outcome))
			job.Attempts = append(job.Attempts, attempt)
		}
	}
	slices.SortStableFunc(job.Attempts, func(a, b *rpc.Attempt) int { return a.StartTime.AsTime().Compare(b.StartTime.AsTime()) })

	result := &fsm.Import{Archive: merged}
	merged.Steps = nil
	for i, attempt := range job.Attempts {
		attempt.Number = uint32(i + 1)
		for _, step := range steps[attempt] {
			step.Attempt = attempt.Number
		}
		merged.Steps = append(merged.Steps, steps[attempt]...)
		if charged := findAttempt(known, attempt); charged != nil {
			attempt.ChargedSeconds, attempt.ChargeTerms = charged.ChargedSeconds, charged.ChargeTerms
			result.Charged = append(result.Charged, attempt.Number)
		}
	}
	job.Steps = uint32(len(merged.Steps))
	return result
}

// findAttempt returns a job's own record of an attempt, or nil.
func findAttempt(job *fsm.ArchiveRecord, attempt *rpc.Attempt) *rpc.Attempt {
	for _, own := range job.Job.Attempts {
		if proto.Equal(own.StartTime, attempt.StartTime) {
			return own
		}
	}
	return nil
}

func hasAttempt(job *fsm.ArchiveRecord, attempt *rpc.Attempt) bool {
	return findAttempt(job, attempt) != nil
}

// fitTogether reports whether two records of a job share a part, or one goes on where the other was requeued. Records that do
// neither tell the same story with other times, as when a dump is read in two time zones.
func fitTogether(a, b *fsm.ArchiveRecord) bool {
	if a.Job.EndTime > b.Job.EndTime {
		a, b = b, a
	}
	mayBeRequeued := a.Job.State == rpc.JobState_JOB_STATE_NODE_FAIL || a.Job.State == rpc.JobState_JOB_STATE_PREEMPTED
	return a.Job.EndTime == b.Job.EndTime || mayBeRequeued && a.Job.EndTime <= b.Job.SubmitTime ||
		slices.ContainsFunc(a.Job.Attempts, func(attempt *rpc.Attempt) bool { return hasAttempt(b, attempt) })
}
