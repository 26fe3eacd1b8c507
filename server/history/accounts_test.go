package history

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// finishIn ends a job in an account. Its long constraint makes its shape a shared part.
func (c *cluster) finishIn(account string) {
	spec := &rpc.JobSpec{Account: account, Partitions: []string{"batch"}, Resources: &rpc.Resources{Constraint: strings.Repeat("x", 5000)}}
	c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: new(rpc.User), Script: fsm.NewBlob(nil), Environment: fsm.NewBlob(nil)}}})
	c.finish(0)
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
	follow := func() {
		t.Helper()
		if err := catchUp(t, c, store); err != nil {
			t.Fatal(err)
		}
		c.forget(store.Index())
	}
	c.finishIn("noted")
	c.finishUntil(batchJobs)
	firstEnd := c.now
	c.forget(0)
	c.finishIn("stored")
	if err := store.Add(t.Context(), outbox(c.State, 0), c.History().Index); err != nil {
		t.Fatal(err)
	}
	expect("as an earlier release leaves it", map[string]bool{"noted": true, "stored": true}, 0)

	follow()
	c.finishIn("recent")
	store = open(t, path)
	expect("after a restart", map[string]bool{"noted": true, "stored": true, "recent": true}, batchJobs)

	if _, err := store.expire(t.Context(), firstEnd+1); err != nil {
		t.Fatal(err)
	}
	expect("after expiry", map[string]bool{"stored": true, "recent": true}, batchJobs)
}

func TestTheAccountsOfAReplacedHistoryAreForgotten(t *testing.T) {
	c, store := newCluster(t), open(t, filepath.Join(t.TempDir(), "history.db"))
	notes := func(id uint64, account string) (names string) {
		t.Helper()
		after := c.History().Index
		c.finishIn(account)
		c.finishUntil(after + batchJobs)
		if err := store.Replace(t.Context(), id, outbox(c.State, after)); err != nil {
			t.Fatal(err)
		}
		for more := true; more; {
			var err error
			if more, err = store.noteAccounts(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if err := store.readers.QueryRowContext(t.Context(), "SELECT group_concat(name) FROM accounts WHERE name != ''").Scan(&names); err != nil {
			t.Fatal(err)
		}
		return names
	}
	if before, after := notes(1, "old"), notes(2, "new"); before != "old" || after != "new" {
		t.Errorf("the accounts are %q, and after a restore %q", before, after)
	}
}
