package mail

import (
	"context"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// Nothing in the state changes when an attempt has used a part of its time limit, so the leader looks for those itself.

// watchInterval is how late such a notice may be.
const watchInterval = 2 * time.Second

var limitParts = [...]struct {
	event   rpc.MailEvent
	percent int64
}{
	{rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_50, 50},
	{rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_80, 80},
	{rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_90, 90},
}

// percentOf returns the part of a time limit that an event is about, or zero.
func percentOf(event rpc.MailEvent) int64 {
	for _, part := range limitParts {
		if part.event == event {
			return part.percent
		}
	}
	return 0
}

// WatchTimeLimits queues the notices about parts of time limits until ctx ends.
func (m *Mailer) WatchTimeLimits(ctx context.Context, state func() (*fsm.State, <-chan struct{})) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	var watch limitWatch
	for {
		if view, _ := state(); view.Config().MailProgram != "" {
			m.Notify(watch.look(view, time.Now().UnixNano()))
		} else {
			watch = limitWatch{}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// limitWatch knows which notices of the running attempts have been due. A limit may be raised, and they are not due again.
type limitWatch struct {
	past map[limitNotice]bool // nil before the first look
}

type limitNotice struct {
	job     uint64
	attempt uint32
	event   rpc.MailEvent
}

// look returns the notices that have become due since the last look. Those that are due at the first were an earlier leader's.
func (w *limitWatch) look(view *fsm.State, now int64) (notices []fsm.Notice) {
	past := make(map[limitNotice]bool, len(w.past))
	for running := range view.Running() {
		job := running.Job
		for _, part := range limitParts {
			if !job.WantsMail(part.event) {
				continue
			}
			key := limitNotice{job.Id, job.LastAttempt().Number, part.event}
			switch {
			case w.past[key]:
				past[key] = true
			case hasUsed(job, part.percent, now):
				past[key] = true
				if w.past != nil {
					notices = append(notices, fsm.Notice{Job: job, Event: part.event})
				}
			}
		}
	}
	w.past = past
	return notices
}

// hasUsed reports whether a job that holds resources still runs, and has done so for a part of its time limit.
func hasUsed(job *fsm.Job, percent, now int64) bool {
	attempt := job.LastAttempt()
	return job.State == rpc.JobState_JOB_STATE_RUNNING && attempt.TimeLimit != nil &&
		now-fsm.Nanos(attempt.StartTime) >= fsm.Span(attempt.TimeLimit)/100*percent
}
