//go:build faults

package faults

import (
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/integration/harness"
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
