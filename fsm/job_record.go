package fsm

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// The numbers of the fields that are moved between a Job and its encoding without being decoded.
const (
	recordSpecField            protowire.Number = 2
	recordOwnerField           protowire.Number = 3
	recordEventsField          protowire.Number = 16
	recordEnvironmentDiffField protowire.Number = 26

	archiveJobField   protowire.Number = 1
	archiveStepsField protowire.Number = 3
)

// jobEncoder turns jobs into encoded JobRecords. It reuses its memory from one to the next.
type jobEncoder struct {
	record                JobRecord
	decoded, spec, nested []byte
}

// append appends a job's record. Without withEnvironment, it leaves out the difference of the environment.
func (e *jobEncoder) append(to []byte, j *Job, withEnvironment bool) []byte {
	e.record = JobRecord{
		Id: j.Id, Owner: j.Owner, Script: j.script.Hash, Environment: j.environment.Hash, ArrayId: j.ArrayId, Tasks: j.Tasks,
		State: j.State, EndReason: j.EndReason, Hold: j.Hold, InDoubt: j.InDoubt, CancelledBy: j.CancelledBy,
		SubmitTime: j.SubmitTime, EligibleTime: j.EligibleTime, EndTime: j.EndTime, NotBefore: j.NotBefore, DelayedUntil: j.DelayedUntil,
		Attempts: j.Attempts, Run: j.Run, Retry: j.Retry, Claim: j.Claim, Steps: j.Steps,
		DependencyStates: j.DependencyStates, HistoryIndex: j.HistoryIndex, SpecialExit: j.specialExit,
	}
	e.decoded = mustEncode(e.decoded[:0], &e.record)
	e.nested = j.appendSpec(e.nested[:0])
	e.spec = appendField(e.spec[:0], recordSpecField, e.nested)
	_, environmentDiff := j.ownParts()
	if !withEnvironment {
		environmentDiff = nil
	}
	return joinFields(to, e.decoded, e.spec, bytesOf(j.events), environmentDiff)
}

// decodeJob reads an encoded JobRecord. The job's script and environment have only their hashes, and it lacks
// the shared parts that are returned. It checks the parts that stay encoded too, so that reading them later cannot fail.
func decodeJob(encoded []byte) (*Job, []*SharedPart, error) {
	var spec, owner, environmentDiff []byte
	var buffers [2][512]byte
	events, rest := buffers[0][:0], buffers[1][:0]
	for len(encoded) > 0 {
		field, after := cutField(encoded)
		switch field.number {
		case 0:
			return nil, nil, errMalformed
		case recordSpecField:
			spec = merge(spec, field.content)
		case recordOwnerField:
			owner = merge(owner, field.content)
		case recordEventsField:
			events = append(events, field.whole...)
		case recordEnvironmentDiffField:
			environmentDiff = append(environmentDiff, field.whole...)
		default:
			rest = append(rest, field.whole...)
		}
		encoded = after
	}
	if spec == nil || owner == nil {
		return nil, nil, errors.New("a job is malformed: it has no owner or no specification")
	}

	job := &Job{events: string(events), jobExtras: new(jobExtras)}
	err := job.setEncodedSpec(spec, environmentDiff)
	if err != nil {
		return nil, nil, err
	}
	job.Owner, err = owners.Get(owner, decodeOwner)
	if err != nil {
		return nil, nil, err
	}
	r := new(JobRecord)
	if err := proto.Unmarshal(slices.Concat(rest, bytesOf(job.own), events), r); err != nil {
		return nil, nil, err
	}
	job.Id, job.State, job.Hold, job.SubmitTime, job.EligibleTime = r.Id, r.State, r.Hold, r.SubmitTime, r.EligibleTime
	job.script, job.environment = &Blob{Hash: r.Script}, &Blob{Hash: r.Environment}
	*job.jobExtras = jobExtras{
		ArrayId: r.ArrayId, Tasks: r.Tasks,
		dependencies: job.dependencies, DependencyStates: r.DependencyStates, NotBefore: r.NotBefore, DelayedUntil: r.DelayedUntil,
		Attempts: r.Attempts, Run: r.Run, Retry: r.Retry, Claim: r.Claim, Steps: r.Steps, InDoubt: r.InDoubt,
		EndReason: r.EndReason, EndTime: r.EndTime, CancelledBy: r.CancelledBy, HistoryIndex: r.HistoryIndex, specialExit: r.SpecialExit,
	}
	return job, r.Shared, nil
}

// Archive is a finished job with everything that belongs to it, as the history has it. On disk it is an ArchiveRecord.
type Archive struct {
	Job   *Job   // without its script or its environment
	Array *Array // without the counts that change
	Steps []*rpc.Step
	// Shared has the parts that its record names, if it was read from one.
	Shared []*SharedPart
}

// Unpack reads an encoded ArchiveRecord. The result shares no memory with the encoding.
func (u *Unpacker) Unpack(encoded []byte) (*Archive, error) {
	archive, err := u.decode(encoded)
	if err != nil {
		return nil, err
	}
	return archive, u.restore(archive)
}

// decode is Unpack without the shared parts.
func (u *Unpacker) decode(encoded []byte) (*Archive, error) {
	var encodedJob, rest []byte
	skipsSteps := slices.Contains(u.Skip, PartKind_PART_KIND_STEPS)
	for len(encoded) > 0 {
		field, after := cutField(encoded)
		switch {
		case field.number == 0:
			return nil, errMalformed
		case field.number == archiveJobField:
			encodedJob = merge(encodedJob, field.content)
		case field.number != archiveStepsField || !skipsSteps:
			rest = append(rest, field.whole...)
		}
		encoded = after
	}
	record := new(ArchiveRecord)
	if err := proto.Unmarshal(rest, record); err != nil {
		return nil, err
	}
	job, shared, err := decodeJob(encodedJob)
	if err != nil {
		return nil, err
	}
	return &Archive{Job: job, Array: record.Array, Steps: record.Steps, Shared: shared}, nil
}
