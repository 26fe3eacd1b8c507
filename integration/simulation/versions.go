package simulation

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/schema"
)

// planVersions has some clusters begin at version 1, and finalizes half of those during the faults.
func (w *world) planVersions() {
	w.firstVersion = pick[uint32](w, 1, fsm.Version, fsm.Version, fsm.Version)
	if w.firstVersion == 1 && w.chance(0.5) {
		w.after(w.upTo(w.faultPeriod()), nil, func() {
			w.note("upgrade finalized", "")
			w.command(&fsm.Command{Op: &fsm.Command_RaiseVersion{RaiseVersion: &fsm.RaiseVersion{ClusterVersion: fsm.Version}}})
		})
	}
}

// checkVersion checks that a snapshot holds nothing that came after its cluster's version.
func (w *world) checkVersion(snapshot []byte, version uint32) {
	for len(snapshot) > 0 && version > 0 {
		record, length := protowire.ConsumeBytes(snapshot)
		need, err := schema.Needs(new(fsm.Record).ProtoReflect().Descriptor(), record)
		if err != nil || need.Version > version {
			w.fail(equalReplicas, "a snapshot at version %d holds %s: %v", version, need.Cause, err)
		}
		snapshot = snapshot[length:]
	}
}

// LogAtVersion1 runs a seed, and returns what its cluster committed while it was at version 1, with the snapshot
// that this makes. Each entry is its index, its term and its length as varints, and then its bytes. The log is
// empty if the cluster began at a later version.
func LogAtVersion1(seed uint64) (log, snapshot []byte) {
	w := newWorld(seed, nil)
	if w.firstVersion != 1 {
		return nil, nil
	}
	w.run()
	var entries bytes.Buffer
	state := fsm.New()
	for i, e := range w.raft.committed {
		if e.data == nil {
			continue
		}
		cmd, index := w.decode(e), uint64(i+1)
		if cmd.GetRaiseVersion() != nil {
			break
		}
		state.Apply(index, e.term, cmd)
		entries.Write(protowire.AppendBytes(binary.AppendUvarint(binary.AppendUvarint(nil, index), e.term), e.data))
	}
	return entries.Bytes(), encode(state)
}
