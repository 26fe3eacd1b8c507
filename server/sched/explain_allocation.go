package sched

import (
	"fmt"
	"sort"
	"time"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/usage"
)

// explainAllocation says what has become of the minutes or the grant that a job waits for, and when more comes.
func (f *Forecast) explainAllocation(over *violation) (sentences []string) {
	a, e, used := over.Allocation, over.excess, f.pass.booked.inUse(over.Scope)
	if e.Measure == accounts.RunningTime {
		if at := e.FallsBelow(used, f.now); at != 0 {
			return []string{sentence("Unless other jobs start, enough of that will have run off %s", when(at, f.now))}
		}
		return nil
	}
	unit := time.Minute
	if a.Grants != nil {
		unit = time.Hour
	}
	spent, committed := a.Spent.Of(e.Tres), used.Committed().Of(e.Tres)
	if committed > 0 {
		sentences = append(sentences, sentence("Finished jobs have spent %s, and %s are set aside for running jobs, which give back what they do not use",
			accounts.In(spent, unit), accounts.In(committed, unit)))
	}
	return append(sentences, sentence("%s", f.whenMoreComes(over, spent, committed)))
}

func (f *Forecast) whenMoreComes(over *violation, spent, committed int64) string {
	a, e := over.Allocation, over.excess
	for _, grant := range accounts.Unexpired(a.Grants, f.now) {
		if grant != a.Grant {
			return fmt.Sprintf("The next grant, %s, brings %d billing-hours %s", grant.Name, grant.Hours, when(grant.StartTime.AsTime().UnixNano(), f.now))
		}
	}
	if a.Grants != nil {
		return "No later grant has been made"
	}
	covered, room := int64(0), e.Value-committed-e.Wanted
	if step := usage.DecayStep(a.HalfLife); a.HalfLife > 0 && room >= 0 {
		most := int(min(64*(a.HalfLife/step+1), (horizon-f.now)/step))
		steps := sort.Search(most, func(n int) bool { return usage.Decay(f.now, f.now+int64(n)*step, a.HalfLife)(spent) <= room })
		covered = (f.now/step + int64(steps)) * step
	}
	switch {
	case a.ResetDue != 0 && (covered == 0 || a.ResetDue <= covered):
		return "What has been spent is set to zero " + when(a.ResetDue, f.now)
	case covered != 0:
		return fmt.Sprintf("What has been spent halves every %s, so unless other jobs start, enough will be left %s", duration(a.HalfLife), when(covered, f.now))
	case a.HalfLife > 0:
		return "What has been spent halves every " + duration(a.HalfLife)
	}
	return "No more comes until an administrator raises the limit or resets the usage"
}
