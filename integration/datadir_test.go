package integration

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/integration/harness"
)

// editLog opens the log of a controller that is stopped.
func editLog(t *testing.T, dataDir string, edit func(*raftboltdb.BoltStore) error) {
	t.Helper()
	store, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dataDir, "raft.db"), MsgpackUseNewTimeFormat: true})
	if err == nil {
		err = errors.Join(edit(store), store.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// replaceEntry changes the last entry of a log that holds some text.
func replaceEntry(t *testing.T, dataDir, text string, change func([]byte) []byte) {
	t.Helper()
	editLog(t, dataDir, func(store *raftboltdb.BoltStore) error {
		index, err := store.LastIndex()
		for ; err == nil; index-- {
			var entry raft.Log
			if err = store.GetLog(index, &entry); bytes.Contains(entry.Data, []byte(text)) {
				entry.Data = change(entry.Data)
				return store.StoreLog(&entry)
			}
		}
		return err
	})
}

func TestADataDirectoryThatWillNotDoSaysWhy(t *testing.T) {
	t.Parallel()
	first, _ := found(t)
	other := harness.NewMember(t, "ctl1")
	other.Enrol("init").Succeeded(t)
	start := func(flags ...string) harness.Result {
		return first.Try("quorate", append([]string{"server", "--settings", first.Settings()}, flags...)...)
	}
	start().Refused(t, "is locked by another controller")
	first.Kill(syscall.SIGTERM)
	start("--data-dir", other.DataDir()).Refused(t, "belongs to another cluster")

	editLog(t, first.DataDir(), func(store *raftboltdb.BoltStore) error { return store.SetUint64([]byte("quorate.format"), 99) })
	start().Refused(t, "written by a newer release", "its format is 99")
	if err := os.Rename(filepath.Join(other.DataDir(), "raft.db"), filepath.Join(first.DataDir(), "raft.db")); err != nil {
		t.Fatal(err)
	}
	start().Refused(t, "belongs to another cluster")
}

// ROCm/spur 414.
func TestARecordThatCannotBeDecodedStopsTheController(t *testing.T) {
	t.Parallel()
	first, tokens := found(t)
	joinAgent(t, "n1", tokens.Node)
	awaitPrinted(t, first, "idle", "sinfo", "-h", "-o", "%T")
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
	odd := controllersBut(c.AwaitLeader())[0]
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
