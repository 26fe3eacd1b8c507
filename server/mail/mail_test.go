package mail

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/quota"
)

func TestOneUsersMailNeitherDelaysNorCrowdsOutAnothers(t *testing.T) {
	var log strings.Builder
	m := New(slog.New(slog.NewTextHandler(&log, nil)))
	m.setQueue(new(quota.Queue[uint32, fsm.Notice]))
	of := func(uid uint32) []fsm.Notice { return []fsm.Notice{{Job: &fsm.Job{Owner: &rpc.User{Uid: uid}}}} }
	for range 2 * backlog {
		m.Notify(of(1))
	}
	m.Notify(of(2))
	var order []uint32
	for notice, found := m.next(); found; notice, found = m.next() {
		order = append(order, notice.Job.Owner.Uid)
	}
	if at, lines := slices.Index(order, 2), strings.Count(log.String(), "\n"); at != 1 || len(order) != backlog+1 || lines != 1 {
		t.Errorf("the second user's mail is number %d of %d, and the log has %d lines", at, len(order), lines)
	}
}
