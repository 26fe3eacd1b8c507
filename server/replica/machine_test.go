package replica

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

func TestEntryThatIsTooNewStopsTheMachine(t *testing.T) {
	var entries []*raft.Log
	for i, cmd := range []*fsm.Command{
		{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: new(rpc.Config)}}},
		{Version: fsm.Version + 1, Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}},
		{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}},
	} {
		data, err := proto.Marshal(cmd)
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, &raft.Log{Index: uint64(i + 1), Type: raft.LogCommand, Data: data})
	}
	m := newMachine(func(fsm.Effects) {})
	responses := m.ApplyBatch(entries)
	if responses[0] == nil || responses[1] != nil || responses[2] != nil || m.Apply(entries[2]) != nil {
		t.Errorf("responses are %v", responses)
	}
	if state, _ := m.published.get(); state.Index() != 1 {
		t.Errorf("the state is at index %d", state.Index())
	}
	if _, err := m.Snapshot(); !errors.Is(err, fsm.ErrTooNew) || !strings.Contains(err.Error(), "log entry 2") {
		t.Errorf("a snapshot gave %v", err)
	}
}

func TestASnapshotTakesNoSecondCopyOfAScript(t *testing.T) {
	m := newMachine(func(fsm.Effects) {})
	state, _ := m.published.get()
	script := fsm.NewBlob([]byte("true"))
	state.Apply(1, 1, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: new(rpc.Config)}}})
	state.Apply(2, 1, heldJob(script))
	var saved bytes.Buffer
	must(t, state.Snapshot(&saved))
	want := snapshotSize{index: 2, bytes: int64(saved.Len()), blobBytes: 4}
	must(t, m.Restore(io.NopCloser(&saved)))
	if restored, _ := m.published.get(); restored == state || restored.Blob(script.Hash) != script || m.lastSnapshot() != want {
		t.Errorf("the script is copied, or the snapshot's size is %+v and not %+v", m.lastSnapshot(), want)
	}
}
