package rpc

import (
	"strings"
	"sync"
)

// Name returns the state as Slurm spells it, such as NODE_FAIL.
func (s JobState) Name() string {
	return strings.TrimPrefix(s.String(), "JOB_STATE_")
}

// Finished reports whether a job in this state has ended and holds nothing.
func (s JobState) Finished() bool {
	switch s {
	case JobState_JOB_STATE_UNSPECIFIED, JobState_JOB_STATE_PENDING, JobState_JOB_STATE_RUNNING,
		JobState_JOB_STATE_COMPLETING, JobState_JOB_STATE_RESIZING, JobState_JOB_STATE_SPECIAL_EXIT:
		return false
	default:
		return true
	}
}

// Name returns the word that squeue prints for the reason, such as JobHeldUser or None.
func (r JobReason) Name() string {
	if name, known := reasonNames()[r]; known {
		return name
	}
	return r.spell()
}

// reasonNames caches the words, so that a long listing does not build one for each line.
var reasonNames = sync.OnceValue(func() map[JobReason]string {
	names := make(map[JobReason]string, len(JobReason_name))
	for number := range JobReason_name {
		names[JobReason(number)] = JobReason(number).spell()
	}
	return names
})

func (r JobReason) spell() string {
	switch r {
	case JobReason_JOB_REASON_UNSPECIFIED:
		return "None"
	case JobReason_JOB_REASON_QOS_LIMIT:
		return "QOSLimit"
	case JobReason_JOB_REASON_JOB_HELD_COORDINATOR:
		return "JobHeldAdmin"
	}
	var name strings.Builder
	for word := range strings.SplitSeq(strings.TrimPrefix(r.String(), "JOB_REASON_"), "_") {
		name.WriteString(word[:1])
		name.WriteString(strings.ToLower(word[1:]))
	}
	return name.String()
}

// Name returns the cause as the cluster document spells it, such as node_failure.
func (c RequeueCause) Name() string {
	return strings.ToLower(strings.TrimPrefix(c.String(), "REQUEUE_CAUSE_"))
}

// Name returns the kind of event in lower-case words, such as "wait over".
func (k JobEventKind) Name() string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(k.String(), "JOB_EVENT_KIND_"), "_", " "))
}
