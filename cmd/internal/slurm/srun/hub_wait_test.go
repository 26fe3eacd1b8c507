package srun

import (
	"testing"
	"time"

	"github.com/quorate/quorate/rpc/peer"
)

func TestWaitRunsOnlyWhileATaskIsLeft(t *testing.T) {
	layout := &peer.Layout{Nodes: []*peer.Placement{{Ranks: []uint32{0, 1, 2}}}}
	h := &hub{command: &command{}, tasks: &peer.Tasks{Layout: layout}}
	h.wait = time.Hour
	for rank, want := range []bool{true, true, false} {
		h.onExit("node1", uint32(rank), &peer.Exit{})
		if runs := h.waitExpired != nil; runs != want {
			t.Errorf("after task %d, the wait runs: %t", rank, runs)
		}
	}
}
