package srun

import (
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// maxWholeFence leaves room in a message for its other fields.
const maxWholeFence = limits.Message - 1024

// postWholeFence serves a node whose keeper is of cluster version 1, and would take each piece for a fence.
func (h *hub) postWholeFence(node *channel) {
	if len(h.puts) <= maxWholeFence {
		node.post(&peer.RunRequest{Fence: &peer.Fence{Puts: h.puts}})
	} else if !h.failed {
		h.errorf("StepId=%s has put more than %d MiB for one fence of PMI, which is the limit on %s for a job that began before the upgrade",
			h.name, maxWholeFence>>20, node.placement.GetNode())
		h.fail(&peer.Exit{Code: 1})
	}
}
