package peer

// MaxFence is how many bytes the tasks of a step may put between two fences. Every node holds them all.
const MaxFence = 1 << 30

// SplitFence returns the messages that carry a fence's puts to a node that joins pieces. There is at least one. They are small,
// since the local daemon holds a few for each node.
func SplitFence(puts []byte) []*Fence {
	var pieces []*Fence
	for len(puts) > Chunk {
		pieces = append(pieces, &Fence{Puts: puts[:Chunk], More: true})
		puts = puts[Chunk:]
	}
	return append(pieces, &Fence{Puts: puts})
}
