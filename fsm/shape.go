package fsm

import (
	"crypto/sha256"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// Shape is the part of a specification that the scheduler and Apply read: what a job needs, where, and on what
// terms. Jobs that agree in all of it share one Shape, which never changes.
type Shape struct {
	// Settings are those of the partition in which the job last started, or else of its first. Code that deals with
	// waiting jobs must use In instead.
	Settings

	Partitions    []string
	AdmittedSize  *rpc.AdmittedSize
	NoRequeue     bool
	AutoResume    bool
	noKill        bool
	requeueLimits *rpc.RequeueLimits
	mailEvents    []rpc.MailEvent
	array         *rpc.ArraySpec // as it was submitted, without its indexes
	allocation    bool
	ruleOutcome   *rpc.RuleOutcome

	byPartition []partitionSettings // empty unless the site's submit rules gave it different settings in them
	encoded     string              // an rpc.JobSpec with only these fields
	digest      [sha256.Size]byte   // of that
}

// Settings is the part of a Shape that may differ between a job's partitions.
type Settings struct {
	Resources    *rpc.Resources
	Account, QOS string
	Nice         int32
	Priority     uint32 // that an operator has set, or zero

	resourcesDigest [sha256.Size]byte // without their Figures
}

type partitionSettings struct {
	partitions []string
	Settings
}

// ShapeOf returns the shape of a specification.
func ShapeOf(spec *rpc.JobSpec) *Shape {
	parts, err := new(specBuffer).cut(mustEncode(nil, spec))
	must(err)
	shape, err := shapes.Get(parts[shapePart], decodeShape)
	must(err)
	return shape
}

func decodeShape(encoded string) (*Shape, error) {
	spec := new(rpc.JobSpec)
	if err := proto.Unmarshal(bytesOf(encoded), spec); err != nil {
		return nil, err
	}
	shape := &Shape{
		Settings: newSettings(spec), Partitions: spec.Partitions, AdmittedSize: spec.AdmittedSize, NoRequeue: spec.NoRequeue,
		AutoResume: spec.AutoResume, noKill: spec.NoKill,
		requeueLimits: spec.RequeueLimits, mailEvents: spec.MailEvents, array: spec.Array, allocation: spec.Allocation,
		ruleOutcome: spec.RuleOutcome, encoded: encoded, digest: sha256.Sum256(bytesOf(encoded)),
	}
	for _, settings := range spec.RuleOutcome.GetByPartition() {
		shape.byPartition = append(shape.byPartition, partitionSettings{settings.Partitions, newSettings(WithSettings(spec, settings))})
	}
	return shape, nil
}

func newSettings(spec *rpc.JobSpec) Settings {
	return Settings{
		Resources: spec.Resources, Account: spec.Account, QOS: spec.Qos, Nice: spec.Nice, Priority: spec.Priority,
		resourcesDigest: digestWithoutFigures(spec.Resources),
	}
}

// In returns the settings that hold in one of the shape's partitions.
func (s *Shape) In(partition string) *Settings {
	for i := range s.byPartition {
		if slices.Contains(s.byPartition[i].partitions, partition) {
			return &s.byPartition[i].Settings
		}
	}
	return &s.Settings
}

func (s *Shape) variesByPartition() bool { return len(s.byPartition) > 0 }

// possibleSettings returns each of the settings with which a waiting job may start.
func (s *Shape) possibleSettings() []*Settings {
	if !s.variesByPartition() {
		return []*Settings{&s.Settings}
	}
	settings := make([]*Settings, len(s.byPartition))
	for i := range s.byPartition {
		settings[i] = &s.byPartition[i].Settings
	}
	return settings
}
