package fsm

// followFinishedTasksV1 is followFinishedTasks at cluster version 1. It knows only the tasks that the
// state lists, and takes every record of the array to have the same condition at this position.
func (t *txn) followFinishedTasksV1(array uint64, position int, target uint64) {
	var done []*Job
	for job := range t.arrayJobs(target, nil) {
		if job.State.Finished() {
			done = append(done, job)
		}
	}
	for _, finished := range done {
		for _, id := range t.recordsOf(array, finished.Tasks) {
			if position < len(t.Job(id).conditions()) {
				t.follow(id, position, finishedTasks{finished.Tasks, finished.State})
			}
		}
	}
}
