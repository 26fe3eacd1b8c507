package bench

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const slowLinkMegabits = 100

func init() {
	const keepNothing = "min_job_age: 0"
	maps.Copy(heavyUses, map[string]heavyUse{
		"LargeEntries": {config: keepNothing, do: func(h *heavyUser) {
			h.submitLargeEntries(8, 3)
			h.expectResident(200, 40*time.Second)
			h.b.ReportMetric(diskUse(h.b, h.Cluster, "raft.db")/1e6, "log-MB")
		}},
		"LargeEntriesOnASlowLink": {config: keepNothing, wrapper: harness.OwnNetwork, do: func(h *heavyUser) {
			h.HoldRaft(slowLinkMegabits)
			h.submitLargeEntries(4, 1) // A call with three scripts alone takes the link for over 2 s.
		}},
	})
}

// withOwnScript returns a held job whose script has some bytes, and differs for each n.
func withOwnScript(c *harness.Cluster, n int64, size int) *rpc.SubmitJobRequest {
	request := c.Request(fmt.Sprint("# ", n))
	request.Script, request.Hold = append(request.Script, bytes.Repeat([]byte("#"), size-len(request.Script))...), true
	return request
}

// submitLargeEntries submits and cancels up to so many scripts of 4 MiB in each call, from some callers at once.
func (h *heavyUser) submitLargeEntries(callers int, most int64) {
	h.loop(callers, func(n int64) error {
		batch := new(rpc.SubmitJobsRequest)
		for i := range 1 + n%most {
			batch.Jobs = append(batch.Jobs, withOwnScript(h.Cluster, most*n+i, limits.Script))
		}
		reply, err := h.sdk.SubmitJobs(h.b.Context(), batch)
		for _, submission := range reply.GetSubmissions() {
			if submission.Failure != nil {
				return submission.Failure.Err()
			}
			if output, err := h.command("scancel", fmt.Sprint(submission.JobId)).CombinedOutput(); err != nil {
				return fmt.Errorf("scancel: %w: %s", err, output)
			}
		}
		return err
	})
}

// BenchmarkCatchUp has a follower catch up on 1.1 GB of scripts over a link of 100 Mbit/s, while more are submitted. In Log
// they are only in the leader's log. In Snapshot they are only in its snapshot, and it keeps taking others. It takes root.
func BenchmarkCatchUp(b *testing.B) {
	b.Run("Log", func(b *testing.B) { catchUp(b, 0) })
	b.Run("Snapshot", func(b *testing.B) {
		catchUp(b, 1, "QUORATE_SNAPSHOT_ENTRIES=100", "QUORATE_TRAILING_ENTRIES=10", "QUORATE_SNAPSHOT_INTERVAL=15s")
	})
}

func catchUp(b *testing.B, wantInstalls int, env ...string) {
	b.Helper()
	const scripts, scriptMeanwhile = 260, 64 << 10
	c := startThree(b, harness.Options{Wrapper: harness.OwnNetwork, Env: env})
	leader := c.AwaitLeader()
	follower, term := harness.ControllersExcept(leader)[0], termOf(c)
	controller := func(name string) *rpc.Controller {
		for _, row := range c.Status().Controllers {
			if row.Name == name {
				return row
			}
		}
		return nil
	}
	var submitted int64
	submit := func(size int) (took time.Duration) {
		submitted++
		began := time.Now()
		if _, err := c.Client.SubmitJob(b.Context(), withOwnScript(c, submitted, size)); err != nil {
			b.Fatal(err)
		}
		return time.Since(began)
	}
	waitFor := func(what string, holds func() bool) {
		if err := until(what, 100*time.Millisecond, holds); err != nil {
			b.Fatal(err)
		}
	}

	c.Dev("kill", follower)
	for range scripts {
		submit(limits.Script)
	}
	last := controller(leader).AppliedIndex
	waitFor("a snapshot", func() bool {
		submit(100)
		return wantInstalls == 0 || controller(leader).SnapshotIndex >= last
	})

	c.HoldRaft(slowLinkMegabits)
	began := time.Now()
	c.StartInOwnNetwork(follower)
	var worst time.Duration
	waitFor("the follower", func() bool {
		target := controller(leader).AppliedIndex
		worst = max(worst, submit(scriptMeanwhile))
		return controller(follower).GetAppliedIndex() >= target
	})
	b.ReportMetric(time.Since(began).Seconds(), "catch-up-s")
	b.ReportMetric(milliseconds(worst), "worst-submission-ms")
	b.ReportMetric(0, "ns/op")

	state := float64(scripts*limits.Script+(submitted-scripts)*scriptMeanwhile) / 1e6
	peak, err := memoryMB(c.PID(follower), "VmHWM:")
	if err != nil || peak > 1.5*state {
		b.Errorf("the follower needed %.0f MB for %.0f MB of scripts: %v", peak, state, err)
	}
	b.ReportMetric(peak, "follower-peak-MB")
	log, err := os.ReadFile(filepath.Join(c.Dir, follower+".log"))
	if installs := strings.Count(string(log), "Installed remote snapshot"); err != nil || installs != wantInstalls {
		b.Errorf("the follower installed %d snapshots, and should install %d: %v", installs, wantInstalls, err)
	}
	if now := termOf(c); now != term {
		b.Errorf("the leader has changed: the term was %d, and is %d", term, now)
	}
	c.Run("quorate", "verify")
}
