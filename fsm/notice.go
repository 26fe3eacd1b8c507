package fsm

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// Notice is an occasion on which a job asked for mail.
type Notice struct {
	Job   *Job
	Event rpc.MailEvent
	// Array is set if the notice is about the job's whole array.
	Array *Array
}

// WantsMail reports whether a job has asked for mail on an occasion.
func (j *Job) WantsMail(event rpc.MailEvent) bool { return slices.Contains(j.Shape.mailEvents, event) }

// notice adds the notice, if any, that a change of a job calls for.
func (t *txn) notice(old, job *Job) {
	wanted := job.Shape.mailEvents
	if len(wanted) == 0 {
		return
	}
	var array *Array
	if !slices.Contains(wanted, rpc.MailEvent_MAIL_EVENT_ARRAY_TASKS) {
		array = t.Array(job.ArrayId)
	}
	for _, event := range occasions(old, job, array) {
		if slices.Contains(wanted, event) {
			t.effects.Notices = append(t.effects.Notices, Notice{Job: job, Event: event, Array: array})
			return
		}
	}
}

// occasions returns what a change is an occasion of, the most specific first.
func occasions(old, job *Job, array *Array) []rpc.MailEvent {
	const end, fail = rpc.MailEvent_MAIL_EVENT_END, rpc.MailEvent_MAIL_EVENT_FAIL
	switch {
	case job.State == pending && job.dependencyState() == neverMet:
		if old.waits() {
			return []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_INVALID_DEPEND}
		}
	case job.State == old.GetState():
	case job.State == running:
		if array == nil || array.Running == 1 && array.Pending == array.Count-1 && len(job.Attempts) == 1 {
			return []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_BEGIN}
		}
	case job.State == pending:
		if old != nil && array == nil {
			return []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_REQUEUE}
		}
	case !job.State.Finished() || array != nil && !array.Finished():
	case array == nil && job.State == completed, array != nil && array.Unsuccessful == 0:
		return []rpc.MailEvent{end}
	case job.State == timedOut:
		return []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_TIME_LIMIT, fail, end}
	default:
		return []rpc.MailEvent{fail, end}
	}
	return nil
}
