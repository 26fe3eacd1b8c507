package fsm

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/schema"
)

// releasedMarks is how many fields and values each released cluster version brought. The counts never
// change: a new field belongs to the next version, and what a release stored must still be read.
var releasedMarks = map[uint32]int{1: 822}

// storedMarks returns the mark of every field and value that a log, a snapshot, a history or a backup can hold.
func storedMarks() map[protoreflect.FullName]uint32 {
	marks := map[protoreflect.FullName]uint32{}
	var visit func(protoreflect.MessageDescriptor)
	visit = func(message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if _, seen := marks[field.FullName()]; seen || message.ParentFile().Package() == "google.protobuf" {
				continue
			}
			if !message.IsMapEntry() {
				marks[field.FullName()] = schema.Since(field)
			}
			if field.Message() != nil {
				visit(field.Message())
			}
			for j := 0; field.Enum() != nil && j < field.Enum().Values().Len(); j++ {
				marks[field.Enum().Values().Get(j).FullName()] = schema.ValueSince(field.Enum().Values().Get(j))
			}
		}
	}
	for _, root := range []proto.Message{new(Command), new(Record), new(ArchiveRecord), new(BackupPart)} {
		visit(root.ProtoReflect().Descriptor())
	}
	return marks
}

func TestEverythingStoredIsMarkedWithItsVersion(t *testing.T) {
	counts := map[uint32]int{}
	for name, since := range storedMarks() {
		if since == 0 || since > Version {
			t.Errorf("%s is marked with version %d; mark it with since or value_since = %d", name, since, Version)
		}
		if _, released := releasedMarks[since]; released {
			counts[since]++
		}
	}
	if !maps.Equal(counts, releasedMarks) {
		t.Errorf("the released versions have %v marks, and had %v; what is new belongs to version %d", counts, releasedMarks, Version)
	}
}

// paths returns, for each type of message below root, one chain of fields that leads to it.
func paths(root protoreflect.MessageDescriptor) map[protoreflect.FullName][]protoreflect.FieldDescriptor {
	found := map[protoreflect.FullName][]protoreflect.FieldDescriptor{root.FullName(): nil}
	for queue := []protoreflect.MessageDescriptor{root}; len(queue) > 0; queue = queue[1:] {
		for i := range queue[0].Fields().Len() {
			field := queue[0].Fields().Get(i)
			if field.Message() == nil {
				continue
			}
			if _, seen := found[field.Message().FullName()]; !seen {
				found[field.Message().FullName()] = append(append([]protoreflect.FieldDescriptor(nil), found[queue[0].FullName()]...), field)
				queue = append(queue, field.Message())
			}
		}
	}
	return found
}

// unknownFieldAt encodes a message that holds only an unknown field, at the end of a chain of fields.
func unknownFieldAt(path []protoreflect.FieldDescriptor) []byte {
	if len(path) == 0 {
		return protowire.AppendVarint(protowire.AppendTag(nil, 9999, protowire.VarintType), 1)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, path[0].Number(), protowire.BytesType), unknownFieldAt(path[1:]))
}

func TestAnUnknownFieldAtAnyDepthStopsTheReader(t *testing.T) {
	tick, err := founded().Encode(&Command{Op: &Command_Tick{new(Tick)}})
	if err != nil {
		t.Fatal(err)
	}
	for name, path := range paths(new(Command).ProtoReflect().Descriptor()) {
		_, err := Decode(append(bytes.Clone(tick), unknownFieldAt(path)...))
		if !errors.Is(err, ErrTooNew) || !strings.Contains(err.Error(), string(name)+" has the unknown field 9999") {
			t.Errorf("a command with an unknown field in %s gave %v", name, err)
		}
	}
	for name, path := range paths(new(Record).ProtoReflect().Descriptor()) {
		if _, err := Restore(bytes.NewReader(protowire.AppendBytes(nil, unknownFieldAt(path)))); !errors.Is(err, ErrTooNew) {
			t.Errorf("a snapshot with an unknown field in %s gave %v", name, err)
		}
	}
}

func TestAnUnknownFieldIsNeverProposed(t *testing.T) {
	spec := new(rpc.JobSpec)
	spec.ProtoReflect().SetUnknown(unknownFieldAt(nil))
	if _, err := founded().Encode(&Command{Op: &Command_Submit{&Submit{Spec: spec}}}); err == nil {
		t.Error("a command that would stop every controller was encoded")
	}
}

func TestAProposalsVersionComesFromWhatItHolds(t *testing.T) {
	old := New()
	old.Apply(1, 1, &Command{Op: &Command_Init{&Init{ClusterVersion: 1, Config: founded().Config()}}})
	change := &SetWitnesses{Node: "a", Witnesses: []string{"b"}}
	cmd := &Command{Op: &Command_SetWitnesses{change}}
	for _, state := range []*State{old, founded()} {
		if _, err := state.Encode(cmd); err != nil || cmd.Version != 1 {
			t.Errorf("at version %d, a command of version 1 got version %d: %v", state.ClusterVersion(), cmd.Version, err)
		}
	}
	change.Addresses = []string{"192.0.2.1:1"}
	if _, err := old.Encode(cmd); err == nil || !strings.Contains(err.Error(), "addresses needs cluster version 2") {
		t.Errorf("at version 1, a field of version 2 gave %v", err)
	}
	entry, err := founded().Encode(cmd)
	if err != nil {
		t.Fatal(err)
	}
	if decoded, err := Decode(entry); err != nil || decoded.Version != 2 {
		t.Errorf("with a field of version 2, the entry is %v: %v", decoded, err)
	}
}

// Restore checks a record's fields before it decodes them, and only the schema bounds the depth of that check.
func TestNoRecordCanHoldItself(t *testing.T) {
	var visit func(message protoreflect.MessageDescriptor, above []protoreflect.FullName)
	visit = func(message protoreflect.MessageDescriptor, above []protoreflect.FullName) {
		if slices.Contains(above, message.FullName()) {
			t.Fatalf("%s can hold itself, through %v", message.FullName(), above)
		}
		for i := range message.Fields().Len() {
			if inner := message.Fields().Get(i).Message(); inner != nil {
				visit(inner, append(above, message.FullName()))
			}
		}
	}
	visit(new(Record).ProtoReflect().Descriptor(), nil)
}
