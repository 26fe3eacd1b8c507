package recovery

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite" // the driver

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// lockHistory keeps a controller from writing its history until the returned function is called.
func lockHistory(t *testing.T, c *harness.Cluster, controller string) (unlock func()) {
	t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(c.Dir, controller, "history.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	if err != nil {
		t.Fatal(err)
	}
	lock, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	unlock = sync.OnceFunc(func() {
		_ = lock.Rollback() // it has changed nothing
		_ = db.Close()
	})
	t.Cleanup(unlock)
	return unlock
}

func TestARestoreAnswersOnlyOnceAMajorityHasTheHistory(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Config: "min_job_age: 0"})
	finished := c.Submit("-J", "finished", "--wrap", "true")
	c.AwaitEmptyQueue()
	c.Run("quorate", "backup", "backup")
	holder := c.AwaitLeader()
	others := slices.DeleteFunc(slices.Clone(harness.ThreeControllers), func(name string) bool { return name == holder })
	unlockFirst, unlockSecond := lockHistory(t, c, others[0]), lockHistory(t, c, others[1])

	restored := make(chan harness.Result, 1)
	go func() { restored <- c.Try("quorate", "restore", "--yes", "backup") }()
	harness.Await(t, "only "+holder+" to have the history", func() bool {
		if len(restored) > 0 {
			t.Fatalf("the restore answered before a majority had the history: %+v", <-restored)
		}
		return !slices.ContainsFunc(c.Status().Controllers, func(row *rpc.Controller) bool { return (row.HistoryLag == 0) != (row.Name == holder) })
	})
	c.Try("quorate", "verify").Refused(t, "the history of "+others[0]+" lacks 1 finished jobs")
	if len(restored) > 0 {
		t.Fatalf("the restore answered before a majority had the history: %+v", <-restored)
	}

	// The only copy is lost, so the next leader takes the file from the command again.
	c.Dev("kill", holder)
	unlockFirst()
	unlockSecond()
	harness.ExpectText(t, (<-restored).Succeeded(t), "Restored.")
	harness.ExpectText(t, c.Run("sacct", "-nPX", "-j", fmt.Sprint(finished), "-o", "JobName"), "finished")
	for _, row := range c.Status().Controllers {
		if row.HistoryLag != 0 {
			t.Errorf("after the restore, %s lacks %d jobs", row.Name, row.HistoryLag)
		}
	}
}

func TestARestoreLeavesAUsersHoldTheirs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	held := c.Submit("--hold", "--wrap", "true")
	waiting := c.Submit("--begin=now+1hour", "--wrap", "true")
	c.Run("quorate", "backup", "backup")
	c.Run("quorate", "restore", "--yes", "backup")

	got := strings.Join(strings.Fields(c.Run("squeue", "-h", "-S", "i", "-O", "JobID,Reason,SystemComment")), " ")
	if want := fmt.Sprintf("%d JobHeldUser MayHaveRun %d JobHeldAdmin MayHaveRun", held, waiting); got != want {
		t.Errorf("squeue shows %q, want %q", got, want)
	}
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(held)), "may have run since")
	c.Run("scontrol", "release", fmt.Sprint(held))
	c.AwaitState(held, "COMPLETED")
}

func TestASecondRebuildFromOneBackupUsesOtherJobIDs(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	harness.JoinAgent(t, "n1", tokens.Node)
	first.AwaitOutput("idle", "sinfo", "-h", "-o", "%T")
	first.Run("quorate", "backup", "--keys", "backup")
	first.PowerOff()

	var highest uint64
	for range 2 {
		rebuilt := harness.NewMember(t, "ctl1")
		rebuilt.Address = first.Address
		rebuilt.Enrol("restore", "--keys", filepath.Join(first.Dir, "backup")).Succeeded(t)
		rebuilt.Start("server")
		for range 3 {
			job, err := strconv.ParseUint(rebuilt.Run("sbatch", "--parsable", "--hold", "--wrap", "true"), 10, 64)
			if err != nil || job <= highest {
				t.Fatalf("got job %d after job %d: %v", job, highest, err)
			}
			highest = job
		}
		rebuilt.PowerOff()
	}
}
