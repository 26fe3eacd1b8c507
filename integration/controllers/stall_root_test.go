//go:build root

package controllers

import (
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

var hungDisk = harness.SyncDelay{Delay: harness.Hung}

func startMonitored(t *testing.T, count int, settings ...string) *harness.Cluster {
	t.Helper()
	c := harness.Start(t, harness.Options{Controllers: count, Env: append(settings, "QUORATE_HTTP_LISTEN="+httpPort)})
	c.AwaitControllers()
	return c
}

// submitInBackground returns a function that waits for the job to have run.
func submitInBackground(t *testing.T, c *harness.Cluster) (await func()) {
	ended := make(chan harness.Result, 1)
	go func() { ended <- c.Shell("QUORATE_PATIENCE=1m sbatch --wait --wrap 'echo ran >> runs'") }()
	return func() {
		t.Helper()
		(<-ended).Succeeded(t)
		if runs := c.ReadFile("runs"); runs != "ran" {
			t.Errorf("the job wrote %q", runs)
		}
	}
}

func awaitStatusLine(t *testing.T, c *harness.Cluster, pattern string) {
	t.Helper()
	line := regexp.MustCompile("(?m)^" + pattern)
	harness.Await(t, "status to show "+pattern, func() bool { return line.MatchString(c.Try("quorate", "status").Stdout) })
}

func awaitReadiness(t *testing.T, root string, wantCode int, wantText string) {
	t.Helper()
	harness.Await(t, "readiness to say "+wantText, func() bool {
		code, text := fetchPage(t, root+"/readyz")
		return code == wantCode && strings.Contains(text, wantText)
	})
}

func awaitRecovery(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, root := range httpRoots(c) {
		awaitReadiness(t, root, http.StatusOK, "ok")
		awaitSamples(t, root, `stalled_seconds{work="log"} 0`, `stalled_seconds{work="history"} 0`, `stalled_seconds{work="snapshot"} 0`)
	}
	harness.Await(t, "quorate verify to pass", func() bool { return c.Try("quorate", "verify").Code == 0 })
}

func TestRootALeaderWhoseDiskHangsStepsAside(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 3)
	running := c.Submit("--wrap", harness.Gate("running"))
	c.AwaitGate("running")
	stalled := c.AwaitLeader()
	root := httpRoots(c)[stalled]
	heal := c.DelaySyncs(stalled, hungDisk)

	submitInBackground(t, c)()
	awaitStatusLine(t, c, stalled+` +\S+ +stalled `)
	awaitStatusLine(t, c, stalled+" is stalled: it has been unable to write its log for ")
	awaitReadiness(t, root, http.StatusServiceUnavailable, "stalled")
	awaitSamples(t, root, `stalled_seconds{work="log"} [1-9].*`, "raft_leader 0", "raft_has_leader 0")
	c.Try("quorate", "controllers", "lead", stalled).Refused(t, "cannot lead")
	c.Try("quorate", "upgrade", "--force", "--dry-run").Refused(t, stalled+" is stalled")
	harness.ExpectText(t, c.Run("scontrol", "ping"), stalled+" is DOWN")
	// Commands on its own host go on working.
	if _, err := c.Connect(stalled).GetConfig(t.Context(), new(rpc.GetConfigRequest)); err != nil {
		t.Error(err)
	}

	heal()
	awaitRecovery(t, c)
	c.Open("running")
	if job := c.AwaitState(running, "COMPLETED"); len(job.Attempts) != 1 {
		t.Errorf("the running job was disturbed: %v", job)
	}
}

func TestRootALoneControllerSaysThatItsDiskHangsAndGoesOnAfterwards(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 1)
	heal := c.DelaySyncs("ctl1", hungDisk)
	awaitJob := submitInBackground(t, c)
	awaitStatusLine(t, c, "ctl1 is stalled")
	awaitReadiness(t, httpRoots(c)["ctl1"], http.StatusServiceUnavailable, "stalled")
	c.Try("quorate", "status").Refused(t, "there is no leader")
	heal()
	awaitJob()
	awaitRecovery(t, c)
}

func TestRootFollowersWhoseDisksHangDoNotKeepALeader(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 3)
	leader := c.AwaitLeader()
	followers := slices.DeleteFunc(slices.Clone(harness.ThreeControllers), func(name string) bool { return name == leader })
	healFirst, healSecond := c.DelaySyncs(followers[0], hungDisk), c.DelaySyncs(followers[1], hungDisk)
	awaitJob := submitInBackground(t, c)
	awaitStatusLine(t, c, "Cluster .* no leader")
	awaitStatusLine(t, c, "ctl. is stalled")
	healFirst()
	awaitJob()
	healSecond()
	awaitRecovery(t, c)
}

func TestRootALeaderThatCannotWriteItsHistoryHandsOver(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 3)
	stalled := c.AwaitLeader()
	heal := c.DelaySyncs(stalled, harness.SyncDelay{Delay: harness.Hung, Path: filepath.Join(c.Dir, stalled, "history.db-wal")})
	c.Submit("--wait", "--wrap", "true")
	awaitStatusLine(t, c, stalled+" is stalled: it has been unable to write its history")
	awaitStatusLine(t, c, stalled+` +\S+ +follower .* 1$`)
	c.AwaitLeader(stalled)
	heal()
	awaitRecovery(t, c)
}

func TestRootALeaderThatCannotWriteASnapshotHandsOver(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 3, "QUORATE_SNAPSHOT_ENTRIES=1", "QUORATE_SNAPSHOT_INTERVAL=100ms")
	stalled := c.AwaitLeader()
	// A snapshot ends with a rename. The log makes both kinds of sync, but never that call.
	heal := c.DelaySyncs(stalled, harness.SyncDelay{Delay: harness.Hung, Calls: "/^rename"})
	c.Submit("--hold", "--wrap", "true")
	awaitStatusLine(t, c, stalled+" is stalled: it has been unable to write a snapshot")
	c.AwaitLeader(stalled)
	heal()
	awaitRecovery(t, c)
}

// A write of the log is two syncs, so this disk is never so late that its controller withdraws.
var crawlingDisk = harness.SyncDelay{Delay: 600 * time.Millisecond}

func TestRootALeaderWhoseDiskIsSlowerThanTheOthersHandsOver(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 3)
	slow := c.AwaitLeader()
	c.DelaySyncs(slow, crawlingDisk)
	submitInBackground(t, c)()
	c.AwaitLeader(slow)
}

func TestRootALeaderStaysWhenAllDisksBecomeSlow(t *testing.T) {
	t.Parallel()
	c := startMonitored(t, 3)
	leader := c.AwaitLeader()
	for _, name := range harness.ThreeControllers {
		if name != leader {
			c.DelaySyncs(name, crawlingDisk)
		}
	}
	c.DelaySyncs(leader, crawlingDisk)
	submitInBackground(t, c)()
	if log := readText(t, filepath.Join(c.Dir, leader+".log")); strings.Contains(log, "handing over") {
		t.Errorf("%s has handed over", leader)
	}
}

func TestRootSlowDisksElectAndAreNotTakenForHung(t *testing.T) {
	t.Parallel()
	const slow = 100 * time.Millisecond
	for name, delays := range map[string][]time.Duration{"all slow": {slow, slow, slow}, "uneven": {time.Millisecond, 3 * slow, slow}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startMonitored(t, 3)
			for i, name := range harness.ThreeControllers {
				c.DelaySyncs(name, harness.SyncDelay{Delay: delays[i]})
			}
			killed := c.Dev("kill", "leader")
			c.AwaitLeader(killed)
			submitInBackground(t, c)()

			// The one that is left cannot elect itself, and must do so with one that comes back.
			c.AwaitLeader(killed)
			second := c.Dev("kill", "leader")
			c.Dev("start", killed)
			c.DelaySyncs(killed, harness.SyncDelay{Delay: delays[slices.Index(harness.ThreeControllers, killed)]})
			c.AwaitLeader(second)
			c.Shell("QUORATE_PATIENCE=1m sbatch --wait --wrap true").Succeeded(t)
			for _, name := range harness.ThreeControllers {
				if strings.Contains(readText(t, filepath.Join(c.Dir, name+".log")), "is stalled") {
					t.Errorf("%s took its disk for hung", name)
				}
			}
		})
	}
}
