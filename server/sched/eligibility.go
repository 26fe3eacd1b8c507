package sched

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// whyNotEligible returns what squeue can add to the reason of a job that the scheduler does not see.
func whyNotEligible(job *fsm.Job) string {
	if job.WaitReason() == rpc.JobReason_JOB_REASON_BEGIN_TIME {
		return sentence("It may not start before %s", utc(job.NotBefore))
	}
	if job.Hold == rpc.JobReason_JOB_REASON_UNSPECIFIED {
		return ""
	}
	if cause := job.LastDetail(rpc.JobEventKind_JOB_EVENT_KIND_HELD); cause != "" {
		return sentence("It is held because %s", cause)
	}
	return ""
}

// lastHold returns the event that holds a job, or nil.
func lastHold(job *fsm.Job) *rpc.JobEvent {
	if job.Hold == rpc.JobReason_JOB_REASON_UNSPECIFIED {
		return nil
	}
	for _, event := range slices.Backward(job.Events()) {
		if event.Kind == rpc.JobEventKind_JOB_EVENT_KIND_HELD {
			return event
		}
	}
	return nil
}

// explainIneligible names each thing that keeps a job from the scheduler.
func explainIneligible(job *fsm.Job, now int64) (sentences []string) {
	if job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED {
		held, who := "It is held", "an administrator"
		if event := lastHold(job); event.GetDetail() != "" {
			held += " because " + event.Detail
		} else if event.GetActor() != "" {
			held += " by " + event.Actor
		}
		if job.Hold == rpc.JobReason_JOB_REASON_JOB_HELD_USER {
			who = "its owner"
		}
		if job.Hold == rpc.JobReason_JOB_REASON_JOB_HELD_COORDINATOR {
			who = "a coordinator of account " + job.ChargedAccount()
		}
		sentences = append(sentences, sentence("%s", held), sentence("It waits until %s runs: scontrol release %s", who, releaseTarget(job)))
	}
	if job.MayHaveRun() && job.Hold != rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN { // or else the hold says so
		sentences = append(sentences, sentence("Check first: the cluster was restored or recovered, and the job may have run since that state was saved"))
	}
	if text := explainDependencies(job); text != "" {
		sentences = append(sentences, text)
	}
	if job.NotBefore != 0 {
		sentences = append(sentences, sentence("It becomes eligible %s", when(job.NotBefore, now)))
	}
	return sentences
}

func explainDependencies(job *fsm.Job) string {
	open, openList := conditionsIn(job, rpc.DependencyState_DEPENDENCY_STATE_UNSPECIFIED)
	failed, failedList := conditionsIn(job, rpc.DependencyState_DEPENDENCY_STATE_FAILED)
	switch oneWillDo := job.Dependencies().GetAny(); {
	case oneWillDo && open+failed < len(job.DependencyStates), open+failed == 0:
		return ""
	case failed > 0 && (!oneWillDo || open == 0):
		return sentence("It will never start, since it waits for %s, which can no longer happen", failedList)
	case oneWillDo && open > 1:
		return sentence("It waits for any one of these: %s", openList)
	}
	return sentence("It waits for %s", openList)
}

// conditionsIn counts a job's conditions that are in a state, and lists them. It describes only those that the list
// shows, since a listing of the queue asks for each job.
func conditionsIn(job *fsm.Job, state rpc.DependencyState) (total int, list string) {
	total = bytes.Count(job.DependencyStates, []byte{byte(state)})
	var first []string
	for i := 0; len(first) < min(total, mostListed); i++ {
		if job.DependencyStates[i] == byte(state) {
			first = append(first, describeCondition(job.Dependencies().Conditions[i]))
		}
	}
	return total, listedOf(first, total)
}

func describeCondition(c *rpc.Dependency) string {
	job := fmt.Sprint("job ", c.JobId)
	if c.Task != nil {
		job += fmt.Sprint("_", *c.Task)
	}
	switch c.Kind {
	case rpc.DependencyKind_DEPENDENCY_KIND_AFTER:
		return job + " to start"
	case rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK:
		return job + " to succeed"
	case rpc.DependencyKind_DEPENDENCY_KIND_AFTER_NOT_OK:
		return job + " to fail"
	case rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING:
		return "the task with its index in " + job + " to succeed"
	case rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON:
		return "its owner's earlier jobs of the same name to end"
	default:
		return job + " to end"
	}
}

// releaseTarget names a held job to scontrol: by its label, or by its array if that would be too long to show.
func releaseTarget(job *fsm.Job) string {
	if len(job.Tasks) > 8 {
		return strconv.FormatUint(job.ArrayId, 10)
	}
	return job.Label()
}
