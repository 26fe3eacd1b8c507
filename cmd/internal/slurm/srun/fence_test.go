package srun

import (
	"bytes"
	"testing"

	"github.com/quorate/quorate/rpc/peer"
)

func TestAFenceIsCutOnlyForANodeThatJoinsPieces(t *testing.T) {
	joining, released := newChannel(&peer.Placement{Node: "a"}), newChannel(&peer.Placement{Node: "b"})
	h := &hub{nodes: []*channel{joining, released}, result: new(peer.StepResult), fenced: map[string]bool{}}
	puts := bytes.Repeat([]byte("k"), 4*peer.Chunk)
	h.onFence(joining, &peer.Fence{Puts: puts[:peer.Chunk], JoinsPieces: true})
	h.onFence(released, &peer.Fence{Puts: puts[peer.Chunk:]})
	for node, want := range map[*channel]int{joining: 4, released: 1} {
		var joined []byte
		for _, request := range node.outbox {
			joined = append(joined, request.GetFence().GetPuts()...)
		}
		if len(node.outbox) != want || !bytes.Equal(joined, puts) {
			t.Errorf("%s got %d bytes in %d messages", node.placement.GetNode(), len(joined), len(node.outbox))
		}
	}
}
