package controllers

import (
	"database/sql"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/history"
)

// loseHistory empties the history in a stopped controller's data directory. It takes no job until the returned function
// is called.
func loseHistory(t *testing.T, dataDir string) (mend func()) {
	t.Helper()
	path := filepath.Join(dataDir, "history.db")
	store, err := history.Open(t.Context(), path)
	if err != nil || store.Close() != nil {
		t.Fatal("cannot make a history: ", err)
	}
	run := func(statements string) {
		db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if _, err := db.Exec(statements); err != nil {
			t.Fatal(err)
		}
	}
	run("DELETE FROM jobs; UPDATE progress SET position = 0; CREATE TRIGGER broken BEFORE INSERT ON jobs BEGIN SELECT RAISE(FAIL, 'broken'); END")
	return func() { run("DROP TRIGGER broken") }
}

func awaitCopyStall(t *testing.T, c *harness.Cluster, name string) (row *rpc.Controller) {
	t.Helper()
	harness.Await(t, name+" to show that it lacks the history", func() bool {
		rows := c.Status().Controllers
		at := slices.IndexFunc(rows, func(row *rpc.Controller) bool { return row.Name == name })
		if at < 0 {
			return false
		}
		row = rows[at]
		return slices.ContainsFunc(row.Stalls, func(stall *rpc.Stall) bool { return stall.Work == "history_copy" })
	})
	return row
}

func withAPastJob(t *testing.T, controllers int) *harness.Cluster {
	c := harness.Start(t, harness.Options{Controllers: controllers, Config: "min_job_age: 0"})
	c.Submit("-J", "past", "--wrap", "true")
	c.AwaitEmptyQueue()
	c.AwaitSameHistory(1)
	return c
}

func TestANewControllerGetsNoVoteWithoutTheHistory(t *testing.T) {
	t.Parallel()
	c, fresh := withAPastJob(t, 1), harness.NewMember(t, "ctl2")
	fresh.Enrol("join", c.Run("quorate", "hosts", "invite", "controller")).Succeeded(t)
	mend := loseHistory(t, fresh.DataDir())
	fresh.Start("server")
	if awaitCopyStall(t, c, "ctl2").Voter {
		t.Error("it votes")
	}
	harness.ExpectText(t, c.Run("quorate", "status"), "ctl2 is stalled: it has been unable to finish copying the history")
	mend()
	c.AwaitVoters("ctl1", "ctl2")
	c.AwaitSameHistory(1)
}

func TestALeaderWithoutTheHistoryHandsOver(t *testing.T) {
	t.Parallel()
	c := withAPastJob(t, 3)
	c.Dev("kill", "ctl1")
	loseHistory(t, filepath.Join(c.Dir, "ctl1"))
	c.Dev("start", "ctl1")
	awaitCopyStall(t, c, "ctl1")
	c.AwaitLeader("ctl1")
	c.Try("quorate", "controllers", "lead", "ctl1").Refused(t, "ctl1 cannot lead")

	// Only ctl1 can win the next election, since the log of ctl2 is behind.
	c.Dev("kill", "ctl2")
	c.Submit("--hold", "--wrap", "true")
	c.Dev("kill", "ctl3")
	c.Dev("start", "ctl2")
	c.AwaitLeader("ctl1", "ctl3")
	harness.ExpectText(t, c.Run("sacct", "-nPX", "-j", "1", "-o", "JobName"), "past")
}
