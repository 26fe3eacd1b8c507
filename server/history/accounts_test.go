package history

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// ranIn imports a job that ran in an account at a minute, and then in one without a name.
func (c *cluster) ranIn(t *testing.T, store *Store, account string, minute int) {
	t.Helper()
	job := slurmJob(c.NextJobID(), completed, minute, minute+1)
	job.Job.Attempts[0].Account = &account
	c.importJobs(t, store, job)
}

// finishUntil ends jobs until the history has an index. One command cancels only so many.
func (c *cluster) finishUntil(index uint64) {
	for c.History().Index < index {
		c.finish(int(min(500, index-c.History().Index)))
	}
}

func TestUsedAccountsAreFoundWhereverTheirJobsAre(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.db")
	c, store := newCluster(t), open(t, path)
	expect := func(when string, want map[string]bool, wantNoted uint64) {
		t.Helper()
		got, err := store.UsedAccounts(t.Context(), c.State, 0, []string{"noted", "stored", "recent", "unused"})
		maps.DeleteFunc(got, func(_ string, used bool) bool { return !used })
		if noted, _ := store.notedThrough(t.Context(), store.ID()); err != nil || !maps.Equal(got, want) || noted != wantNoted {
			t.Errorf("%s: got %v with %d jobs noted (%v), want %v with %d", when, got, noted, err, want, wantNoted)
		}
	}
	c.ranIn(t, store, "noted", 0)
	c.finishUntil(batchJobs)
	c.ranIn(t, store, "stored", 10)
	check(t, store.Add(t.Context(), outbox(c.State, 0), c.History().Index))
	expect("as an earlier release leaves it", map[string]bool{"noted": true, "stored": true}, 0)

	c.settle(t, store)
	c.ranIn(t, store, "recent", 20)
	store = open(t, path)
	expect("after a restart", map[string]bool{"noted": true, "stored": true, "recent": true}, batchJobs)

	if _, err := store.expire(t.Context(), anHourAgo.Add(5*time.Minute).UnixNano()); err != nil {
		t.Fatal(err)
	}
	expect("after expiry", map[string]bool{"stored": true, "recent": true}, batchJobs)
}

func TestTheAccountsOfAReplacedHistoryAreForgotten(t *testing.T) {
	c, store := newCluster(t), open(t, filepath.Join(t.TempDir(), "history.db"))
	notes := func(id uint64, account string) (names string) {
		t.Helper()
		after := c.History().Index
		c.ranIn(t, store, account, 0)
		c.finishUntil(after + batchJobs)
		check(t, store.Replace(t.Context(), id, outbox(c.State, after)))
		for more := true; more; {
			var err error
			if more, err = store.noteAccounts(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		check(t, store.readers.QueryRowContext(t.Context(), "SELECT group_concat(name) FROM accounts WHERE name != ''").Scan(&names))
		return names
	}
	if before, after := notes(1, "old"), notes(2, "new"); before != "old" || after != "new" {
		t.Errorf("the accounts are %q, and after a restore %q", before, after)
	}
}

func TestAnAttemptWithoutAnAccountHasItsJobs(t *testing.T) {
	c := newCluster(t)
	spec := &rpc.JobSpec{Account: "old", Partitions: []string{"batch"}, Resources: &rpc.Resources{Constraint: strings.Repeat("x", 5000)}}
	c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: new(rpc.User), Script: fsm.NewBlob(nil), Environment: fsm.NewBlob(nil)}}})
	job := *c.Job(1)
	job.Attempts = []*rpc.Attempt{{Number: 1}}
	items := c.NewPacker().Pack(c.Archive(&job))
	var got string
	check(t, eachCharged(func(yield func(*fsm.BackupPart, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}, func(account string, _ int64) { got += account }))
	if got != "old" || items[0].GetShared().GetKind() != fsm.PartKind_PART_KIND_SHAPE {
		t.Errorf("got %q from %d items", got, len(items))
	}
}
