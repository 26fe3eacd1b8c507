package notation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// parseTasks reads array indexes such as 1,3,10-20:2, with or without brackets, as a normal set.
func parseTasks(s string) ([]*rpc.TaskRange, error) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	var ranges []*rpc.TaskRange
	for item := range strings.SplitSeq(strings.TrimSuffix(s, ","), ",") {
		span, stride, hasStep := strings.Cut(item, ":")
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		if !hasStep {
			stride = "1"
		}
		first, errFirst := strconv.ParseUint(from, 10, 32)
		last, errLast := strconv.ParseUint(to, 10, 32)
		step, errStep := strconv.ParseUint(stride, 10, 32)
		if errors.Join(errFirst, errLast, errStep) != nil || step == 0 || hasStep && !isRange {
			return nil, fmt.Errorf("%.40q is not an index, or a range such as 1-10 or 1-10:2", item)
		}
		ranges = append(ranges, &rpc.TaskRange{First: uint32(first), Last: uint32(last), Step: uint32(step)})
	}
	return taskset.Normalize(ranges)
}

// ParseArray reads the value of --array: indexes, and perhaps %THROTTLE.
func ParseArray(s string) (*rpc.ArraySpec, error) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	indexes, limit, throttled := strings.Cut(s, "%")
	throttle, err := strconv.ParseUint(limit, 10, 32)
	if throttled && err != nil {
		return nil, fmt.Errorf("%.40q after %% is not a number of tasks", limit)
	}
	tasks, err := parseTasks(indexes)
	if err != nil {
		return nil, err
	}
	return &rpc.ArraySpec{Tasks: tasks, Throttle: uint32(throttle)}, nil
}

// ParseJob reads a job's id in one of the forms 7, 7_*, 7_3 and 7_[1-3,9]. It passes over the throttle
// that squeue prints, as in 7_[1-9%2].
func ParseJob(s string) (*rpc.JobRef, error) {
	digits, tasks, inArray := strings.Cut(s, "_")
	id, err := strconv.ParseUint(digits, 10, 63)
	ref := &rpc.JobRef{Id: id}
	if err == nil && inArray && tasks != "*" {
		if !strings.HasPrefix(tasks, "[") {
			_, err = strconv.ParseUint(tasks, 10, 32)
		}
		array, arrayErr := ParseArray(tasks)
		ref.Tasks, err = array.GetTasks(), errors.Join(err, arrayErr)
	}
	if err != nil || id == 0 {
		return nil, &JobError{s}
	}
	return ref, nil
}

// JobError is text that is not a job's id.
type JobError struct{ Text string }

func (e *JobError) Error() string {
	return fmt.Sprintf("%.40q is not a job id such as 7, 7_3 or 7_[1-3]", e.Text)
}

// ParseJobs reads a list of at least one job. It keeps repeats.
func ParseJobs(list string) ([]*rpc.JobRef, error) {
	var refs []*rpc.JobRef
	for _, item := range SplitJobs(list) {
		ref, err := ParseJob(item)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	if len(refs) == 0 {
		return nil, &JobError{list}
	}
	return refs, nil
}

// SplitJobs splits a list at the commas and white space that are outside brackets.
func SplitJobs(list string) []string {
	var items []string
	start, bracketed := 0, false
	for i, r := range list + "," {
		switch {
		case r == '[' || r == ']':
			bracketed = r == '['
		case !bracketed && strings.ContainsRune(", \t\r\n", r) || i == len(list):
			if i > start {
				items = append(items, list[start:i])
			}
			start = i + 1
		}
	}
	return items
}

// FormatJob writes a reference as ParseJob reads it.
func FormatJob(ref *rpc.JobRef) string {
	id := strconv.FormatUint(ref.GetId(), 10)
	switch taskset.Count(ref.GetTasks()) {
	case 0:
		return id
	case 1:
		return id + "_" + taskset.Format(ref.GetTasks())
	}
	return id + "_[" + taskset.Format(ref.GetTasks()) + "]"
}

// states holds every state that Slurm's commands accept. No job here is ever in one whose value is zero.
var states = [...]struct {
	name, code string
	value      rpc.JobState
}{
	{"PENDING", "PD", rpc.JobState_JOB_STATE_PENDING},
	{"RUNNING", "R", rpc.JobState_JOB_STATE_RUNNING},
	{"SUSPENDED", "S", 0},
	{"COMPLETED", "CD", rpc.JobState_JOB_STATE_COMPLETED},
	{"CANCELLED", "CA", rpc.JobState_JOB_STATE_CANCELLED},
	{"FAILED", "F", rpc.JobState_JOB_STATE_FAILED},
	{"TIMEOUT", "TO", rpc.JobState_JOB_STATE_TIMEOUT},
	{"NODE_FAIL", "NF", rpc.JobState_JOB_STATE_NODE_FAIL},
	{"PREEMPTED", "PR", rpc.JobState_JOB_STATE_PREEMPTED},
	{"BOOT_FAIL", "BF", 0},
	{"DEADLINE", "DL", rpc.JobState_JOB_STATE_DEADLINE},
	{"OUT_OF_MEMORY", "OOM", rpc.JobState_JOB_STATE_OUT_OF_MEMORY},
	{"COMPLETING", "CG", rpc.JobState_JOB_STATE_COMPLETING},
	{"CONFIGURING", "CF", 0},
	{"RESIZING", "RS", rpc.JobState_JOB_STATE_RESIZING},
	{"RESV_DEL_HOLD", "RD", 0},
	{"REQUEUED", "RQ", rpc.JobState_JOB_STATE_REQUEUED},
	{"REQUEUE_FED", "RF", 0},
	{"REQUEUE_HOLD", "RH", 0},
	{"REVOKED", "RV", 0},
	{"SIGNALING", "SI", 0},
	{"SPECIAL_EXIT", "SE", rpc.JobState_JOB_STATE_SPECIAL_EXIT},
	{"STAGE_OUT", "SO", 0},
	{"STOPPED", "ST", 0},
}

// StateCode returns a state's short form, such as PD.
func StateCode(state rpc.JobState) string {
	for i := range states {
		if states[i].value == state {
			return states[i].code
		}
	}
	return state.Name()
}

// StateNames lists the states that ParseStates takes.
func StateNames() []string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = state.name
	}
	return names
}

// ParseStates reads a list of states, by name or by code, or "all". It leaves out the states that no
// job is ever in, so an empty result matches nothing.
func ParseStates(list string) ([]rpc.JobState, error) {
	values := []rpc.JobState{}
	for item := range strings.SplitSeq(strings.TrimSuffix(list, ","), ",") {
		word, known := strings.ToUpper(item), false
		for _, state := range states {
			if word == "ALL" || word == state.name || word == state.code {
				known = true
				// The states from RESIZING on add no job to the others, and a cluster that is not finalized refuses them.
				if state.value != 0 && (word != "ALL" || state.value < rpc.JobState_JOB_STATE_RESIZING) {
					values = append(values, state.value)
				}
			}
		}
		if !known {
			return nil, fmt.Errorf("Invalid job state specified: %s\nValid job states include: %s", item, strings.Join(StateNames(), ",")) //nolint:staticcheck // Slurm's wording
		}
	}
	return values, nil
}
