package replica

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/stall"
)

// machine is the state as raft drives it. Raft calls it from one goroutine. After each batch it
// publishes the state, which is never changed again, and goes on with a fork.
type machine struct {
	published   latest[*fsm.State]
	notify      func(fsm.Effects)
	checkpoints checkpoints
	applies     stall.Watch
	workload    workload
	load        func(*raft.Log) (*raft.Log, error) // returns the entry that a placeholder stands for
	snapshotted atomic.Pointer[snapshotSize]

	halt   sync.Once
	halted chan struct{} // closed once the machine has met data that it cannot apply
	cause  error         // set before halted is closed
}

var _ raft.BatchingFSM = (*machine)(nil)

func newMachine(notify func(fsm.Effects)) *machine {
	m := &machine{notify: notify, halted: make(chan struct{})}
	m.load = func(entry *raft.Log) (*raft.Log, error) { return entry, nil }
	m.published.set(fsm.New())
	m.snapshotted.Store(new(snapshotSize))
	return m
}

func (m *machine) stop(cause error) {
	m.halt.Do(func() {
		m.cause = cause
		close(m.halted)
	})
}

// err returns why the machine has stopped, or nil.
func (m *machine) err() error {
	select {
	case <-m.halted:
		return m.cause
	default:
		return nil
	}
}

func (m *machine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch answers each command with a *fsm.Result. From the first that it cannot decode, it
// applies nothing ever again, and answers nil.
func (m *machine) ApplyBatch(entries []*raft.Log) (responses []any) {
	_ = m.applies.Do(func() error { // which returns this nil
		began := time.Now()
		responses = m.apply(entries)
		m.workload.note(time.Since(began))
		return nil
	})
	return responses
}

func (m *machine) apply(entries []*raft.Log) []any {
	responses := make([]any, len(entries))
	last, _ := m.published.get()
	state := last.Fork()
	var all fsm.Effects
	for i, entry := range entries {
		if entry.Type != raft.LogCommand || m.err() != nil {
			continue
		}
		cmd, err := m.decode(entry)
		if err != nil {
			m.stop(fmt.Errorf("log entry %d: %w", entry.Index, err))
			continue
		}
		result, effects := state.Apply(entry.Index, entry.Term, cmd)
		m.applies.Progress()
		responses[i] = result
		if effects.Verify {
			m.checkpoints.add(state)
			state = state.Fork()
		}
		all.Nodes = append(all.Nodes, effects.Nodes...)
		all.Notices = append(all.Notices, effects.Notices...)
		all.AllNodes = all.AllNodes || effects.AllNodes
	}
	m.published.set(state)
	m.notify(all)
	return responses
}

func (m *machine) decode(entry *raft.Log) (*fsm.Command, error) {
	whole, err := m.load(entry)
	if err != nil {
		return nil, err
	}
	return fsm.Decode(whole.Data)
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	state, _ := m.published.get()
	return snapshot{m, state}, m.err() // a halted machine's state is behind the index that raft would give it
}

func (m *machine) Restore(source io.ReadCloser) error {
	if err := m.err(); err != nil {
		return err
	}
	var size byteCount
	old, _ := m.published.get()
	state, err := fsm.RestoreBeside(old, io.TeeReader(source, &size))
	if errors.Is(err, fsm.ErrTooNew) {
		m.stop(err) // or raft would fall back on an older snapshot
	}
	if err != nil {
		return err
	}
	m.published.set(state)
	m.noteSnapshot(state, size)
	m.notify(fsm.Effects{AllNodes: true})
	return nil
}

// snapshotSize describes the last snapshot that was written or loaded.
type snapshotSize struct {
	index            uint64 // of its last command
	bytes, blobBytes int64
}

func (m *machine) lastSnapshot() snapshotSize { return *m.snapshotted.Load() }

func (m *machine) noteSnapshot(state *fsm.State, size byteCount) {
	m.snapshotted.Store(&snapshotSize{state.Index(), int64(size), state.BlobBytes()})
}

// byteCount counts what is written to it.
type byteCount int64

func (c *byteCount) Write(data []byte) (int, error) {
	*c += byteCount(len(data))
	return len(data), nil
}

type snapshot struct {
	machine *machine
	state   *fsm.State
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	var size byteCount
	if err := s.state.Snapshot(io.MultiWriter(sink, &size)); err != nil {
		return err
	}
	s.machine.noteSnapshot(s.state, size)
	return nil
}

func (snapshot) Release() {}
