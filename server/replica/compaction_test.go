package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// script is the size of each script in these tests.
const script = 1 << 20

func TestSnapshotsCostNoMoreThanTheLogAndFollowTheStateDown(t *testing.T) {
	const least, scripts = 16 << 20, 1000
	var last snapshotSize
	var blobs, logged, written int64
	change := func(entry, growth int64) {
		logged, blobs = logged+entry, blobs+growth
		if last.outgrown(logged, blobs, least) {
			last, logged, written = snapshotSize{bytes: blobs, blobBytes: blobs}, 0, written+blobs
		}
		if stored := last.bytes + logged; stored > 2*blobs+least {
			t.Fatalf("%d bytes are stored for a state of %d", stored, blobs)
		}
	}
	for range scripts {
		change(script, script)
	}
	if written > 0 {
		t.Errorf("%d bytes of snapshots were written while nothing was obsolete", written)
	}
	for range 10 * scripts { // One script replaces another.
		change(script, 0)
	}
	for range scripts {
		change(100, -script)
	}
	if all := int64(11 * scripts * script); written > all {
		t.Errorf("%d bytes of snapshots were written for %d of the log", written, all)
	}
}

func TestWhatStaysBehindASnapshot(t *testing.T) {
	const size = 1000
	log := newTestLog(t)
	log.add(101, 100, size-entryOverhead)
	for name, c := range map[string]struct {
		entries       uint64
		bytes         int64
		followers     []uint64
		snapshotBytes int64
		want          uint64
	}{
		"so many entries":              {entries: 10, bytes: 50 * size, want: 180},
		"so many bytes":                {entries: 50, bytes: 10 * size, want: 180},
		"all":                          {entries: 1000, bytes: 1000 * size, want: 0},
		"its own entry":                {entries: 0, bytes: 1, want: 189},
		"what a follower needs":        {entries: 1, bytes: 10 * size, followers: []uint64{200, 150}, snapshotBytes: 30 * size, want: 149},
		"no more than the snapshot":    {entries: 1, bytes: 10 * size, followers: []uint64{149}, snapshotBytes: 30 * size, want: 189},
		"nothing for one that is lost": {entries: 1, bytes: 10 * size, followers: []uint64{100}, snapshotBytes: 1000 * size, want: 189},
	} {
		settings := config.Daemon{TrailingEntries: c.entries, TrailingBytes: c.bytes}
		if got := log.lastToDelete(settings, 190, c.snapshotBytes, c.followers); got != c.want {
			t.Errorf("%s: entries up to %d are deleted, want %d", name, got, c.want)
		}
	}
}

func justLead(ctx context.Context, term *Term) error {
	if view, _ := term.State(); view.ClusterVersion() == 0 {
		defaults, err := config.Parse([]byte("min_job_age: 0"))
		if err != nil {
			return err
		}
		if _, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: defaults}}}); err != nil {
			return err
		}
	}
	term.Announce()
	<-ctx.Done()
	return nil
}

func heldJob(script *fsm.Blob) *fsm.Command {
	return &fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{
		Spec: &rpc.JobSpec{Resources: new(rpc.Resources)}, Owner: new(rpc.User), Hold: true, Script: script, Environment: fsm.NewBlob(nil),
	}}}
}

// submitScripts submits jobs that each have a script of their own.
func (m *member) submitScripts(t *testing.T, count int) {
	t.Helper()
	for range count {
		content := make([]byte, script)
		_, _ = rand.Read(content[:16]) // which never fails
		result, err := m.currentLeadership().Term.Propose(t.Context(), heldJob(fsm.NewBlob(content)))
		must(t, err)
		must(t, result.Failure.Err())
	}
}

func TestAFollowerInstallsOneSnapshotThoughTheLeaderTakesOthersMeanwhile(t *testing.T) {
	t.Parallel()
	const before, meanwhile = 12, 6
	group := startGroup(t, justLead, func(settings *config.Daemon) {
		settings.ElectionTimeout, settings.SnapshotInterval = time.Second, 10*time.Millisecond
		settings.SnapshotEntries, settings.TrailingEntries = math.MaxUint64, 1
	})
	leader := awaitLeaderOtherThan(t, group, nil)
	others := slices.DeleteFunc(slices.Clone(group), func(m *member) bool { return m == leader })
	behind, other := others[0], others[1]
	behind.stop()
	compact := func(members ...*member) {
		for _, m := range members {
			state, _ := leader.State()
			await(t, "the entries to be applied", func() bool { applied, _ := m.State(); return applied.Index() >= state.Index() })
			must(t, m.raft.Load().Snapshot().Error())
		}
		last := members[len(members)-1]
		await(t, "a compaction", func() bool { first, _ := last.entries.FirstIndex(); return first >= last.Progress().SnapshotIndex })
	}
	leader.submitScripts(t, before)
	compact(leader)

	began := behind.link.passed.Load()
	behind.link.allowance.Store(began + script)
	behind.start()
	await(t, "the snapshot to be on its way", func() bool { return behind.link.passed.Load() > began+script })
	for range 2 {
		leader.submitScripts(t, meanwhile/2)
		compact(leader, other)
	}
	behind.link.allowance.Store(math.MaxInt64)

	await(t, "the follower to catch up", func() bool {
		state, _ := behind.State()
		return state.BlobBytes() == (before+meanwhile)*script
	})
	if passed := behind.link.passed.Load() - began; passed > (before+meanwhile+2)*script {
		t.Errorf("%d bytes were sent for %d MiB of scripts", passed, before+meanwhile)
	}
	await(t, "the leader to delete what it had kept", func() bool { return leader.entries.size(0, math.MaxUint64) < 2*script })
}

func TestAFollowerCatchesUpOnLargeCommandsAndReplaysThem(t *testing.T) {
	t.Parallel()
	const count = 10
	group := startGroup(t, justLead, func(settings *config.Daemon) { settings.ElectionTimeout = time.Second })
	leader := awaitLeaderOtherThan(t, group, nil)
	behind := group[slices.IndexFunc(group, func(m *member) bool { return m != leader })]
	behind.stop()
	leader.submitScripts(t, count)
	for range 2 {
		behind.start()
		await(t, "the follower to catch up", func() bool {
			state, _ := behind.State()
			return state.BlobBytes() == count*script
		})
		behind.stop()
	}
	if passed := behind.link.passed.Load(); passed > (count+1)*script {
		t.Errorf("%d bytes were sent for %d MiB of scripts", passed, count)
	}
}

func TestTheLogAndItsFileBecomeSmallOnceTheScriptsHaveLeft(t *testing.T) {
	t.Parallel()
	const count, least = 24, 1 << 20
	group := startGroup(t, justLead, func(settings *config.Daemon) {
		settings.ElectionTimeout, settings.SnapshotInterval = time.Second, 10*time.Millisecond
		settings.SnapshotBytes, settings.TrailingBytes = least, least
	})
	leader := awaitLeaderOtherThan(t, group, nil)
	leader.submitScripts(t, count)
	if index := leader.Progress().SnapshotIndex; index > 0 {
		t.Errorf("a snapshot was taken at %d, while the state needed all of the log", index)
	}
	term := leader.currentLeadership().Term
	commit := func(cmd *fsm.Command) {
		result, err := term.Propose(t.Context(), cmd)
		must(t, errors.Join(err, result.GetFailure().Err()))
	}
	commit(&fsm.Command{Actor: new(fsm.Actor), Op: &fsm.Command_ControlJobs{ControlJobs: &fsm.ControlJobs{Filter: new(rpc.JobFilter), Verb: fsm.Verb_VERB_CANCEL}}})
	state, _ := term.State()
	commit(&fsm.Command{Op: &fsm.Command_ConfirmHistory{ConfirmHistory: &fsm.ConfirmHistory{Through: state.History().Index, HistoryId: state.History().ID}}})
	commit(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
	for _, m := range group {
		await(t, "a small log, file and snapshot", func() bool {
			file, err := os.Stat(m.disk.path)
			must(t, err)
			return file.Size() < count*script/4 && m.entries.size(0, math.MaxUint64) <= least && m.machine.lastSnapshot().bytes < script
		})
	}
	leader.submitScripts(t, 1)
}
