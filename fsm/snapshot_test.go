package fsm

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func founded() *State {
	s := New()
	s.Apply(1, 1, &Command{Op: &Command_Init{&Init{ClusterVersion: Version, Config: new(rpc.Config)}}})
	s.Apply(2, 1, registration("n1", "spool"))
	return s
}

func TestTruncatedSnapshotIsRefused(t *testing.T) {
	whole := snapshotOf(t, founded())
	for length := range whole {
		if _, err := Restore(bytes.NewReader(whole[:length])); err == nil {
			t.Errorf("%d of %d bytes were taken for a snapshot", length, len(whole))
		}
	}
}

func TestRecordsThatDoNotFitAreRefused(t *testing.T) {
	blob, node := NewBlob(nil), &Record_Node{&Node{Name: "n1"}}
	spec, owner := new(rpc.JobSpec), new(rpc.User)
	for want, items := range map[string][]isRecord_Item{
		"job 7 lacks its script": {&Record_Job{&JobRecord{Id: 7, Spec: spec, Owner: owner}}},
		"no owner":               {&Record_Job{&JobRecord{Id: 7, Spec: spec}}},
		"does not fit its base": {&Record_Blob{blob}, &Record_Job{&JobRecord{
			Id: 7, Spec: spec, Owner: owner, Script: blob.Hash, Environment: blob.Hash, EnvironmentDiff: &EnvironmentDiff{Parts: []*EnvironmentPart{{Length: 1}}},
		}}},
		"malformed": {&Record_Blob{blob}, &Record_Job{&JobRecord{Id: 7, Spec: spec, Owner: owner, Script: blob.Hash, Environment: blob.Hash, Run: new(Run)}}},
		"repeated":  {node, node},
	} {
		items = append([]isRecord_Item{&Record_Header{founded().header}, &Record_Accounts{new(rpc.Accounts)}}, items...)
		var snapshot bytes.Buffer
		for _, item := range append(items, &Record_Trailer{&Trailer{Records: uint64(len(items))}}) {
			if _, err := protodelim.MarshalTo(&snapshot, &Record{Item: item}); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Restore(&snapshot); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNewerDataIsRefused(t *testing.T) {
	newer := founded()
	newer.header.ClusterVersion = Version + 1
	if _, err := Restore(bytes.NewReader(snapshotOf(t, newer))); !errors.Is(err, ErrTooNew) {
		t.Errorf("a newer snapshot gave %v", err)
	}

	unknown := &Command{Version: Version}
	unknown.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	for _, cmd := range []*Command{
		unknown,
		{Version: Version + 1, Op: &Command_Tick{new(Tick)}},
		{Op: &Command_Init{&Init{ClusterVersion: Version + 1}}},
	} {
		entry, err := proto.Marshal(cmd)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Decode(entry); !errors.Is(err, ErrTooNew) {
			t.Errorf("{%v} gave %v", cmd, err)
		}
	}
}

func TestStaleDecisionsAreVoid(t *testing.T) {
	s := founded()
	plan := func(at uint64) *Command { return &Command{Term: 1, Op: &Command_Schedule{&Schedule{PlannedAt: at}}} }
	for i, step := range []struct {
		what  string
		term  uint64
		cmd   *Command
		holds bool
	}{
		{"a plan from another term", 2, plan(2), false},
		{"a fresh plan", 1, plan(3), true},
		{"the same plan again", 1, plan(3), false},
		{"a new document", 1, &Command{Op: &Command_SetConfig{&SetConfig{Config: new(rpc.Config)}}}, true},
		{"a plan from before the document", 1, plan(5), false},
		{"giving up a node without witnesses", 1, &Command{Op: &Command_GiveUpNode{&GiveUpNode{Node: "n1"}}}, false},
		{"new witnesses", 1, &Command{Op: &Command_SetWitnesses{&SetWitnesses{Node: "n1", Witnesses: []string{"b"}}}}, true},
		{"giving up on the word of others", 1, &Command{Op: &Command_GiveUpNode{&GiveUpNode{Node: "n1", Witnesses: []string{"a"}}}}, false},
		{"giving up", 1, &Command{Op: &Command_GiveUpNode{&GiveUpNode{Node: "n1", Witnesses: []string{"b"}}}}, true},
		{"giving up again", 1, &Command{Op: &Command_GiveUpNode{&GiveUpNode{Node: "n1", Witnesses: []string{"b"}}}}, false},
	} {
		if result, _ := s.Apply(uint64(i+3), step.term, step.cmd); (result.Failure == nil) != step.holds {
			t.Errorf("%s gave {%v}", step.what, result)
		}
	}
}

func TestEveryKindOfRecordHasATableAndEveryTableIsRegistered(t *testing.T) {
	var registered, fields []string
	for _, entry := range New().tables() {
		registered = append(registered, string(entry.field))
	}
	descriptors := new(Record).ProtoReflect().Descriptor().Fields()
	for i := range descriptors.Len() {
		fields = append(fields, string(descriptors.Get(i).Name()))
	}
	if !slices.Equal(slices.Sorted(slices.Values(append(registered, "trailer"))), slices.Sorted(slices.Values(fields))) {
		t.Errorf("the registry has %v, and Record has %v", registered, fields)
	}
	if tables := reflect.TypeFor[State]().NumField(); tables != len(registered) {
		t.Errorf("State has %d tables, and the registry %d", tables, len(registered))
	}
}
