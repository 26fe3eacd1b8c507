package history

import (
	"cmp"
	"slices"
	"time"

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

// fitTogether reports whether two records of a job share a part, or one goes on where the other was requeued. A job may be
// requeued in any state, by scontrol or for its exit code.
func fitTogether(a, b *fsm.ArchiveRecord) bool {
	if a.Job.EndTime > b.Job.EndTime {
		a, b = b, a
	}
	return a.Job.EndTime == b.Job.EndTime || a.Job.EndTime <= b.Job.SubmitTime && !inTwoZones(a.Job, b.Job) ||
		slices.ContainsFunc(a.Job.Attempts, func(attempt *rpc.Attempt) bool { return hasAttempt(b, attempt) })
}

// inTwoZones reports whether two records tell of the same end of a job, as read in two time zones. Those are whole quarters of
// an hour apart.
func inTwoZones(a, b *fsm.JobRecord) bool {
	lastStart := func(job *fsm.JobRecord) int64 {
		if len(job.Attempts) == 0 {
			return job.SubmitTime
		}
		return fsm.Nanos(job.Attempts[len(job.Attempts)-1].StartTime)
	}
	const step = int64(15 * time.Minute)
	return a.State == b.State && (a.EndTime-b.EndTime)%step == 0 && (lastStart(a)-lastStart(b))%step == 0
}
