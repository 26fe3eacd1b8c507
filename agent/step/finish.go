package step

import (
	"context"
	"time"
)

// labelWait is how long the last labelled output may take to reach its files.
const labelWait = time.Minute

// runEpilogs runs a task's epilogs once it has exited.
func (r *run) runEpilogs(t *task, local int) {
	select {
	case <-t.tree.Exited():
	case <-r.swept:
	}
	for _, failure := range r.step.RunEpilogs(local, t.tree) {
		r.notify(failure.Error())
	}
}

// finishTasks waits for what goes on after the tasks have ended: their epilogs, and the writing of their labelled files.
func (r *run) finishTasks() {
	close(r.swept)
	r.epilogs.Wait()
	if r.step == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.attempt.Aborted, labelWait)
	defer cancel()
	// A step that is being ended must not hold its job for as long as a file system hangs.
	defer context.AfterFunc(r.halted, func() { time.AfterFunc(lastWordsWait, cancel) })()
	failures := r.step.FinishLabels(ctx)
	for _, failure := range failures {
		r.notify(failure.Error())
	}
	if len(failures) > 0 && r.halted.Err() == nil { // The tasks could not tell, and may have succeeded.
		r.abort(int(r.placement().GetRanks()[0]), 1, "")
	}
}
