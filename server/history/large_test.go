package history

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/backup"
)

const argumentBytes = 100_000

func argumentsOf(seed string) [][]byte {
	return [][]byte{[]byte(seed + strings.Repeat("x", argumentBytes))}
}

// finishArray submits an array with large arguments, and cancels its tasks one by one, so that each gets a record.
func (c *cluster) finishArray(tasks uint32, seed string) {
	id := c.NextJobID()
	spec := &rpc.JobSpec{Partitions: []string{"batch"}, Arguments: argumentsOf(seed), Array: &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{Last: tasks - 1, Step: 1}}}}
	submit := &fsm.Submit{Spec: spec, Owner: &rpc.User{Uid: 7}, Script: fsm.NewBlob(nil), Environment: fsm.NewBlob(nil)}
	c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: submit}})
	for task := range tasks {
		c.control(fsm.Verb_VERB_CANCEL, &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id, Tasks: taskset.One(task)}}})
	}
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func number(t *testing.T, store *Store, query string) (n int) {
	t.Helper()
	check(t, store.readers.QueryRow(query).Scan(&n))
	return n
}

func storedBytes(t *testing.T, store *Store) int {
	return number(t, store, "SELECT CAST((SELECT total(length(archive)) FROM jobs) + (SELECT total(length(content)) FROM parts) AS INTEGER)")
}

// expectArguments checks that a number of jobs come back with their arguments, and returns the bytes that this reads.
func expectArguments(t *testing.T, store *Store, jobs int, seed string) int {
	t.Helper()
	search, want := store.Search(Query{Details: true}), argumentsOf(seed)[0]
	check(t, search.Each(t.Context(), func(_ uint64, archive *fsm.Archive) bool {
		if got := archive.Job.Spec().Arguments; len(got) == 1 && bytes.Equal(got[0], want) {
			jobs--
		}
		return true
	}))
	if jobs != 0 {
		t.Errorf("%d jobs lack their arguments", jobs)
	}
	return search.Bytes
}

func TestAnArraysArgumentsAreStoredAndSentOnce(t *testing.T) {
	const tasks = 200
	const once = argumentBytes + tasks*500
	c, dir := newCluster(t), t.TempDir()
	first, second, restored := open(t, dir+"/first"), open(t, dir+"/second"), open(t, dir+"/restored")
	c.finishArray(tasks, "a")
	check(t, catchUp(t, c, first))
	c.forget(first.Index())

	sent := 0
	count := func(piece *peer.CopyHistoryResponse) error { sent += len(piece.Data); return nil }
	check(t, catchUp(t, c, second, other{store: first, sent: count}))

	var saved bytes.Buffer
	check(t, backup.Write(&saved, new(fsm.Manifest), c.State, second.Export(t.Context(), c.State)), os.WriteFile(dir+"/backup", saved.Bytes(), 0o600))
	file, err := backup.Open(dir + "/backup")
	check(t, err)
	defer file.Close()
	_, archives, err := file.Check()
	check(t, err, restored.Replace(t.Context(), 0, file.History()), restored.Replace(t.Context(), 0, file.History()))
	inBackup := 0
	for item := range file.History() {
		inBackup += proto.Size(item)
	}
	if sent > once || inBackup > once || archives != tasks {
		t.Errorf("a copy takes %d bytes, and a backup %d for %d jobs", sent, inBackup, archives)
	}
	for _, store := range []*Store{first, second, restored} {
		if stored, read := storedBytes(t, store), expectArguments(t, store, tasks, "a"); stored > once || read > once {
			t.Errorf("%s stores %d bytes, and a listing reads %d", store.path, stored, read)
		}
	}
	brief := first.Search(Query{})
	check(t, brief.Each(t.Context(), func(uint64, *fsm.Archive) bool { return true }))
	if growth := first.Growth(7, time.Now()); brief.Bytes > once-argumentBytes || growth > once {
		t.Errorf("a brief listing reads %d bytes, and the growth is %d", brief.Bytes, growth)
	}
}

func TestAPartGoesWithItsLastJob(t *testing.T) {
	c, store := newCluster(t), open(t, filepath.Join(t.TempDir(), "history.db"))
	c.finishArray(2, "a")
	c.finishArray(2, "b")
	c.now += int64(time.Minute)
	c.finishArray(3, "a")
	check(t, catchUp(t, c, store))

	expireAll(t, store, c.now)
	expectArguments(t, store, 3, "a")
	if parts := number(t, store, "SELECT count(*) FROM parts"); parts != 1 {
		t.Errorf("%d parts are left for one array", parts)
	}

	// The jobs finish again without their arguments, as after a requeue and an update.
	for _, id := range found(t, store, Query{}) {
		check(t, store.Add(t.Context(), whole(past(id, 7, "again")), store.Index()))
	}
	expireAll(t, store, 0)
	if left := number(t, store, "SELECT (SELECT count(*) FROM parts) + (SELECT count(*) FROM uses) + (SELECT count(*) FROM released)"); left != 0 {
		t.Errorf("%d rows are left of parts that no job has", left)
	}
}

func TestBatchesAreBoundedInBytes(t *testing.T) {
	const jobs = 3 * batchBytes / argumentBytes
	c, store := newCluster(t), open(t, filepath.Join(t.TempDir(), "history.db"))
	for i := range jobs {
		c.finishArray(1, fmt.Sprint(i))
	}
	uncommitted, committed := 0, store.Index()
	check(t, store.Add(t.Context(), func(yield func(*fsm.BackupPart, error) bool) {
		for item, err := range outbox(c.State, 0) {
			uncommitted += proto.Size(item)
			if uncommitted > batchBytes+2*argumentBytes {
				t.Fatalf("a batch has %d bytes", uncommitted)
			}
			if yield(item, err); store.Index() > committed {
				uncommitted, committed = 0, store.Index()
			}
		}
	}, jobs))
	// The jobs may have ended just before midnight.
	if growth := store.Growth(7, time.Unix(0, c.now)); growth < jobs*argumentBytes && dayOf(c.now) == dayOf(time.Now().UnixNano()) {
		t.Errorf("the growth is %d bytes", growth)
	}
	if other, tomorrow := store.Growth(8, time.Now()), store.Growth(7, time.Now().Add(24*time.Hour)); other+tomorrow > 0 {
		t.Errorf("the growth is %d for another user, and %d tomorrow", other, tomorrow)
	}
	if batches := expireAll(t, store, fsm.Never); batches < 3 || storedBytes(t, store) > 0 {
		t.Errorf("%d batches leave %d bytes", batches, storedBytes(t, store))
	}
}

// What the release of cluster version 1 does with a database: it opens only format 1, and reads and writes whole rows.
func TestTheReleasedFormatLastsUntilTheClusterIsFinalized(t *testing.T) {
	c, path := newClusterAt(t, 1), filepath.Join(t.TempDir(), "history.db")
	store := open(t, path)
	_, err := store.writer.Exec("DROP TRIGGER job_replaced; DROP TRIGGER job_deleted; DROP TABLE parts; DROP TABLE uses; DROP TABLE released")
	check(t, err, store.Close())

	store = open(t, path)
	c.finishArray(3, "a")
	check(t, catchUp(t, c, store))
	for _, row := range rows(t, store).Archives {
		record := new(fsm.ArchiveRecord)
		check(t, proto.Unmarshal(row, record))
		if len(record.Job.Shared) > 0 || len(record.Job.Spec.Arguments) != 1 {
			t.Errorf("job %d is not whole", record.Job.Id)
		}
	}
	_, err = store.writer.Exec("INSERT OR REPLACE INTO jobs VALUES (99, 99, NULL, 0, '', '', 0, 0, x''); DELETE FROM jobs WHERE id = 99")
	if got := number(t, store, "PRAGMA user_version"); got != 1 || err != nil {
		t.Fatalf("the format is %d: %v", got, err)
	}

	c.apply(&fsm.Command{Op: &fsm.Command_RaiseVersion{RaiseVersion: &fsm.RaiseVersion{ClusterVersion: 2}}})
	c.finishArray(3, "a")
	check(t, catchUp(t, c, store), store.Close())
	store = open(t, path)
	expectArguments(t, store, 6, "a")
	if got := number(t, store, "PRAGMA user_version"); got != 2 {
		t.Errorf("with a shared part, the format is %d", got)
	}
}

func TestAJobThatIsLargerThanAMessageIsCopied(t *testing.T) {
	const steps = 17_000
	giant, name := past(2, 10, "giant"), strings.Repeat("n", 1000)
	giant.Job.EndTime = time.Now().UnixNano() // or it would expire
	for i := range uint32(steps) {
		giant.Steps = append(giant.Steps, &rpc.Step{JobId: 2, Attempt: 1, Number: i, Name: name})
	}
	c, dir := newCluster(t), t.TempDir()
	c.finish(4)
	c.forget(4)
	source, copied := open(t, dir+"/source"), open(t, dir+"/copied")
	check(t, source.Add(t.Context(), whole(past(1, 10, "a"), giant), 2))
	giant.Job.Id, giant.Job.HistoryIndex = 3, 3
	check(t, source.Add(t.Context(), func(yield func(*fsm.BackupPart, error) bool) {
		for _, item := range c.NewPacker().Pack(giant) {
			yield(item, nil)
		}
	}, 4))

	// The first copy breaks off within the last job.
	sent, breakAt := 0, limits.Message*3/2
	from := other{store: source, sent: func(piece *peer.CopyHistoryResponse) error {
		sent += len(piece.Data)
		if len(piece.Data) > backup.PieceSize || sent > breakAt {
			return errors.New("too much")
		}
		return nil
	}}
	if err := catchUp(t, c, copied, from); err == nil || copied.Index() != 2 {
		t.Fatalf("a broken copy reaches %d: %v", copied.Index(), err)
	}
	sent = 0
	check(t, catchUp(t, c, copied, from))

	got := 0
	check(t, copied.Search(Query{Steps: true}).Each(t.Context(), func(_ uint64, archive *fsm.Archive) bool {
		got += len(archive.Steps)
		return true
	}))
	withoutSteps := copied.Search(Query{FromID: 3})
	check(t, withoutSteps.Each(t.Context(), func(uint64, *fsm.Archive) bool { return true }))
	if got != 2*steps || copied.Index() != 4 || withoutSteps.Bytes > 1000 {
		t.Errorf("the copy has %d steps up to index %d, and reads %d bytes without them", got, copied.Index(), withoutSteps.Bytes)
	}
}
