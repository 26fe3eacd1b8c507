package replica

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestTimeoutsFollowTheDiskAndTheSize(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		conditions
		want timeouts
	}{
		"a small cluster on a fast disk": {conditions{nodes: 100, jobs: 10_000, write: 2 * ms}, timeouts{150 * ms, 150 * ms}},
		"100 ms for each of two syncs":   {conditions{write: 200 * ms}, timeouts{150 * ms, 1600 * ms}},
		"a slower voter":                 {conditions{write: ms, failedElections: 3}, timeouts{150 * ms, 1200 * ms}},
		"many failed elections":          {conditions{failedElections: 1000}, timeouts{150 * ms, 9600 * ms}},
		"a disk that takes a minute":     {conditions{write: time.Minute}, timeouts{150 * ms, 30 * time.Second}},
		"a GiB of scripts":               {conditions{blobMiB: 1024}, timeouts{550 * ms, 550 * ms}},
		"a TiB of scripts":               {conditions{blobMiB: 1 << 20}, timeouts{1150 * ms, 1150 * ms}},
		"bulk work":                      {conditions{busy: true}, timeouts{650 * ms, 650 * ms}},
		"the largest cluster":            {conditions{nodes: 10_000, jobs: 1_000_000}, timeouts{1400 * ms, 1400 * ms}},
	} {
		test.setting = 150 * ms
		if got := test.timeouts(); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestEveryControllersTimeoutGrowsWithTheCluster(t *testing.T) {
	const nodes, want = 500, 200 * time.Millisecond
	group := startGroup(t, func(ctx context.Context, term *Term) error {
		_, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: new(rpc.Config)}}})
		if err != nil {
			return err
		}
		var joining errgroup.Group
		for i := range nodes {
			join := &fsm.RegisterNode{Node: fmt.Sprint("n", i), Hello: &peer.Hello{Hardware: &rpc.Hardware{Cpus: 1}}}
			joining.Go(func() error {
				_, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: join}})
				return err
			})
		}
		err = joining.Wait()
		<-ctx.Done()
		return err
	}, func(*config.Daemon) {})
	for _, m := range group {
		await(t, "the timeout to grow", func() bool { return m.raft.Load().ReloadableConfig().HeartbeatTimeout == want })
	}
}

// This also holds setTimeouts to the release of raft that is in go.mod.
func TestALeaderOutlastsASilenceThatIsWithinItsNewTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, first := raft.NewInmemTransport("first")
		_, second := raft.NewInmemTransport("second")
		first.Connect("second", second)
		second.Connect("first", first)
		group := raft.Configuration{Servers: []raft.Server{{ID: "first", Address: "first"}, {ID: "second", Address: "second"}}}
		start := func(network *raft.InmemTransport, timeout time.Duration) *raft.Raft {
			options := raft.DefaultConfig()
			options.LocalID, options.Logger = raft.ServerID(network.LocalAddr()), hclog.NewNullLogger()
			options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = timeout, timeout, timeout
			store := raft.NewInmemStore()
			started, err := raft.NewRaft(options, new(raft.MockFSM), store, store, raft.NewInmemSnapshotStore(), network)
			if err == nil {
				err = started.BootstrapCluster(group).Error()
			}
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = started.Shutdown().Error() })
			return started
		}
		leader := start(first, 150*time.Millisecond)
		start(second, time.Hour)
		<-leader.LeaderCh()

		if err := setTimeouts(leader, timeouts{silence: 2 * time.Second, election: 2 * time.Second}); err != nil {
			t.Fatal(err)
		}
		first.DisconnectAll()
		time.Sleep(time.Second)
		if leader.State() != raft.Leader {
			t.Error("the leader stepped down after half of its timeout")
		}
		time.Sleep(2 * time.Second)
		if leader.State() == raft.Leader {
			t.Error("the leader has outlasted its timeout")
		}
	})
}

func TestLargeEntriesLengthenTheSilenceForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var largest largestEntry
		for _, step := range []struct {
			size int64
			want time.Duration
		}{{1<<20 - 1, 0}, {4<<20 + 100, 4 * silencePerMiB}, {1 << 20, 4 * silencePerMiB}, {100, 4 * silencePerMiB}, {100, 0}, {1 << 30, 16 * silencePerMiB}} {
			<-time.After(largeEntryTime * 2 / 3)
			largest.note(step.size)
			if got := (conditions{largestMiB: largest.mebibytes()}).timeouts().silence; got != step.want {
				t.Errorf("after an entry of %d bytes, %v is added, want %v", step.size, got, step.want)
			}
		}
	})
}

func TestOnlyBulkWorkCountsAsBusyAndOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w workload
		applyFor := func(each time.Duration) {
			for range 300 {
				time.Sleep(10 * time.Millisecond)
				w.note(each)
			}
		}
		if applyFor(time.Millisecond); w.busy() {
			t.Error("a tenth of the time counts as busy")
		}
		if applyFor(3 * time.Millisecond); !w.busy() {
			t.Error("three tenths of the time do not count as busy")
		}
		if time.Sleep(busyTime); w.busy() {
			t.Error("it stays busy")
		}
	})
}
