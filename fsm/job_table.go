package fsm

import (
	"cmp"
	"fmt"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
)

// jobTable has the jobs, and every index of them.
type jobTable struct {
	jobs table.Map[uint64, *Job]

	ownerIndex     // all jobs, by owner
	queueIndex     // those that wait only for resources, by group
	runningIndex   // those that hold resources, by when they should end
	memberIndex    // those of an array, by task
	waiterIndex    // the open dependencies, by what they wait for
	singletonIndex // the unfinished ones, by owner and name
	storageIndex   // their bytes, by owner, together with those of steps and answers

	jobTimers    table.Set[jobAt]   // by their next begin time or deadline, or when they let go of nodes
	finished     table.Set[jobAt]   // finished jobs whose waiters have been told, by when they ended
	outbox       table.Set[jobAt]   // finished jobs, by history index
	duePrologs   table.Set[dueHook] // those for which the controller's prolog is due, by owner
	dueEpilogs   table.Set[dueHook] // likewise for its epilog
	counters     accounts.Counters
	pendingTasks uint64

	unpacker *Unpacker // only while a snapshot is read
}

// jobAt places a job in an index that is ordered by one number, such as a time.
type jobAt struct {
	at  int64
	job uint64
}

func (a jobAt) Compare(b jobAt) int {
	if a.at != b.at {
		return cmp.Compare(a.at, b.at)
	}
	return cmp.Compare(a.job, b.job)
}

func (t *jobTable) len() int { return t.jobs.Len() }

func (t *jobTable) save(w *snapshotWriter) {
	var encoded []byte
	for job := range t.jobs.Values() {
		encoded = w.packer.appendRecord(encoded[:0], job)
		w.writeEncoded(encoded)
	}
}

func (t *jobTable) load(s *State, encoded []byte) error {
	job, shared, err := decodeJob(encoded)
	if err != nil {
		return err
	}
	if err := t.unpacker.restore(&Archive{Job: job, Shared: shared}); err != nil {
		return err
	}
	job.script, job.environment = s.Blob(job.script.Hash), s.Blob(job.environment.Hash)
	if job.script == nil || job.environment == nil {
		return fmt.Errorf("job %d lacks its script or its environment", job.Id)
	}
	if !job.environmentDiff().fits(job.environment) {
		return fmt.Errorf("the environment of job %d does not fit its base", job.Id)
	}
	s.storeJob(nil, job)
	return nil
}

// Job returns the record with this id, or nil.
func (t *jobTable) Job(id uint64) *Job { return t.jobs.Get(id) }

// JobCounts returns how many jobs wait, counting each task of an array, and how many hold resources.
func (t *jobTable) JobCounts() (pending, running uint64) {
	return t.pendingTasks, uint64(t.running.Len())
}

// storeJob replaces one version of a job with another, in its table and in every index. Either may be nil.
// The job must not be changed afterwards.
func (s *State) storeJob(old, job *Job) {
	if job == nil {
		s.jobs.Delete(old.Id)
		s.countBlobs(old, -1)
	} else {
		job.compact()
		s.jobs.Set(job.Id, job)
	}
	if old == nil {
		s.countBlobs(job, +1)
	}
	if old.GetState() == pending {
		s.pendingTasks -= uint64(old.TaskCount())
	}
	if job.GetState() == pending {
		s.pendingTasks += uint64(job.TaskCount())
	}
	s.recountUse(old, job)
	s.recountStorage(old, job)
	s.reindexQueue(old, job)
	s.reindexRunning(old, job)
	s.reindexWaiters(old, job)
	s.reindexOwner(old, job)
	s.reindexMembers(old, job)
	table.Reindex(&s.byName, old, job, nameEntryOf)
	table.Reindex(&s.jobTimers, old, job, jobTimer)
	table.Reindex(&s.finished, old, job, s.purgeEntry)
	table.Reindex(&s.duePrologs, old, job, prologEntry)
	table.Reindex(&s.dueEpilogs, old, job, epilogEntry)
	table.Reindex(&s.outbox, old, job, outboxEntry)
}
