package replica

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/server/stall"
)

// member is a running replica whose state machine a test can block.
type member struct {
	*Replica
	applying sync.Mutex
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGroup(t *testing.T, lead func(context.Context, *Term) error) (group []*member) {
	authority, err := auth.NewAuthority()
	must(t, err)
	var controllers []config.Controller
	network := fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
	for i := 1; i <= 3; i++ {
		controllers = append(controllers, config.Controller{Name: fmt.Sprint("ctl", i), Address: fmt.Sprintf("%s.%d:17917", network, i)})
	}
	for _, controller := range controllers {
		settings := config.Daemon{
			Name: controller.Name, Listen: controller.Address, Controllers: controllers, DataDir: t.TempDir(),
			ElectionTimeout: 150 * time.Millisecond, SnapshotInterval: time.Hour, SnapshotEntries: 1000, TrailingEntries: 1000,
		}
		must(t, authority.Issue(settings.KeysDir(), auth.Host{Name: settings.Name, Role: auth.RoleController}))
		must(t, Bootstrap(settings, authority.ClusterID()))
		creds, err := auth.Load(settings.KeysDir())
		must(t, err)
		m := new(member)
		m.Replica, err = Open(settings, creds, func(fsm.Effects) {
			m.applying.Lock()
			defer m.applying.Unlock()
		}, slog.New(slog.DiscardHandler))
		must(t, err)
		ended := make(chan error)
		go func() { ended <- m.Run(t.Context(), lead) }()
		t.Cleanup(func() {
			must(t, <-ended)
			must(t, m.Close())
		})
		group = append(group, m)
	}
	return group
}

func keepProposing(ctx context.Context, term *Term) error {
	term.Announce()
	cmd := &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: new(rpc.Config)}}}
	for {
		if _, err := term.Propose(ctx, cmd); err != nil {
			return err
		}
		cmd = &fsm.Command{Op: &fsm.Command_Note{Note: new(fsm.Note)}}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (m *member) currentLeadership() Leadership {
	leadership, _ := m.Leadership()
	return leadership
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(time.Minute)
	for !holds() {
		select {
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestALeaderThatCannotApplyStepsAsideUntilItCan(t *testing.T) {
	group := startGroup(t, keepProposing)
	awaitLeaderOtherThan := func(not *member) *member {
		var at int
		await(t, "a leader", func() bool {
			at = slices.IndexFunc(group, func(m *member) bool { return m != not && m.currentLeadership().Term != nil })
			return at >= 0
		})
		return group[at]
	}
	stuck := awaitLeaderOtherThan(nil)
	stuck.applying.Lock()
	unblock := sync.OnceFunc(stuck.applying.Unlock)
	defer unblock()

	await(t, "the leader to withdraw", func() bool { return stuck.currentLeadership() == Leadership{Withdrawn: true} })
	if stalls := stuck.Stalls(); !slices.ContainsFunc(stalls, func(s stall.Stall) bool { return s.Work == stall.Apply }) {
		t.Errorf("its stalls are %v", stalls)
	}
	successor := awaitLeaderOtherThan(stuck)
	reached, _ := successor.State()

	unblock()
	await(t, "it to return and catch up", func() bool {
		state, _ := stuck.State()
		return stuck.currentLeadership().HasLeader() && state.Index() > reached.Index()
	})
}

func TestALargeRestoreIntoAnEmptyClusterHasTimeToApply(t *testing.T) {
	const piecesOfAMillionJobs = 400
	state := fsm.New()
	state.Apply(1, 1, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: new(rpc.Config)}}})
	for i := range uint64(piecesOfAMillionJobs) {
		state.Apply(2+i, 1, &fsm.Command{Op: &fsm.Command_StageSnapshot{StageSnapshot: &fsm.StageSnapshot{Piece: &fsm.Piece{Id: 1}}}})
	}
	if allowed := timeToApply(state); allowed < 1_000_000*applyLimitPerJob {
		t.Errorf("the restore is taken for a stall after %v", allowed)
	}
}
