package fsm

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm/intern"
	"github.com/quorate/quorate/rpc"
)

// In memory, a job's rpc.JobSpec is cut into parts, by who reads each field and how many jobs have the same value:
//
//   - The shape has what the scheduler and Apply read. It is decoded, and shared by all jobs that agree in it.
//   - The dependencies are decoded too, and shared by the tasks of an array.
//   - The job's own part has what usually differs from job to job. It stays encoded.
//   - The launch data has everything else, which only a node or a full listing needs. It stays encoded, and is
//     shared. So a new field of JobSpec needs no change here, unless the scheduler reads it. Nor does one of Resources.

// specPart is one of the parts.
type specPart uint8

const (
	launchPart specPart = iota
	shapePart
	dependenciesPart
	ownPart
	specParts // their number
)

// partOfField has the part of each field, by its number. A field beyond its end is launch data.
var partOfField = func() (parts [256]specPart) {
	for part, names := range [specParts][]protoreflect.Name{
		shapePart: {
			"partitions", "resources", "account", "qos", "nice", "priority", "rule_outcome", "admitted_size",
			"array", "allocation", "no_requeue", "requeue_limits", "mail_events", "auto_resume", "no_kill",
		},
		dependenciesPart: {"dependencies"},
		ownPart:          {"name", "comment", "begin_time", "arguments", "submit_line"},
	} {
		for _, name := range names {
			parts[specFieldNumber(name)] = specPart(part)
		}
	}
	return parts
}()

var (
	specNameField, specCommentField         = specFieldNumber("name"), specFieldNumber("comment")
	specBeginField, specArrayField          = specFieldNumber("begin_time"), specFieldNumber("array")
	specArgumentsField, specSubmitLineField = specFieldNumber("arguments"), specFieldNumber("submit_line")
)

func specFieldNumber(name protoreflect.Name) protowire.Number {
	return new(rpc.JobSpec).ProtoReflect().Descriptor().Fields().ByName(name).Number()
}

// maxOwnPart is the size of a job's own part, in bytes, above which it pays to look for a job that has the same
// arguments and submit line. Those then go into the launch data. So do an array's, since each task gets a record.
const maxOwnPart = 256

// staysOwn reports whether a field is in the own part whatever its size, so that ownField finds it.
func staysOwn(number protowire.Number) bool {
	return number == specNameField || number == specCommentField || number == specBeginField
}

// launchData is an encoded rpc.JobSpec with the fields that are in no other part.
type launchData struct{ encoded string }

// dependencyList is a job's dependencies, and an encoded rpc.JobSpec that has only those.
type dependencyList struct {
	*rpc.Dependencies
	encoded string
}

// The values that jobs share.
var (
	owners          intern.Pool[rpc.User]
	shapes          intern.Pool[Shape]
	launches        intern.Pool[launchData]
	dependencyLists intern.Pool[dependencyList]
)

func decodeOwner(encoded string) (*rpc.User, error) {
	owner := new(rpc.User)
	return owner, proto.Unmarshal(bytesOf(encoded), owner)
}

func decodeLaunchData(encoded string) (*launchData, error) {
	return &launchData{encoded}, proto.Unmarshal(bytesOf(encoded), new(rpc.JobSpec))
}

func decodeDependencies(encoded string) (*dependencyList, error) {
	spec := new(rpc.JobSpec)
	err := proto.Unmarshal(bytesOf(encoded), spec)
	return &dependencyList{spec.Dependencies, encoded}, err
}

// specBuffer has room for the parts of most specifications, so that cutting one allocates nothing.
type specBuffer [specParts][512]byte

// cut cuts an encoded specification into its parts.
func (b *specBuffer) cut(encoded []byte) (parts [specParts][]byte, err error) {
	for part := range parts {
		parts[part] = b[part][:0]
	}
	isArray := false
	for len(encoded) > 0 {
		field, rest := cutField(encoded)
		if field.number == 0 {
			return parts, errMalformed
		}
		part := launchPart
		if int(field.number) < len(partOfField) {
			part = partOfField[field.number]
		}
		parts[part], encoded = append(parts[part], field.whole...), rest
		isArray = isArray || field.number == specArrayField
	}
	if isArray || len(parts[ownPart]) > maxOwnPart {
		// It gets copies, or else the compiler would put the buffer on the heap for every job.
		parts[ownPart], parts[launchPart] = shareOwn(string(parts[ownPart]), string(parts[launchPart]))
	}
	return parts, nil
}

// shareOwn moves what it can from a job's own part to its launch data.
func shareOwn(own, launch string) (newOwn, newLaunch []byte) {
	var moved []byte
	for field := range wireFields(bytesOf(own)) {
		if staysOwn(field.number) {
			newOwn = append(newOwn, field.whole...)
		} else {
			moved = append(moved, field.whole...)
		}
	}
	return newOwn, joinFields(make([]byte, 0, len(launch)+len(moved)), bytesOf(launch), moved)
}

// setEncodedSpec gives an edited job a specification, and the difference of its environment. That is an encoded
// JobRecord with only that field, or empty.
func (j *Job) setEncodedSpec(encoded, environmentDiff []byte) error {
	parts, err := new(specBuffer).cut(encoded)
	if err != nil {
		return err
	}
	j.Shape, err = shapes.Get(parts[shapePart], decodeShape)
	if err != nil {
		return err
	}
	j.launch, err = launches.Get(parts[launchPart], decodeLaunchData)
	if err != nil {
		return err
	}
	j.dependencies = nil
	if len(parts[dependenciesPart]) > 0 {
		j.dependencies, err = dependencyLists.Get(parts[dependenciesPart], decodeDependencies)
		if err != nil {
			return err
		}
	}
	j.own = string(append(appendField(nil, recordSpecField, parts[ownPart]), environmentDiff...))
	j.Name = stringOf(j.ownField(specNameField))
	return nil
}

// ownField returns the content of a field of the specification for which staysOwn holds, or nil if it is unset.
func (j *Job) ownField(number protowire.Number) []byte {
	ownSpec, _ := j.ownParts()
	for field := range wireFields(ownSpec) {
		if field.number == number {
			return field.content
		}
	}
	return nil
}

// beginTime returns the time before which the job asked not to start, or zero.
func (j *Job) beginTime() int64 {
	return Nanos(mustDecode(j.ownField(specBeginField), new(timestamppb.Timestamp)))
}

// ownParts returns the job's own part of its specification, and the difference of its environment.
func (j *Job) ownParts() (spec, environmentDiff []byte) {
	field, rest := cutField(bytesOf(j.own))
	return field.content, rest
}

// setSpec gives an edited job another specification.
func (j *Job) setSpec(spec *rpc.JobSpec) {
	_, environmentDiff := j.ownParts()
	j.mustSetSpec(spec, environmentDiff)
}

// mustSetSpec is setEncodedSpec for a specification from a command, which has been decoded once already.
func (j *Job) mustSetSpec(spec *rpc.JobSpec, environmentDiff []byte) {
	must(j.setEncodedSpec(mustEncode(nil, spec), environmentDiff))
}

// sharedOwner returns the one copy of a user that jobs share.
func sharedOwner(owner *rpc.User) *rpc.User {
	shared, err := owners.Get(mustEncode(nil, owner), decodeOwner)
	must(err)
	return shared
}

// encodedParts returns the parts of the job's specification, each as an encoded rpc.JobSpec.
func (j *Job) encodedParts() (parts [specParts][]byte) {
	parts[shapePart], parts[launchPart] = bytesOf(j.Shape.encoded), bytesOf(j.launch.encoded)
	parts[ownPart], _ = j.ownParts()
	if j.dependencies != nil {
		parts[dependenciesPart] = bytesOf(j.dependencies.encoded)
	}
	return parts
}

// appendSpec appends the job's specification, with the bytes that protobuf itself would write.
func (j *Job) appendSpec(to []byte) []byte {
	parts := j.encodedParts()
	return joinFields(to, parts[:]...)
}

// EncodedSpec returns the job's specification, encoded. Its fields are not in order, which no decoder minds.
func (j *Job) EncodedSpec() []byte {
	parts := j.encodedParts()
	return slices.Concat(parts[:]...)
}

// WithoutArguments returns an encoded specification less the arguments and the submit line, which other users may not read.
func WithoutArguments(encoded []byte) []byte {
	public := make([]byte, 0, min(len(encoded), LeastShared))
	for field := range wireFields(encoded) {
		if field.number != specArgumentsField && field.number != specSubmitLineField {
			public = append(public, field.whole...)
		}
	}
	return public
}

// Spec returns what was asked for, without an array's indexes. It decodes a new copy, which the caller may change.
// Its cost grows with the job's arguments and dependencies, so a loop should read Name, Shape and Dependencies instead.
func (j *Job) Spec() *rpc.JobSpec { return mustDecode(j.EncodedSpec(), new(rpc.JobSpec)) }

// SpecForRules returns the part of the specification that submit rules can see, and decodes nothing to do so. The
// caller must not change what it points to.
func (j *Job) SpecForRules() *rpc.JobSpec {
	s := j.Shape
	return &rpc.JobSpec{
		Name: j.Name, Comment: stringOf(j.ownField(specCommentField)), Partitions: s.Partitions, Resources: s.Resources,
		Account: s.Account, Qos: s.QOS, Nice: s.Nice, Allocation: s.allocation, Array: s.array, RuleOutcome: s.ruleOutcome,
		NoRequeue: s.NoRequeue, WorkDir: j.workDir(),
	}
}

var specWorkDirField = specFieldNumber("work_dir")

func (j *Job) workDir() []byte {
	for field := range wireFields(bytesOf(j.launch.encoded)) {
		if field.number == specWorkDirField {
			return field.content
		}
	}
	return nil
}

// Dependencies returns the dependencies of a job that may be nil, or nil. They are shared.
func (j *Job) Dependencies() *rpc.Dependencies {
	if j == nil || j.dependencies == nil {
		return nil
	}
	return j.dependencies.Dependencies
}

// SpecKey can key a map. Two jobs that have the same key have the same owner and specification.
type SpecKey struct {
	owner        *rpc.User
	shape        *Shape
	launch       *launchData
	dependencies *dependencyList
	own          string
}

// SpecKey returns the key of the job's owner and specification.
func (j *Job) SpecKey() SpecKey {
	ownSpec, _ := j.ownParts()
	return SpecKey{j.Owner, j.Shape, j.launch, j.dependencies, stringOf(ownSpec)}
}
