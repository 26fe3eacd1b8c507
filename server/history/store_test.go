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
	archive, err := fsm.DecodeArchive(encoded)
	if err != nil {
		panic(err)
	}
	return archive
}

func minutes(n uint64) int64 { return int64(n) * int64(time.Minute) }

func found(t testing.TB, store *Store, query Query) (ids []uint64) {
	t.Helper()
	err := store.Find(t.Context(), query, func(archive *fsm.Archive) bool {
		ids = append(ids, archive.Job.Id)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return ids
}

func TestFind(t *testing.T) {
	const hostile = `'); DROP TABLE jobs; -- "é`
	store := open(t, filepath.Join(t.TempDir(), "odd name?#%.db"))
	archives := []*fsm.Archive{past(1, 10, "a"), past(2, 11, hostile), past(3, 10, "b"), past(4, 11, "b"), past(5, 12, "a")}
	archives[2].Job.ArrayId, archives[3].Job.ArrayId = 3, 3
	if err := store.Add(t.Context(), archives, 5); err != nil {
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

	if more, err := store.expire(t.Context(), minutes(5)); more || err != nil {
		t.Fatal(more, err)
	}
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
			if err := store.Add(b.Context(), batch, store.Index()+batchJobs); err != nil {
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
	if err := store.Add(t.Context(), []*fsm.Archive{past(1, 10, "a")}, 1); err != nil {
		t.Fatal(err)
	}
	var queries sync.WaitGroup
	defer queries.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), writeLimit)
	defer cancel()
	reading := make(chan error)
	for range connections {
		queries.Go(func() {
			visited := false
			err := store.Find(t.Context(), Query{}, func(*fsm.Archive) bool {
				visited = true
				reading <- nil
				<-ctx.Done()
				return false
			})
			if !visited {
				reading <- fmt.Errorf("a query found nothing: %w", err)
			}
		})
		if err := <-reading; err != nil {
			t.Fatal(err)
		}
	}

	if err := store.Add(ctx, []*fsm.Archive{past(2, 10, "b")}, 2); err != nil {
		t.Errorf("add a job: %v", err)
	}
	if _, err := store.expire(ctx, minutes(3)); err != nil {
		t.Errorf("expire a job: %v", err)
	}
}

// Statements are kept between searches. One that was left open would go on seeing the database as it was.
func TestASearchThatStopsEarlyLeavesNothingOpen(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "history.db"))
	if err := store.Add(t.Context(), []*fsm.Archive{past(1, 10, "a"), past(2, 10, "a"), past(3, 10, "a")}, 3); err != nil {
		t.Fatal(err)
	}
	for id := uint64(4); id < 40; id++ {
		ctx, cancel := context.WithCancel(t.Context())
		err := store.Find(ctx, Query{}, func(*fsm.Archive) bool {
			if id%2 == 0 {
				cancel()
			}
			return id%2 == 0
		})
		cancel()
		if err != nil && id%2 != 0 {
			t.Fatal(err)
		}
		if err := store.Add(t.Context(), []*fsm.Archive{past(id, 10, "a")}, id); err != nil {
			t.Fatal(err)
		}
		for _, query := range []Query{{EndedAfter: 1}, {}} {
			if got := found(t, store, query); uint64(len(got)) != id {
				t.Fatalf("of %d jobs, %+v finds %v", id, query, got)
			}
		}
	}
}
