package fsm

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// storageIndex counts the bytes that each user's jobs, steps and answers take up, for the quota user_storage.
//
// The counts follow from the records, so a restored state has the same. They are estimates of memory, and since Apply
// refuses by them, they may change only with the cluster version.
type storageIndex struct {
	storage table.Map[uint32, storageUse] // by uid
	held    table.Set[heldValue]
}

// What a thing takes up beside its text, with its entries in the indexes.
const (
	recordBytes     = 384
	shapeBytes      = 800
	rangeBytes      = 56
	conditionBytes  = 128 // in a list that jobs share
	waiterBytes     = 64  // for each job, while it waits
	attemptBytes    = 400
	allocationBytes = 160
	resizeBytes     = 192
	signalBytes     = 64
	stepBytes       = 512
	answerBytes     = 128
	deferredBytes   = 128

	// leastHeld is the size above which a part that jobs share is counted once for each user. A smaller one is counted for
	// each job, which saves an entry in the index.
	leastHeld = 512
)

type storageUse struct {
	bytes int64
	// longAnswers is the part of bytes that is in answers longer than shortAnswer.
	longAnswers int64
}

// heldValue is a value that some of a user's jobs share. It counts once, whatever other users have it too.
type heldValue struct {
	uid  uint32
	jobs int32
	key  string
}

func (a heldValue) Compare(b heldValue) int {
	if a.uid != b.uid || len(a.key) != len(b.key) {
		return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(len(a.key), len(b.key)))
	}
	return strings.Compare(a.key, b.key)
}

// sharedValue is one of the values that a job may share.
type sharedValue struct {
	key   string
	bytes int
}

func (j *Job) sharedValues() (values [5]sharedValue) {
	if j == nil {
		return values
	}
	values[0] = sharedValue{stringOf(j.script.Hash), len(j.script.Content)}
	values[1] = sharedValue{stringOf(j.environment.Hash), len(j.environment.Content)}
	values[2] = sharedValue{j.launch.encoded, len(j.launch.encoded)}
	values[3] = sharedValue{j.Shape.encoded, shapeBytes + 3*len(j.Shape.encoded)} // It is also kept decoded, and in its groups' keys.
	if j.dependencies != nil {
		values[4] = sharedValue{j.dependencies.encoded, len(j.dependencies.encoded) + conditionBytes*len(j.conditions())}
	}
	return values
}

// ownBytes returns what a job, which may be nil, takes up beside its shared values and its steps.
func (j *Job) ownBytes() int {
	if j == nil {
		return 0
	}
	size := recordBytes + len(j.own) + len(j.events) + rangeBytes*len(j.Tasks) + len(j.DependencyStates) + signalBytes*len(j.GetRun().GetSignals())
	if j.waits() {
		size += waiterBytes * len(j.DependencyStates)
	}
	for _, attempt := range j.Attempts {
		size += attemptBytes + allocationBytes*len(attempt.Allocations) + resizeBytes*len(attempt.Resizes)
	}
	return size
}

func bytesOfStep(step *rpc.Step) int64 {
	if step == nil {
		return 0
	}
	return stepBytes + int64(proto.Size(step)+stepBytes/4*len(step.Placement.GetTasks()))
}

// recountStorage keeps the counts in step with a change of a job. Either version may be nil.
func (x *storageIndex) recountStorage(old, job *Job) {
	uid := cmp.Or(job, old).Owner.Uid
	change := job.ownBytes() - old.ownBytes()
	before, after := old.sharedValues(), job.sharedValues()
	for i := range before {
		if before[i] != after[i] {
			change += x.hold(uid, after[i], +1) + x.hold(uid, before[i], -1)
		}
	}
	x.addStorage(uid, storageUse{bytes: int64(change)})
}

// hold adds or removes one job's use of a value, and returns how that changes its user's bytes.
func (x *storageIndex) hold(uid uint32, value sharedValue, change int) int {
	if value.bytes <= leastHeld {
		return change * value.bytes
	}
	held, known := x.held.Get(heldValue{uid: uid, key: value.key})
	held = heldValue{uid, held.jobs + int32(change), cmp.Or(held.key, value.key)}
	if held.jobs == 0 {
		x.held.Delete(held)
		return -value.bytes
	}
	x.held.Add(held)
	if known {
		return 0
	}
	return value.bytes
}

func (x *storageIndex) addStorage(uid uint32, change storageUse) {
	if change != (storageUse{}) {
		use := x.storage.Get(uid)
		table.SetOrDelete(&x.storage, uid, storageUse{use.bytes + change.bytes, use.longAnswers + change.longAnswers})
	}
}

// Storage returns how many bytes a user's jobs and requests take up.
func (x *storageIndex) Storage(uid uint32) int64 { return x.storage.Get(uid).bytes }

// MostStorage returns the highest Storage of any user.
func (x *storageIndex) MostStorage() (most int64) {
	for use := range x.storage.Values() {
		most = max(most, use.bytes)
	}
	return most
}

// StorageQuota returns how many bytes a user's jobs and requests may take up.
func (t *headerTable) StorageQuota() int64 {
	return cmp.Or(int64(t.Config().GetUserStorage())<<20, limits.UserStorage)
}

func (s *State) atQuota(uid uint32) bool { return s.Storage(uid) >= s.StorageQuota() }

// CheckStorageOf refuses a user who has reached the quota a change that adds to their jobs. An administrator is not refused.
func (s *State) CheckStorageOf(actor *Actor) *rpc.Failure {
	if actor.GetAdmin() || !s.atQuota(actor.GetUid()) {
		return nil
	}
	return s.refuseStorage(actor.GetUid(), actor.GetName(), "")
}

// CheckStorage refuses a job that would take its owner past the quota. The command's blobs must have their content.
func (s *State) CheckStorage(owner *rpc.User, cmd *Submit) *rpc.Failure {
	const mostOfAJob = 8 * limits.Message
	if s.Storage(owner.Uid)+mostOfAJob < s.StorageQuota() {
		return nil
	}
	job := newJob(cmd, 0)
	job.Owner, job.script, job.environment = owner, cmd.Script, cmd.Environment
	return s.checkStorage(job)
}

func (s *State) checkStorage(job *Job) *rpc.Failure {
	uid, wanted := job.Owner.Uid, job.ownBytes()
	for _, value := range job.sharedValues() {
		if value.bytes <= leastHeld {
			wanted += value.bytes
		} else if _, known := s.held.Get(heldValue{uid: uid, key: value.key}); !known {
			wanted += value.bytes
		}
	}
	if s.Storage(uid)+int64(wanted) <= s.StorageQuota() {
		return nil
	}
	return s.refuseStorage(uid, job.Owner.Name, ", and this job needs "+units.FormatBytes(int64(wanted)))
}

func (s *State) refuseStorage(uid uint32, name, wanted string) *rpc.Failure {
	return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("",
		"the jobs and requests of %s take up %s in the controllers%s; user_storage allows each user %s. "+
			"Cancel some jobs, or ask an administrator to raise it. A job counts until min_job_age after its end, and a request for an hour",
		name, units.FormatBytes(s.Storage(uid)), wanted, units.FormatBytes(s.StorageQuota()))
}
