package view

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// Parts returns the run once for each size that it has had, oldest first. All but the last end as RESIZING, and each has
// the steps that began in it.
func (r Run) Parts() []Run {
	resizes := r.unresized.GetResizes()
	if len(resizes) == 0 {
		return []Run{r}
	}
	var parts []Run
	for i, resize := range resizes {
		if r.End != nil && !resize.GetTime().AsTime().Before(r.End.AsTime()) {
			break // The script had ended, and the leader had yet to hear of it.
		}
		part := r
		part.Attempt, part.unresized = r.unresized.After(i), nil
		part.State, part.End = rpc.JobState_JOB_STATE_RESIZING, resize.GetTime()
		earlier := func(step Step) bool { return step.GetStartTime().AsTime().Before(part.End.AsTime()) }
		part.Steps = slices.DeleteFunc(slices.Clone(r.Steps), func(step Step) bool { return !earlier(step) })
		parts = append(parts, part)
		r.Submit, r.Start, r.Steps = part.End, part.End, slices.DeleteFunc(slices.Clone(r.Steps), earlier)
	}
	r.Attempt, r.unresized = r.unresized.After(len(parts)), nil
	return append(parts, r)
}

// CPUSeconds returns the CPUs that the run has held, times the seconds for which it did.
func (r Run) CPUSeconds() (sum uint64) {
	for _, part := range r.Parts() {
		sum += uint64(r.Style.Between(part.Start, part.End).Seconds()) * uint64(part.Allocated().GetCpus())
	}
	return sum
}

// MostMemoryMB returns the memory that the run held at its largest size, which its peak use is to be compared with.
func (r Run) MostMemoryMB() uint64 { return r.Parts()[0].Allocated().GetMemoryMb() }

// Resized reports whether the run has shrunk, and is not one of its Parts.
func (r Run) Resized() bool { return len(r.unresized.GetResizes()) > 0 }
