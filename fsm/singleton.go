package fsm

import (
	"cmp"
	"hash/maphash"
	"iter"

	"github.com/quorate/quorate/fsm/table"
)

// singletonIndex orders each user's unfinished jobs of one name by submission. A job with a singleton
// dependency may start once it is the first of those.
type singletonIndex struct {
	byName table.Set[nameEntry]
}

// nameEntry has a hash in place of the owner and the name, which keeps it small. Readers compare those themselves.
type nameEntry struct {
	hash, root, job uint64
}

func (a nameEntry) Compare(b nameEntry) int {
	if a.hash != b.hash {
		return cmp.Compare(a.hash, b.hash)
	}
	return cmp.Or(cmp.Compare(a.root, b.root), cmp.Compare(a.job, b.job))
}

// nameSeed differs between controllers. That changes the order of the names in the index, which nothing depends on.
var nameSeed = maphash.MakeSeed()

func ownerAndNameHash(job *Job) uint64 {
	return maphash.String(nameSeed, job.Name) + uint64(job.Owner.Uid)
}

func nameEntryOf(job *Job) (nameEntry, bool) {
	return nameEntry{ownerAndNameHash(job), job.rootID(), job.Id}, !job.State.Finished()
}

// ofSameName yields the unfinished jobs that have a job's owner and name, in order of submission.
func (t *jobTable) ofSameName(job *Job) iter.Seq[*Job] {
	hash := ownerAndNameHash(job)
	return func(yield func(*Job) bool) {
		for entry := range t.byName.From(nameEntry{hash: hash}) {
			if entry.hash != hash {
				return
			}
			other := t.Job(entry.job)
			if other.Owner.Uid == job.Owner.Uid && other.Name == job.Name && !yield(other) {
				return
			}
		}
	}
}

// oldestOfName returns the id of the first unfinished submission with the job's owner and name, or zero.
func (t *jobTable) oldestOfName(job *Job) uint64 {
	for oldest := range t.ofSameName(job) {
		return oldest.rootID()
	}
	return 0
}

// wakeSingletons lets the next submission of a finished job's name go ahead, if it waited for that.
func (t *txn) wakeSingletons(finished *Job) {
	if next := t.oldestOfName(finished); next > finished.rootID() {
		t.wake(finished, News_NEWS_END, finished.singletonTarget(), int64(next), int64(next))
	}
}
