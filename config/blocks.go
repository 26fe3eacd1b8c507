package config

import (
	"math/bits"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// blocks checks that no node is in two blocks, and that each of the block sizes is a group of the one before.
func (c *checker) blocks(topology *rpc.TopologyConfig) {
	byName(c, "block", topology.Blocks, "")
	blockOf := map[string]*rpc.BlockConfig{}
	for _, block := range topology.Blocks {
		if block.Nodes == "" {
			c.fail(block, "name", "block %s has no nodes", block.Name)
		}
		for _, node := range c.nodeList(block, "nodes", block.Nodes) {
			if other := blockOf[node]; other != nil && other != block {
				c.fail(block, "nodes", "node %s is already in block %s, on line %d", node, other.Name, c.line(other, "nodes"))
			}
			blockOf[node] = block
		}
	}
	sizes := topology.BlockSizes
	for i, size := range sizes {
		switch {
		case len(topology.Blocks) == 0:
			c.fail(topology, "block_sizes", "there are no blocks")
		case size == 0 || size > limits.Hosts:
			c.fail(topology, "block_sizes", "%d is not from 1 to %d", size, limits.Hosts)
		case i > 0 && (size == sizes[i-1] || size%sizes[i-1] != 0 || bits.OnesCount32(size/sizes[i-1]) != 1):
			c.fail(topology, "block_sizes", "%d is not 2, 4, 8 or a higher power of two times the %d before it", size, sizes[i-1])
		default:
			continue
		}
		return
	}
}
