package scheduling

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	_ "modernc.org/sqlite" // the driver

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestEveryControllerEndsUpWithTheSameHistory(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Controllers: 3, Config: "min_job_age: 0",
		Env: []string{"QUORATE_SNAPSHOT_ENTRIES=8", "QUORATE_SNAPSHOT_INTERVAL=100ms", "QUORATE_TRAILING_ENTRIES=4"},
	})
	runJobs := func() { c.Run("sbatch", "--wait", "-a", "1-20", "-o", "/dev/null", "--wrap", "true") }

	// Away while jobs come and go, and the log that tells of them is compacted.
	behind := c.Status().Controllers[0].AppliedIndex
	c.Dev("kill", "ctl1")
	runJobs()
	c.AwaitEmptyQueue()
	harness.Await(t, "the log to be compacted", func() bool {
		c.Run("squeue")
		return !slices.ContainsFunc(c.Status().Controllers[1:], func(row *rpc.Controller) bool { return row.SnapshotIndex < behind+8 })
	})
	c.Dev("start", "ctl1")
	c.AwaitSameHistory(20)

	// Back with an empty database, when the state has none of those jobs either.
	c.AwaitControllers()
	empty := harness.ControllersExcept(c.AwaitLeader())[0]
	c.Dev("kill", empty)
	files, err := filepath.Glob(filepath.Join(c.Dir, empty, "history.db*"))
	if len(files) == 0 {
		t.Fatalf("there is no history to delete: %v", err)
	}
	for _, file := range files {
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
	}
	c.Dev("start", empty)
	c.AwaitSameHistory(20)

	// Killed between writing rows and their confirmation, which a lock on the others' databases holds up.
	c.AwaitControllers()
	var locks []*sql.DB
	for _, name := range []string{"ctl2", "ctl3"} {
		db, err := sql.Open("sqlite", filepath.Join(c.Dir, name, "history.db")+"?_pragma=busy_timeout(60000)")
		if err == nil {
			_, err = db.Exec("BEGIN IMMEDIATE")
		}
		locks = append(locks, db)
		if err != nil {
			t.Fatal(err)
		}
	}
	runJobs()
	harness.Await(t, "ctl1 to write the rows", func() bool { return c.Status().Controllers[0].HistoryIndex == 40 })
	c.Dev("kill", "ctl1")
	if left := len(c.Jobs()); left != 20 {
		t.Errorf("%d jobs are in the state, while only one controller has them in its history", left)
	}
	if err := errors.Join(locks[0].Close(), locks[1].Close()); err != nil {
		t.Fatal(err)
	}
	c.Dev("start", "ctl1")
	c.AwaitEmptyQueue()
	c.AwaitSameHistory(40)
}

func TestAJobThatHasLeftTheQueueIsStillKnown(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "min_job_age: 0"})
	failed := fmt.Sprint(c.Submit("-J", "'; DROP TABLE jobs; --", "--wrap", "exit 3"))
	array := fmt.Sprint(c.Submit("-a", "0-1", "--wrap", "exit $SLURM_ARRAY_TASK_ID"))
	c.AwaitEmptyQueue()

	harness.ExpectText(t, c.Run("quorate", "why", failed), "FAILED", "exit status 3")
	for dependency, runs := range map[string]bool{
		"afterok:" + failed: false, "afternotok:" + failed: true, "afterany:" + failed: true,
		"afterok:" + array: false, "afterok:" + array + "_0": true, "afterok:" + array + "_1": false,
	} {
		id := c.Submit("-d", dependency, "--kill-on-invalid-dep=yes", "--wrap", "true")
		if outcome, err := c.Client.Wait(t.Context(), id); err != nil || (outcome.State == rpc.JobState_JOB_STATE_COMPLETED) != runs {
			t.Errorf("a job with %s ended as %v, %v", dependency, outcome, err)
		}
	}
	c.AwaitEmptyQueue()
	if outcome, err := c.Client.Wait(t.Context(), 1); err != nil || outcome.ExitCode != 3 {
		t.Errorf("a late wait gave %v, %v", outcome, err)
	}
}
