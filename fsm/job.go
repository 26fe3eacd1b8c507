package fsm

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/taskset"
)

// Job is a job in memory, or the tasks of an array that have been treated alike so far. A stored Job never
// changes: a change stores an edited copy. On disk it is a JobRecord, which describes its fields.
//
// A cluster may hold a million, so it is small. What jobs have in common is behind shared pointers, and what is
// seldom read stays encoded. job_spec.go says which field of a specification goes where.
type Job struct {
	Id    uint64 //nolint:revive // It is spelled as in the messages beside which it is used.
	Name  string
	Owner *rpc.User // shared
	Shape *Shape    // shared

	State                    rpc.JobState
	Hold                     rpc.JobReason
	SubmitTime, EligibleTime int64

	script, environment *Blob       // shared
	launch              *launchData // shared
	own                 string      // an encoded JobRecord with what is this job's alone
	events              string      // an encoded JobRecord with only its events

	*jobExtras // shared while it is all zero
}

// jobExtras has the fields that are zero in a plain job that has only waited so far.
type jobExtras struct {
	ArrayId uint64 //nolint:revive // As Job.Id.
	Tasks   []*rpc.TaskRange

	dependencies            *dependencyList // shared
	DependencyStates        []byte
	NotBefore, DelayedUntil int64

	Attempts []*rpc.Attempt
	Run      *Run
	Retry    *Retry
	Claim    *Claim
	Steps    uint32
	InDoubt  bool

	specialExit bool

	EndReason    rpc.JobReason
	EndTime      int64
	CancelledBy  *uint32
	HistoryIndex uint64
}

var noExtras = new(jobExtras)

// edit returns a copy of the job whose own fields may be set. What they point to is still shared.
func (j *Job) edit() *Job {
	copied, extras := *j, *j.jobExtras
	copied.jobExtras = &extras
	return &copied
}

// compact ends the editing of a job, and frees its extras if it has none.
func (j *Job) compact() {
	if reflect.ValueOf(j.jobExtras).Elem().IsZero() {
		j.jobExtras = noExtras
	}
}

// GetState returns the state of a job that may be nil.
func (j *Job) GetState() rpc.JobState {
	if j == nil {
		return undecided
	}
	return j.State
}

// GetRun returns the progress of the live attempt of a job that may be nil, or nil.
func (j *Job) GetRun() *Run {
	if j == nil {
		return nil
	}
	return j.Run
}

// TaskCount returns how many jobs the record stands for: one, or the number of its array indexes.
func (j *Job) TaskCount() uint32 {
	if j.ArrayId == 0 {
		return 1
	}
	return taskset.Count(j.Tasks)
}

// InSpecialExit reports whether the job waits with the hold of a requeue that asked for Slurm's SPECIAL_EXIT.
func (j *Job) InSpecialExit() bool { return j.specialExit && j.State == pending }

// rootID returns the id that the job's submission was given.
func (j *Job) rootID() uint64 { return cmp.Or(j.ArrayId, j.Id) }

// labelRanges is how many ranges of indexes a label spells out. Labels are in the explanations of other users' jobs.
const labelRanges = 16

// Label returns the id as users see it: 7, 7_3 or 7_[1-5]. A long list of indexes ends in dots.
func (j *Job) Label() string {
	switch {
	case j.ArrayId == 0:
		return fmt.Sprint(j.Id)
	case len(j.Tasks) > labelRanges:
		return fmt.Sprintf("%d_[%s,...]", j.ArrayId, taskset.Format(j.Tasks[:labelRanges]))
	case j.TaskCount() == 1:
		return fmt.Sprintf("%d_%d", j.ArrayId, j.Tasks[0].First)
	default:
		return fmt.Sprintf("%d_[%s]", j.ArrayId, taskset.Format(j.Tasks))
	}
}

// LastAttempt returns the live or latest attempt of a job that may be nil, or nil.
func (j *Job) LastAttempt() *rpc.Attempt {
	if j == nil || len(j.Attempts) == 0 {
		return nil
	}
	return j.Attempts[len(j.Attempts)-1]
}

// CurrentAttempt returns the attempt that the job runs or that it finished with. It is nil for a job
// that waits, or that finished while it waited.
func (j *Job) CurrentAttempt() *rpc.Attempt {
	attempt := j.LastAttempt()
	if j.Run != nil || j.State.Finished() && attempt.GetCause() == noCause {
		return attempt
	}
	return nil
}

// AttemptID returns the id by which nodes know the job's live attempt.
func (j *Job) AttemptID() *peer.AttemptId {
	return &peer.AttemptId{JobId: j.Id, Attempt: j.LastAttempt().Number, ClusterEpoch: j.Run.Epoch}
}

// Partitions returns the partition that the job runs or ran in, or else those that it may run in.
func (j *Job) Partitions() []string {
	if attempt := j.CurrentAttempt(); attempt != nil {
		return []string{attempt.Partition}
	}
	return j.Shape.Partitions
}

// editAttempt replaces an edited job's last attempt with a copy, and returns that.
func (j *Job) editAttempt() *rpc.Attempt {
	attempt := table.Edit(j.LastAttempt())
	j.Attempts = slices.Clone(j.Attempts)
	j.Attempts[len(j.Attempts)-1] = attempt
	return attempt
}

// editRun replaces the progress of an edited job's live attempt with a copy, and returns that.
func (j *Job) editRun() *Run {
	j.Run = table.Edit(j.Run)
	return j.Run
}
