package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

func open(t testing.TB, path string) *Store {
	t.Helper()
	store, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// past returns a job that was submitted at id minutes and ended a minute later.
func past(id uint64, uid uint32, name string) *fsm.Archive {
	encoded, err := proto.Marshal(&fsm.ArchiveRecord{Job: &fsm.JobRecord{
		Id: id, HistoryIndex: id, State: rpc.JobState_JOB_STATE_COMPLETED,
		Owner: &rpc.User{Uid: uid, Name: fmt.Sprint("user", uid)}, Spec: &rpc.JobSpec{Name: name, WorkDir: []byte("/home/somebody/work")},
		SubmitTime: minutes(id), EndTime: minutes(id + 1),
	}})
	if err != nil {
		panic(err)
	}
	archive, err := new(fsm.Unpacker).Unpack(encoded)
	if err != nil {
		panic(err)
	}
	return archive
}

// whole returns archives as cluster version 1 stores them.
func whole(archives ...*fsm.Archive) Items {
	return func(yield func(*fsm.BackupPart, error) bool) {
		for _, archive := range archives {
			if !yield(new(fsm.Packer).Pack(archive)[0], nil) {
				return
			}
		}
	}
}

func minutes(n uint64) int64 { return int64(n) * int64(time.Minute) }

func found(t testing.TB, store *Store, query Query) (ids []uint64) {
	t.Helper()
	err := store.Search(query).Each(t.Context(), func(id uint64, _ *fsm.Archive) bool {
		ids = append(ids, id)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return ids
}

func expireAll(t *testing.T, store *Store, before int64) (batches int) {
	t.Helper()
	for ; ; batches++ {
		more, err := store.expire(t.Context(), before)
		if err != nil {
			t.Fatal(err)
		}
		if !more {
			return batches
		}
	}
}

func TestFind(t *testing.T) {
	const hostile = `'); DROP TABLE jobs; -- "é`
	store := open(t, filepath.Join(t.TempDir(), "odd name?#%.db"))
	archives := []*fsm.Archive{past(1, 10, "a"), past(2, 11, hostile), past(3, 10, "b"), past(4, 11, "b"), past(5, 12, "a")}
	archives[2].Job.ArrayId, archives[3].Job.ArrayId = 3, 3
	if err := store.Add(t.Context(), whole(archives...), 5); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		query Query
		want  []uint64
	}{
		{Query{}, []uint64{1, 2, 3, 4, 5}},
		{Query{FromID: 4}, []uint64{4, 5}},
		{Query{EndedAfter: minutes(3), SubmittedBefore: minutes(4)}, []uint64{2, 3, 4}},
		{Query{EndedAfter: minutes(99)}, nil},
		{Query{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: 3}, {Id: 1}, {Id: 1 << 63}}}}, []uint64{1, 3, 4}},
		{Query{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: 3}, {Id: 1}}}, FromID: 4}, []uint64{4}},
		{Query{Filter: &rpc.JobFilter{Users: []string{"user10", "12"}}, EndedAfter: minutes(3)}, []uint64{3, 5}},
		{Query{Filter: &rpc.JobFilter{Names: []string{hostile}}}, []uint64{2}},
	} {
		if got := found(t, store, c.query); !slices.Equal(got, c.want) {
			t.Errorf("%+v found %v, not %v", c.query, got, c.want)
		}
	}

	expireAll(t, store, minutes(5))
	if got := found(t, store, Query{}); !slices.Equal(got, []uint64{4, 5}) {
		t.Errorf("%v are left", got)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.db")
	if _, err := open(t, path).writer.Exec(fmt.Sprint("PRAGMA user_version = ", format+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), path); !errors.Is(err, fsm.ErrTooNew) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkFind asks what sacct asks, of 100 users who end a job a minute between them.
func BenchmarkFind(b *testing.B) {
	store := open(b, filepath.Join(b.TempDir(), "history.db"))
	for _, size := range []uint64{100_000, 1_000_000} {
		for store.Index() < size {
			batch := make([]*fsm.Archive, batchJobs)
			for i := range batch {
				id := store.Index() + uint64(i) + 1
				batch[i] = past(id, uint32(id%100), "job")
			}
			if err := store.Add(b.Context(), whole(batch...), store.Index()+batchJobs); err != nil {
				b.Fatal(err)
			}
		}
		for name, query := range map[string]Query{
			"job":       {Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: size / 2}}}},
			"users-day": {Filter: &rpc.JobFilter{Users: []string{"user7"}}, EndedAfter: minutes(size - 24*60)},
		} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					if len(found(b, store, query)) == 0 {
						b.Fatal("found nothing")
					}
				}
				b.ReportMetric(anonymousMemory(b), "anon-MiB")
			})
		}
	}
}

// anonymousMemory returns what the process holds beside mapped files, SQLite's own memory included.
func anonymousMemory(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kib float64
	if _, scanErr := fmt.Sscan(rest, &kib); err != nil || scanErr != nil {
		b.Fatal(err, scanErr)
	}
	return kib / 1024
}

// A write that waited for queries would look like a disk that hangs, and the leader would hand over.
func TestQueriesDoNotHoldUpAWrite(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "history.db"))
	for range connections {
		tx, err := store.readers.BeginTx(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = tx.Rollback() }) // it has changed nothing
		if _, err := tx.Exec("SELECT count(*) FROM jobs"); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), writeLimit)
	defer cancel()
	if err := store.Add(ctx, whole(past(2, 10, "b")), 2); err != nil {
		t.Errorf("add a job: %v", err)
	}
	if _, err := store.expire(ctx, minutes(4)); err != nil {
		t.Errorf("expire a job: %v", err)
	}
}

func TestOneUsersSearchesLeaveRoomForAnothers(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "history.db"))
	if err := store.Add(t.Context(), whole(past(1, 10, "a")), 1); err != nil {
		t.Fatal(err)
	}
	var searches sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	reading := make(chan struct{}, 2*connections)
	for range 2 * connections {
		searches.Go(func() {
			_ = store.Search(Query{Reader: 10}).Each(ctx, func(uint64, *fsm.Archive) bool { // those that wait are cancelled
				reading <- struct{}{}
				<-ctx.Done()
				return false
			})
		})
	}
	for range searchesPerUser {
		<-reading
	}
	if got := found(t, store, Query{Reader: 11}); len(got) != 1 {
		t.Errorf("another user finds %v", got)
	}
	if more, held := len(reading), store.readers.Stats().InUse; more > 0 || held > 0 {
		t.Errorf("the user has %d searches too many, and holds %d connections between reads", more, held)
	}
	cancel()
	searches.Wait()
}

func TestAListingReadsEachRowOnce(t *testing.T) {
	const jobs, page = 2*idSpan + idSpan/2, 2000
	store := open(t, filepath.Join(t.TempDir(), "history.db"))
	archives := make([]*fsm.Archive, jobs)
	for i := range archives {
		archives[i] = past(uint64(i+1), 10, "a")
		archives[i].Job.ArrayId = 1
	}
	if err := store.Add(t.Context(), whole(archives...), jobs); err != nil {
		t.Fatal(err)
	}
	for _, filter := range []*rpc.JobFilter{{Users: []string{"user10"}}, {Names: []string{"a"}}, {Jobs: []*rpc.JobRef{{Id: 1}}}} {
		var last uint64
		var rows, seeks int
		for more := true; more; {
			search := store.Search(Query{Filter: filter, FromID: last + min(last, 1), Skip: func(id uint64) bool { return id%10 != 0 }})
			end := last + page
			err := search.Each(t.Context(), func(id uint64, archive *fsm.Archive) bool {
				if id != last+1 || (archive != nil) != (id%10 == 0) {
					t.Fatalf("{%v} finds %d after %d, as %v", filter, id, last, archive)
				}
				last = id
				return id < end
			})
			if err != nil {
				t.Fatal(err)
			}
			rows, seeks, more = rows+search.Rows, seeks+search.Seeks, last == end
		}
		if last != jobs || rows > jobs/10*9/8 || seeks > 2 {
			t.Errorf("{%v} finds %d jobs, by reading %d rows and passing over an index %d times", filter, last, rows, seeks)
		}
	}
}

// Statements are kept between searches. One that was left open would go on seeing the database as it was.
func TestASearchThatStopsEarlyLeavesNothingOpen(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "history.db"))
	if err := store.Add(t.Context(), whole(past(1, 10, "a"), past(2, 10, "a"), past(3, 10, "a")), 3); err != nil {
		t.Fatal(err)
	}
	for id := uint64(4); id < 40; id++ {
		ctx, cancel := context.WithCancel(t.Context())
		err := store.Search(Query{}).Each(ctx, func(uint64, *fsm.Archive) bool {
			if id%2 == 0 {
				cancel()
			}
			return id%2 == 0
		})
		cancel()
		if err != nil && id%2 != 0 {
			t.Fatal(err)
		}
		if err := store.Add(t.Context(), whole(past(id, 10, "a")), id); err != nil {
			t.Fatal(err)
		}
		for _, query := range []Query{{EndedAfter: 1}, {}} {
			if got := found(t, store, query); uint64(len(got)) != id {
				t.Fatalf("of %d jobs, %+v finds %v", id, query, got)
			}
		}
	}
}
