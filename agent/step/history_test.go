package step

import (
	"testing"

	"github.com/quorate/quorate/rpc/peer"
)

func TestHistoryDropsOldOutputButNoExit(t *testing.T) {
	var h history
	h.add(&peer.RunResponse{Output: []byte("first")})
	h.add(&peer.RunResponse{Rank: 1, Exit: &peer.Exit{Code: 7}})
	h.add(&peer.RunResponse{Fence: &peer.Fence{}})
	for range 100 {
		h.add(&peer.RunResponse{Output: make([]byte, peer.Chunk)})
	}
	exit, _ := h.after(0)
	next, _ := h.after(exit.GetSequence())
	if exit.GetExit().GetCode() != 7 || next.GetSequence() != 100 || next.offset != 5+97*peer.Chunk || h.size > replayWindow {
		t.Errorf("a reader gets %v, and then event %d at byte %d, of %d bytes kept", exit, next.GetSequence(), next.offset, h.size)
	}
	_, changed := h.after(102)
	h.add(&peer.RunResponse{Done: &peer.Done{}})
	if !isClosed(changed) {
		t.Error("a reader that waits is not woken")
	}
}
