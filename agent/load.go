package agent

import (
	"context"
	"math"
	"time"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// loadVersion is the cluster version from which nodes report their load.
	loadVersion = 2
	// loadInterval bounds what 10,000 nodes send the leader to under 700 small messages a second.
	loadInterval = 15 * time.Second
)

// reportLoad tells the leader how busy the host is, at once and whenever that has changed enough to matter, until ctx ends.
func reportLoad(ctx context.Context, to *outbox) {
	var sent *rpc.NodeLoad
	for {
		// Without /proc/loadavg the load stays unknown, and is shown as that.
		if load, err := topology.ReadLoad("/"); err == nil && loadHasChanged(sent, load) {
			to.Put(&peer.SessionRequest{Load: load})
			sent = load
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(loadInterval):
		}
	}
}

// loadHasChanged reports whether either figure has moved by more than 1%, and the load by more than an idle host's does.
func loadHasChanged(from, to *rpc.NodeLoad) bool {
	moved := func(from, to, least float64) bool { return math.Abs(to-from) > max(from/100, least) }
	return from == nil || moved(from.GetCpuLoad(), to.GetCpuLoad(), 0.05) || moved(float64(from.GetFreeMemoryMb()), float64(to.GetFreeMemoryMb()), 0)
}
