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

// partOfField has the part of each field, by its number.
var partOfField = func() map[protowire.Number]specPart {
	parts := map[protowire.Number]specPart{}
	for part, names := range [specParts][]protoreflect.Name{
		shapePart: {
			"partitions", "resources", "account", "qos", "nice", "rule_outcome", "admitted_size",
			"array", "allocation", "no_requeue", "requeue_limits", "mail_events",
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
	specNameField, specCommentField = specFieldNumber("name"), specFieldNumber("comment")
	specBeginField, specArrayField  = specFieldNumber("begin_time"), specFieldNumber("array")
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

// cutSpec cuts an encoded specification into its parts.
func cutSpec(encoded []byte) (parts [specParts][]byte) {
	var sizes [specParts]int
	isArray := false
	for field := range wireFields(encoded) {
		sizes[partOfField[field.number]] += len(field.whole)
		isArray = isArray || field.number == specArrayField
	}
	shareOwn := isArray || sizes[ownPart] > maxOwnPart
	for part, size := range sizes {
		parts[part] = make([]byte, 0, size)
	}
	for field := range wireFields(encoded) {
		part := partOfField[field.number]
		if part == ownPart && shareOwn && !staysOwn(field.number) {
			part = launchPart
		}
		parts[part] = append(parts[part], field.whole...)
	}
	return parts
}

// setEncodedSpec gives an edited job a specification, and the difference of its environment. That is an encoded
// JobRecord with only that field, or empty.
func (j *Job) setEncodedSpec(encoded, environmentDiff []byte) (err error) {
	parts := cutSpec(encoded)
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

// AppendSpec appends the job's specification, encoded.
func (j *Job) AppendSpec(to []byte) []byte {
	ownSpec, _ := j.ownParts()
	var dependencies []byte
	if j.dependencies != nil {
		dependencies = bytesOf(j.dependencies.encoded)
	}
	parts := [...][]byte{bytesOf(j.Shape.encoded), bytesOf(j.launch.encoded), dependencies, ownSpec}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	return joinFields(slices.Grow(to, size), parts[:]...)
}

// Spec returns what was asked for, without an array's indexes. It decodes a new copy, which the caller may change.
// Its cost grows with the job's arguments and dependencies, so a loop should read Name, Shape and Dependencies instead.
func (j *Job) Spec() *rpc.JobSpec { return mustDecode(j.AppendSpec(nil), new(rpc.JobSpec)) }

// SpecForRules returns the part of the specification that submit rules can see, and decodes nothing to do so. The
// caller must not change what it points to.
func (j *Job) SpecForRules() *rpc.JobSpec {
	s := j.Shape
	return &rpc.JobSpec{
		Name: j.Name, Comment: stringOf(j.ownField(specCommentField)), Partitions: s.Partitions, Resources: s.Resources,
		Account: s.Account, Qos: s.QOS, Nice: s.Nice, Allocation: s.allocation, Array: s.array, RuleOutcome: s.ruleOutcome,
	}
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
