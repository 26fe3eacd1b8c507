package fsm

import (
	"cmp"
	"hash/crc32"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// ownerIndex finds a user's jobs without a look at anybody else's. A filter may give a user by uid or by name, and
// a uid may have had several names. So the index has a run of entries for each uid and name.
type ownerIndex struct {
	byOwner table.Set[ownedJob]
	runs    table.Set[ownerRun]
}

// ownerRun names one run, and is ordered by name. It holds the name's hash, so two names may share a run.
type ownerRun struct{ name, uid uint32 }

func (a ownerRun) Compare(b ownerRun) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.uid, b.uid))
}

// ownedJob is one entry, and is ordered by uid, name and job.
type ownedJob struct {
	ownerRun
	job uint64
}

func (a ownedJob) Compare(b ownedJob) int {
	if a.ownerRun != b.ownerRun {
		return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.name, b.name))
	}
	return cmp.Compare(a.job, b.job)
}

func runOf(owner *rpc.User) ownerRun { return ownerRun{nameHash(owner.Name), owner.Uid} }

// reindexOwner adds a new job, or removes one that has left. A job's owner never changes.
func (x *ownerIndex) reindexOwner(old, job *Job) {
	switch {
	case old == nil:
		x.byOwner.Add(ownedJob{runOf(job.Owner), job.Id})
		if _, known := x.runs.Get(runOf(job.Owner)); !known {
			x.runs.Add(runOf(job.Owner))
		}
	case job == nil:
		run := runOf(old.Owner)
		x.byOwner.Delete(ownedJob{run, old.Id})
		if _, left := x.nextInRun(run, 0); !left {
			x.runs.Delete(run)
		}
	}
}

// nextInRun returns the first entry of a run whose job is not below an id.
func (x *ownerIndex) nextInRun(run ownerRun, from uint64) (ownedJob, bool) {
	entry, found := x.byOwner.Ceiling(ownedJob{run, from})
	return entry, found && entry.ownerRun == run
}

func nameHash(name string) uint32 { return crc32.ChecksumIEEE(bytesOf(name)) }

// LatestJobsOf yields the jobs that a user has submitted under their present name, the latest first.
func (t *jobTable) LatestJobsOf(owner *rpc.User) iter.Seq[*Job] {
	end := ownedJob{runOf(owner), math.MaxUint64}
	return func(yield func(*Job) bool) {
		for entry := range t.byOwner.DownFrom(end) {
			if entry.ownerRun != end.ownerRun || !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

// maxMergedRuns is the most runs for which the index is faster than a walk over all jobs.
const maxMergedRuns = 32

// jobsOfUsers yields jobs in order of id, from an id on. They include all those of some users, who are given by name
// or by uid in digits, and may include others. No users means all.
func (t *jobTable) jobsOfUsers(users []string, from uint64) iter.Seq[*Job] {
	runs := t.runsOf(users)
	if len(users) > 0 && len(runs) <= maxMergedRuns {
		return t.mergeRuns(runs, from)
	}
	return func(yield func(*Job) bool) {
		for _, job := range t.jobs.From(from) {
			if !yield(job) {
				return
			}
		}
	}
}

// runsOf returns each run that may be one of some users'.
func (x *ownerIndex) runsOf(users []string) (runs []ownerRun) {
	for _, user := range users {
		name := nameHash(user)
		for run := range x.runs.From(ownerRun{name: name}) {
			if run.name != name {
				break
			}
			runs = append(runs, run)
		}
		uid, err := strconv.ParseUint(user, 10, 32)
		if err != nil {
			continue
		}
		entry, found := x.byOwner.Ceiling(ownedJob{ownerRun: ownerRun{uid: uint32(uid)}})
		for found && entry.uid == uint32(uid) {
			runs = append(runs, entry.ownerRun)
			entry, found = x.byOwner.Ceiling(ownedJob{entry.ownerRun, math.MaxUint64})
		}
	}
	slices.SortFunc(runs, ownerRun.Compare)
	return slices.Compact(runs)
}

// mergeRuns yields the jobs of some runs in order of id, from an id on.
func (t *jobTable) mergeRuns(runs []ownerRun, from uint64) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		var heads []ownedJob // the next entry of each run that has one, in order of job
		push := func(run ownerRun, from uint64) {
			if entry, found := t.nextInRun(run, from); found {
				at, _ := slices.BinarySearchFunc(heads, entry, func(a, b ownedJob) int { return cmp.Compare(a.job, b.job) })
				heads = slices.Insert(heads, at, entry)
			}
		}
		for _, run := range runs {
			push(run, from)
		}
		for len(heads) > 0 {
			head := heads[0]
			if !yield(t.Job(head.job)) {
				return
			}
			heads = slices.Delete(heads, 0, 1)
			push(head.ownerRun, head.job+1)
		}
	}
}
