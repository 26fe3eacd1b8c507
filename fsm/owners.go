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
	runs    table.Set[countedRun]
}

// ownerRun names one run, and is ordered by name. It holds the name's hash, so two names may share a run.
type ownerRun struct{ name, uid uint32 }

func (a ownerRun) Compare(b ownerRun) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.uid, b.uid))
}

// countedRun is a run and the number of its entries.
type countedRun struct {
	ownerRun
	jobs int
}

func (a countedRun) Compare(b countedRun) int { return a.ownerRun.Compare(b.ownerRun) }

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
		x.countInRun(runOf(job.Owner), +1)
	case job == nil:
		x.byOwner.Delete(ownedJob{runOf(old.Owner), old.Id})
		x.countInRun(runOf(old.Owner), -1)
	}
}

func (x *ownerIndex) countInRun(run ownerRun, change int) {
	counted := countedRun{run, x.lengthOf(run) + change}
	if counted.jobs > 0 {
		x.runs.Add(counted)
	} else {
		x.runs.Delete(counted)
	}
}

func (x *ownerIndex) lengthOf(run ownerRun) int {
	counted, _ := x.runs.Get(countedRun{ownerRun: run})
	return counted.jobs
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

// The index is faster than a walk over all jobs for at most maxMergedRuns runs. Finding a job through it costs about as
// much as lookupCost steps of that walk.
const maxMergedRuns, lookupCost = 32, 4

// jobsOfUsers yields jobs in order of id, from an id on. They include all those of some users, who are given by name
// or by uid in digits, and may include others. No users means all.
func (t *jobTable) jobsOfUsers(users []string, from uint64) iter.Seq[*Job] {
	runs, owned := t.runsOf(users), 0
	for _, run := range runs {
		owned += t.lengthOf(run)
	}
	if len(users) > 0 && len(runs) <= maxMergedRuns && owned*lookupCost <= t.jobs.Len() {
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
		for run := range x.runs.From(countedRun{ownerRun: ownerRun{name: name}}) {
			if run.name != name {
				break
			}
			runs = append(runs, run.ownerRun)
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
