//go:build faults

package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// delaySyncs adds a delay to each sync of the daemon, in place of any earlier delay.
func (h *host) delaySyncs(delay time.Duration) string {
	h.t.Helper()
	h.endSyncDelay()
	strace := strings.Join(harness.SyncDelay{Delay: delay}.Strace("$(cat /run/daemon.pid)"), " ")
	h.Run(fmt.Sprintf("setsid %s >/dev/null 2>/run/strace.log </dev/null & echo $! >/run/strace.pid", strace))
	harness.Await(h.t, "strace to attach on "+h.Name, func() bool {
		return h.Try("grep -q attached /run/strace.log").Code == 0 || !h.running()
	})
	return h.Name
}

// endSyncDelay lets waiting syncs through, and returns once the daemon can be traced again.
func (h *host) endSyncDelay() {
	h.Try(`[ -e /run/strace.pid ] || exit 0
		pid=$(cat /run/strace.pid); rm /run/strace.pid /run/strace.log
		kill -KILL $pid; while kill -0 $pid; do sleep 0.01; done`)
}

func (n *nemesis) slowEveryController() string {
	delay := time.Duration(20+n.random.IntN(100)) * time.Millisecond
	for _, h := range n.controllers {
		h.delaySyncs(delay)
	}
	return fmt.Sprint("by ", delay)
}

func TestALeaderKilledInAHungSyncRejoins(t *testing.T) {
	s := newSite(t)
	n, hung := &nemesis{site: s, mayStop: map[*host]bool{}}, s.leader()
	hung.delaySyncs(harness.Hung)
	request := jobRequest("hung")
	request.Script = []byte("#!/bin/sh\n")
	// The job is accepted only by the next leader, so by then this one is in a sync.
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	if _, err := persist(ctx, func() (*rpc.SubmitJobResponse, error) { return s.login.client.SubmitJob(ctx, request) }); err != nil {
		t.Fatal(err)
	}
	n.stop(hung, "KILL")
	n.heal()
	harness.Await(t, "quorate verify to pass", func() bool { return s.login.Try("/home/bin/quorate verify").Code == 0 })
}
