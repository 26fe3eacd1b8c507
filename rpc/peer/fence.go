package peer

import "github.com/quorate/quorate/rpc/limits"

const (
	// MaxFence is how many bytes the tasks of a step may put between two fences. Every node holds them all.
	MaxFence = 1 << 30
	// fencePiece leaves room in a message for its other fields.
	fencePiece = limits.Message - 1024
)

// SplitFence returns the messages that carry a fence's puts to a node. There is at least one.
func SplitFence(puts []byte) []*Fence {
	var pieces []*Fence
	for len(puts) > fencePiece {
		pieces = append(pieces, &Fence{Puts: puts[:fencePiece], More: true})
		puts = puts[fencePiece:]
	}
	return append(pieces, &Fence{Puts: puts})
}
