package fsm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// Jobs share the large parts of their records in memory, so a record that spelled them out would make an array's
// snapshot and history grow as tasks times arguments. From cluster version 2, a record names each large part by its hash.

const (
	// LeastShared is the size in bytes from which a part is worth sharing.
	LeastShared = 1 << 10
	// leastSharedGroups is about as many of an owner's groups.
	leastSharedGroups = 32
	// leastStepsApart is the size in bytes from which a job's steps are worth a read of their own.
	leastStepsApart = 64 << 10
)

// A Packer encodes a series of jobs, and gives the content of each shared part once.
type Packer struct {
	shares  bool
	encoder jobEncoder
	refs    map[any]*SharedPart // by the pointer that jobs share, so that no part is hashed twice
	given   map[string]bool     // by key
}

// NewPacker returns a packer of this state's jobs. At cluster version 1 it shares nothing.
func (s *State) NewPacker() *Packer {
	return &Packer{shares: s.ClusterVersion() > 1, refs: map[any]*SharedPart{}, given: map[string]bool{}}
}

// share returns a reference to a part. The first reference to some content has that content too.
func (p *Packer) share(kind PartKind, pointer any, content func() []byte) *SharedPart {
	if ref := p.refs[pointer]; ref != nil {
		return ref
	}
	part := &SharedPart{Kind: kind, Content: content()}
	part.Key = part.hash()
	ref := part.ref()
	p.refs[pointer] = ref
	if p.given[stringOf(ref.Key)] {
		return ref
	}
	p.given[stringOf(ref.Key)] = true
	return part
}

func (p *SharedPart) ref() *SharedPart { return &SharedPart{Kind: p.Kind, Key: p.Key} }

func (p *SharedPart) hash() []byte {
	hash := sha256.New()
	hash.Write([]byte{byte(p.Kind)})
	hash.Write(p.Content)
	return hash.Sum(nil)
}

// strip returns a job without its large parts, and those parts.
func (p *Packer) strip(job *Job) (*Job, []*SharedPart) {
	if !p.shares {
		return job, nil
	}
	var parts []*SharedPart
	take := func(kind PartKind, pointer any, content func() []byte) *Job {
		if len(parts) == 0 {
			job = job.edit()
		}
		parts = append(parts, p.share(kind, pointer, content))
		return job
	}
	if owner := job.Owner; len(owner.Groups) >= leastSharedGroups {
		take(PartKind_PART_KIND_OWNER, owner, func() []byte { return mustEncode(nil, owner) }).Owner = new(rpc.User)
	}
	shape, launch := job.Shape, job.launch
	if len(shape.encoded) >= LeastShared {
		take(PartKind_PART_KIND_SHAPE, shape, func() []byte { return bytesOf(shape.encoded) }).Shape = new(Shape)
	}
	// Only with its shape would the launch data be cut from a specification as it was before.
	if len(launch.encoded) >= LeastShared || launch.encoded != "" && job.Shape != shape {
		take(PartKind_PART_KIND_LAUNCH, launch, func() []byte { return bytesOf(launch.encoded) }).launch = new(launchData)
	}
	if list := job.dependencies; list != nil && len(list.encoded) >= LeastShared {
		take(PartKind_PART_KIND_DEPENDENCIES, list, func() []byte { return bytesOf(list.encoded) }).dependencies = nil
	}
	if states := job.DependencyStates; len(states) >= LeastShared {
		take(PartKind_PART_KIND_DEPENDENCY_STATES, &states[0], func() []byte { return states }).DependencyStates = nil
	}
	return job, parts
}

// appendRecord appends a job's record for a snapshot.
func (p *Packer) appendRecord(to []byte, job *Job) []byte {
	job, parts := p.strip(job)
	to = p.encoder.append(to, job, true)
	if len(parts) == 0 {
		return to
	}
	return mustEncode(to, &JobRecord{Shared: parts})
}

// Pack returns those of an archive's shared parts that have not been given yet, and then the archive.
func (p *Packer) Pack(archive *Archive) (items []*BackupPart) {
	job, parts := p.strip(archive.Job)
	steps := mustEncode(nil, &ArchiveRecord{Steps: archive.Steps})
	if p.shares && len(steps) >= leastStepsApart {
		parts = append(parts, p.share(PartKind_PART_KIND_STEPS, archive.Job, func() []byte { return steps }))
		steps = nil
	}
	for i, part := range parts {
		if part.Content != nil {
			items, parts[i] = append(items, &BackupPart{Item: &BackupPart_Shared{Shared: part}}), part.ref()
		}
	}
	// An environment may hold secrets, so no part of it is in the history.
	record := mustEncode(p.encoder.append(nil, job, false), &JobRecord{Shared: parts})
	encoded := append(mustEncode(appendField(nil, archiveJobField, record), &ArchiveRecord{Array: archive.Array}), steps...)
	return append(items, &BackupPart{Item: &BackupPart_Archive{Archive: encoded}})
}

// An Unpacker decodes a series of jobs, and each part that they share once. Its zero value is ready.
type Unpacker struct {
	// Load returns the content of a part that a record only names.
	Load func(key []byte) ([]byte, error)
	// Skip has the kinds of parts that the reader does not need. Jobs then lack those, at least where they are large.
	Skip []PartKind

	setters map[string]func(*Archive) // by key
}

// ErrMissingPart means that a job names a shared part which is not there.
var ErrMissingPart = errors.New("a part of a job is missing")

// restore gives a job the parts that its record names.
func (u *Unpacker) restore(archive *Archive) error {
	for _, part := range archive.Shared {
		if slices.Contains(u.Skip, part.Kind) {
			continue
		}
		set, err := u.setter(part)
		if err != nil {
			return fmt.Errorf("job %d: %w", archive.Job.Id, err)
		}
		set(archive)
	}
	return nil
}

func (u *Unpacker) setter(part *SharedPart) (set func(*Archive), err error) {
	if set := u.setters[stringOf(part.Key)]; set != nil {
		return set, nil
	}
	content := part.Content
	if content == nil && u.Load != nil {
		content, err = u.Load(part.Key)
		if err != nil {
			return nil, err
		}
	}
	if content == nil {
		return nil, ErrMissingPart
	}
	set, err = decodePart(part.Kind, content)
	if err != nil || part.Kind == PartKind_PART_KIND_STEPS { // no other job has the same steps
		return set, err
	}
	if u.setters == nil {
		u.setters = map[string]func(*Archive){}
	}
	u.setters[string(part.Key)] = set
	return set, nil
}

// Forget frees the parts that have been decoded.
func (u *Unpacker) Forget() { clear(u.setters) }

// decodePart returns a function that gives a job the part.
func decodePart(kind PartKind, content []byte) (func(*Archive), error) {
	switch kind {
	case PartKind_PART_KIND_OWNER:
		owner, err := owners.Get(content, decodeOwner)
		return func(a *Archive) { a.Job.Owner = owner }, err
	case PartKind_PART_KIND_SHAPE:
		shape, err := shapes.Get(content, decodeShape)
		return func(a *Archive) { a.Job.Shape = shape }, err
	case PartKind_PART_KIND_LAUNCH:
		launch, err := launches.Get(content, decodeLaunchData)
		return func(a *Archive) { a.Job.launch = launch }, err
	case PartKind_PART_KIND_DEPENDENCIES:
		list, err := dependencyLists.Get(content, decodeDependencies)
		return func(a *Archive) { a.Job.dependencies = list }, err
	case PartKind_PART_KIND_DEPENDENCY_STATES:
		return func(a *Archive) { a.Job.DependencyStates = content }, nil
	case PartKind_PART_KIND_STEPS:
		record := new(ArchiveRecord)
		err := proto.Unmarshal(content, record)
		return func(a *Archive) { a.Steps = record.Steps }, err
	default:
		return nil, fmt.Errorf("a part of a job is of the unknown kind %d", kind)
	}
}

// Check fails unless the part has the content that its key stands for, and that can be read.
func (p *SharedPart) Check() error {
	if len(p.Content) == 0 || !bytes.Equal(p.Key, p.hash()) {
		return errors.New("a part of a job does not match its key")
	}
	_, err := decodePart(p.Kind, p.Content)
	return err
}

// CheckArchive fails unless an encoded ArchiveRecord can be read, and names only parts that are there.
func CheckArchive(encoded []byte, has func(key []byte) bool) error {
	archive, err := new(Unpacker).decode(encoded)
	if err == nil && slices.ContainsFunc(archive.Shared, func(part *SharedPart) bool { return !has(part.Key) }) {
		return ErrMissingPart
	}
	return err
}

// SpecParts returns the parts of the job's specification, each as an encoded rpc.JobSpec. Jobs that share a part
// return the same memory, which the caller must not change.
func (j *Job) SpecParts() (own, shape, launch, dependencies []byte) {
	parts := j.encodedParts()
	return parts[ownPart], parts[shapePart], parts[launchPart], parts[dependenciesPart]
}
