package fsm

import (
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// Every other command waits while one is applied, so Apply counts its work. It may not read a clock, so it counts in
// units of about one lookup in a table. What does not fit in one step goes to the backlog (backlog.go).
//
// The figures decide where a step ends, so they may change only with the cluster version.
const (
	saveWork    = 30  // storing a job and its event
	waiterWork  = 3   // adding an open condition to the indexes, or removing it
	rangesAWork = 4   // so many ranges of tasks make one unit
	bytesAWork  = 256 // as do so many bytes that are copied or decoded

	// mostWork bounds what cannot be cut into steps, such as one submission. More is refused.
	mostWork = 1_000_000
)

// stepWork is the work of one step, which takes about 10 ms. Only tests change it.
var stepWork = 30_000

// spent reports whether the command has done a step's work. At cluster version 1 there are no steps.
func (t *txn) spent() bool { return t.work >= stepWork && !t.AtVersion1() }

// tooMuch reports whether some work that cannot be cut into steps must be refused.
func (s *State) tooMuch(work int) bool { return work > mostWork && !s.AtVersion1() }

// storeWork returns the work of storing a job, but for its open conditions.
func (j *Job) storeWork() int {
	copied := len(j.events) + 4*len(j.DependencyStates) + 8*(len(j.Attempts)+len(j.GetRun().GetSignals()))
	return saveWork + len(j.Tasks)/rangesAWork + len(j.LastAttempt().GetAllocations()) + copied/bytesAWork
}

// specWork returns the work of encoding or decoding a job's specification.
func (j *Job) specWork() (work int) {
	for _, part := range j.encodedParts() {
		work += len(part) / (bytesAWork / 8)
	}
	return saveWork + work
}

// lookupWork returns the work of finding one condition's target.
func (t *jobTable) lookupWork(condition *rpc.Dependency) int {
	if condition.Task == nil && condition.Kind != corresponding {
		return 1
	}
	return 1 + t.arraySizes.Get(condition.JobId).several
}

// dependencyWork returns the work of beginning to wait for some conditions, for a job with these tasks or none.
func (t *jobTable) dependencyWork(conditions []*rpc.Dependency, tasks []*rpc.TaskRange) (work int) {
	for _, condition := range conditions {
		work += recordsFor(len(tasks)) * (waiterWork + t.lookupWork(condition))
		if condition.Kind == corresponding && len(tasks) > 0 {
			width := int(tasks[len(tasks)-1].Last-tasks[0].First) + 1
			size := t.arraySizes.Get(condition.JobId)
			work += min(size.records, width) + size.several*(len(tasks)/rangesAWork)
		}
	}
	return work
}

// CheckDependencyWork refuses conditions that would hold up the log, for a job with these tasks or none.
func (s *State) CheckDependencyWork(conditions []*rpc.Dependency, tasks []*rpc.TaskRange) *rpc.Failure {
	if !s.tooMuch(s.dependencyWork(conditions, tasks)) {
		return nil
	}
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("spec.dependencies",
		"%d dependencies are too many for arrays that are cut into so many parts; depend on whole arrays", len(conditions))
}

// checkSplit refuses to take tasks from a record if the rest would need too many records, each with its own conditions.
func (s *State) checkSplit(job *Job, tasks []*rpc.TaskRange) *rpc.Failure {
	each := waiterWork * len(job.DependencyStates)
	if !job.waits() || !s.tooMuch(each*recordsFor(int(job.TaskCount()))) || !s.tooMuch(each*recordsFor(len(taskset.Subtract(job.Tasks, tasks))+len(tasks))) {
		return nil
	}
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "that would cut an array with %d dependencies into too many parts; name fewer tasks", len(job.DependencyStates))
}

// StepShare returns what share of a step it takes to update some tasks of a job, or all, to a specification.
func (s *State) StepShare(job *Job, tasks []*rpc.TaskRange, spec *rpc.JobSpec) float64 {
	work := job.storeWork() + 2*job.specWork() + proto.Size(spec)/(bytesAWork/8) + s.dependencyWork(spec.GetDependencies().GetConditions(), tasks)
	return float64(work) / float64(stepWork)
}

// searchWork returns the work of comparing some merged references with their arrays' records of several tasks.
func (t *jobTable) searchWork(refs []*rpc.JobRef) (work int) {
	for _, ref := range refs {
		for m := range t.membersWithin(ref.Id, nil) {
			if len(ref.Tasks) == 0 || m.task != severalTasks || work > mostWork {
				break
			}
			work += 1 + taskset.Effort(t.Job(m.job).Tasks, ref.Tasks)/rangesAWork
		}
	}
	return work
}

// Steps estimates how long a command would take beyond what its size shows, in steps. It counts the work that Apply cannot
// leave to the backlog, so that the leader can let other users' commands go between such commands.
func (s *State) Steps(cmd *Command) float64 {
	work := 0
	dependencies := func(spec *rpc.JobSpec, tasks []*rpc.TaskRange) {
		work += s.dependencyWork(spec.GetDependencies().GetConditions(), tasks)
	}
	spec := cmd.GetSubmit().GetSpec()
	dependencies(spec, spec.GetArray().GetTasks())
	for _, candidate := range cmd.GetSubmitMany().GetCandidates() {
		spec := candidate.Submit.GetSpec()
		dependencies(spec, spec.GetArray().GetTasks())
	}
	for _, update := range cmd.GetUpdateJobs().GetUpdates() {
		if job := s.Job(update.JobId); job != nil {
			dependencies(update.Spec, job.Tasks)
			work += holesOf(update.Tasks) / rangesAWork
		}
	}
	refs := mergeRefs(cmd.GetControlJobs().GetFilter().GetJobs())
	for _, ref := range refs {
		if records := s.arraySizes.Get(ref.Id).records; len(ref.Tasks) == 0 {
			work += records / rangesAWork
		} else if records > 0 {
			work += min(records, int(taskset.Count(ref.Tasks))) + holesOf(ref.Tasks)/rangesAWork
		}
	}
	return float64(work+s.searchWork(refs)) / float64(stepWork)
}

// holesOf returns how many more ranges a record may have once these tasks are taken from it.
func holesOf(tasks []*rpc.TaskRange) (holes int) {
	for _, r := range tasks {
		if holes++; r.Step > 1 {
			holes += int((r.Last - r.First) / r.Step)
		}
	}
	return holes
}
