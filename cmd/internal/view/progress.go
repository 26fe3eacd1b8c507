package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// DescribeProgress returns sentences that say how a started job is doing, or how a job ended.
func DescribeProgress(job *rpc.Job) (sentences []string) {
	start, end := job.StartTime.AsTime().Local(), job.EndTime.AsTime().Local()
	switch {
	case job.Nodes == "":
		sentences = append(sentences, fmt.Sprintf("It ended at %s, while it waited.", end.Format(time.DateTime)))
	case job.State.Finished():
		sentences = append(sentences, fmt.Sprintf("It ran on %s for %s, and ended at %s.",
			job.Nodes, units.FormatDuration(end.Sub(start).Round(time.Second)), end.Format(time.DateTime)))
	case job.Reason == rpc.JobReason_JOB_REASON_PROLOG:
		sentences = append(sentences, fmt.Sprintf("It has had %s since %s, and has not begun there.", job.Nodes, start.Format(time.DateTime)))
	case job.State == rpc.JobState_JOB_STATE_COMPLETING:
		sentences = append(sentences, fmt.Sprintf("It is ending, and waits for %s to confirm that its processes are gone.", job.Nodes))
	case job.EndTime == nil:
		sentences = append(sentences, fmt.Sprintf("It has run on %s since %s, with no time limit.", job.Nodes, start.Format(time.DateTime)))
	default:
		sentences = append(sentences, fmt.Sprintf("It has run on %s since %s, and may run until %s.", job.Nodes, start.Format(time.DateTime), end.Format(time.DateTime)))
	}
	if detail := job.ReasonDetail; strings.HasSuffix(detail, ".") {
		sentences = append(sentences, detail)
	} else if detail != "" {
		sentences = append(sentences, "The cause: "+detail+".")
	}
	return sentences
}
