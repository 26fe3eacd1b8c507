package replica

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/stall"
)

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

func TestALeaderThatCannotApplyStepsAsideUntilItCan(t *testing.T) {
	group := startGroup(t, keepProposing, func(*config.Daemon) {})
	stuck := awaitLeaderOtherThan(t, group, nil)
	stuck.applying.Lock()
	unblock := sync.OnceFunc(stuck.applying.Unlock)
	defer unblock()

	await(t, "the leader to withdraw", func() bool { return stuck.currentLeadership() == Leadership{Withdrawn: true} })
	if stalls := stuck.Stalls(); !slices.ContainsFunc(stalls, func(s stall.Stall) bool { return s.Work == stall.Apply }) {
		t.Errorf("its stalls are %v", stalls)
	}
	successor := awaitLeaderOtherThan(t, group, stuck)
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
