package recovery

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/integration/harness"
)

// editLog opens the log of a controller that is stopped.
func editLog(t *testing.T, dataDir string, edit func(*raftboltdb.BoltStore) error) {
	t.Helper()
	store, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dataDir, "raft.db"), MsgpackUseNewTimeFormat: true, BoltOptions: &bbolt.Options{NoFreelistSync: true}})
	if err == nil {
		err = errors.Join(edit(store), store.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// replaceEntry changes the last entry of a log that holds some text, and its checksum with it.
func replaceEntry(t *testing.T, dataDir, text string, change func([]byte) []byte) {
	t.Helper()
	editLog(t, dataDir, func(store *raftboltdb.BoltStore) error {
		index, err := store.LastIndex()
		for ; err == nil; index-- {
			var entry raft.Log
			err = store.GetLog(index, &entry)
			if bytes.Contains(entry.Data, []byte(text)) {
				entry.Data = change(entry.Data)
				head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term)
				sum := crc32.Checksum(slices.Concat(head, []byte{byte(entry.Type)}, entry.Data), crc32.MakeTable(crc32.Castagnoli))
				entry.Extensions = binary.BigEndian.AppendUint32(nil, sum)
				return store.StoreLog(&entry)
			}
		}
		return err
	})
}

func TestADataDirectoryThatWillNotDoSaysWhy(t *testing.T) {
	t.Parallel()
	first, _ := harness.InitCluster(t)
	other := harness.NewMember(t, "ctl1")
	other.Enrol("init").Succeeded(t)
	start := func(flags ...string) harness.Result {
		return first.Try("quorate", append([]string{"server", "--settings", first.Settings()}, flags...)...)
	}
	start().Refused(t, "is locked by another controller")
	first.Kill(syscall.SIGTERM)
	start("--data-dir", other.DataDir()).Refused(t, "belongs to another cluster")

	// Keys that are out of order, on pages that are sound.
	path := filepath.Join(first.DataDir(), "raft.db")
	editLog(t, first.DataDir(), func(store *raftboltdb.BoltStore) error {
		return errors.Join(store.Set([]byte("zz-large"), make([]byte, 3000)), store.Set([]byte("zz-last"), make([]byte, 3000)))
	})
	whole, err := os.ReadFile(path)
	if err := errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(whole, []byte("zz-last"), []byte("AA-last")), 0o600)); err != nil {
		t.Fatal(err)
	}
	start().Refused(t, "its keys are out of order", "it is damaged")
	if err := os.WriteFile(path, whole, 0o600); err != nil {
		t.Fatal(err)
	}

	editLog(t, first.DataDir(), func(store *raftboltdb.BoltStore) error { return store.SetUint64([]byte("quorate.format"), 99) })
	start().Refused(t, "written by a newer release", "its format is 99")
	if err := os.Rename(filepath.Join(other.DataDir(), "raft.db"), filepath.Join(first.DataDir(), "raft.db")); err != nil {
		t.Fatal(err)
	}
	start().Refused(t, "belongs to another cluster")
}

// latestSnapshot returns the index of the newest snapshot of a controller that is stopped.
func latestSnapshot(t *testing.T, dir string) uint64 {
	t.Helper()
	store, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	snapshots, err := store.List()
	if len(snapshots) == 0 {
		t.Fatalf("%s has no snapshot: %v", dir, err)
	}
	return snapshots[0].Index
}

func TestADamagedFileStopsItsControllerAndIsRepaired(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Env: []string{"QUORATE_SNAPSHOT_ENTRIES=4", "QUORATE_SNAPSHOT_INTERVAL=100ms", "QUORATE_TRAILING_ENTRIES=2"}})
	garble := func(from int) func([]byte) []byte {
		return func(whole []byte) []byte { return append(whole[:from], bytes.Repeat([]byte{0x5a}, len(whole)-from)...) }
	}
	for _, damage := range []struct {
		files, said, remove string
		change              func([]byte) []byte
	}{
		{"history.db*", "delete it", "history.db*", garble(0)},
		{"raft.db", "damaged", "", garble(0)},
		{"raft.db", "damaged", "", garble(2 * os.Getpagesize())},
		{"raft.db", "damaged", "", func(whole []byte) []byte { return whole[:2*os.Getpagesize()] }},
		{"raft.db", "damaged", "", func(whole []byte) []byte { return bytes.ReplaceAll(whole, []byte("marker"), []byte("MARKER")) }},
		{"snapshots/*/state.bin", "cannot be loaded", "", garble(10)},
	} {
		harness.Await(t, "a snapshot", func() bool {
			return c.Try("quorate", "verify").Code == 0 && c.Status().Controllers[2].SnapshotIndex > 0
		})
		dir := filepath.Join(c.Dir, "ctl3")
		harness.Await(t, "a dead controller with a marker that no snapshot covers", func() bool {
			c.AwaitControllers()
			before := c.Status().Controllers[2].AppliedIndex
			c.Submit("--hold", "-J", "marker", "--wrap", "true")
			c.AwaitControllers()
			c.Dev("kill", "ctl3")
			covered := latestSnapshot(t, dir) > before
			if covered {
				c.Dev("start", "ctl3")
			}
			return !covered
		})
		files, _ := filepath.Glob(filepath.Join(dir, damage.files))
		for _, file := range files {
			whole, err := os.ReadFile(file)
			if err := errors.Join(err, os.WriteFile(file, damage.change(whole), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		c.Try("quorate", "dev", "start", "ctl3").Refused(t, damage.said)
		c.Submit("--wait", "--wrap", "true")

		files, _ = filepath.Glob(filepath.Join(dir, damage.remove))
		for _, file := range files {
			if err := os.RemoveAll(file); err != nil {
				t.Fatal(err)
			}
		}
		c.Dev("start", "ctl3")
		c.AwaitVoters(harness.ThreeControllers...)
	}
	c.Run("quorate", "verify")
}

// The case comes from report 414 in the tracker of ROCm/spur.
func TestARecordThatCannotBeDecodedStopsTheController(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	harness.JoinAgent(t, "n1", tokens.Node)
	first.AwaitOutput("idle", "sinfo", "-h", "-o", "%T")
	first.Run("sbatch", "--hold", "-J", "marker", "--wrap", "true")
	first.Kill(syscall.SIGTERM)
	replaceEntry(t, first.DataDir(), "marker", func([]byte) []byte {
		return protowire.AppendString(protowire.AppendTag(nil, 9999, protowire.BytesType), "a command of the future")
	})
	first.Try("quorate", "server", "--settings", first.Settings()).Refused(t, "log entry", "written by a newer release")
}

func TestVerifyFindsAControllerWhoseStateDiffers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Env: []string{"QUORATE_VERIFY_INTERVAL=500ms"}})
	c.Submit("--hold", "-J", "marker", "--wrap", "true")
	c.Run("quorate", "verify")
	odd := harness.ControllersExcept(c.AwaitLeader())[0]
	c.Dev("kill", odd)
	c.Try("quorate", "verify").Refused(t, odd+" could not be compared")

	replaceEntry(t, filepath.Join(c.Dir, odd), "marker", func(entry []byte) []byte { return bytes.ReplaceAll(entry, []byte("marker"), []byte("MARKER")) })
	c.Dev("start", odd)
	harness.Await(t, "the leader to notice by itself", func() bool {
		log, _ := os.ReadFile(filepath.Join(c.Dir, c.AwaitLeader()+".log"))
		return bytes.Contains(log, []byte("the controllers' states differ"))
	})
	c.Try("quorate", "verify").Refused(t, "states differ")
}
