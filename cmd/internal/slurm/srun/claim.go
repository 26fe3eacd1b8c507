package srun

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/peer"
)

// stepClaim holds a step's share of its job. While the step runs, it also carries what srun and the job's first node must
// know of each other.
type stepClaim = allocation.Claim[peer.ReserveRequest, peer.ReserveResponse]

var errGivenUp = errors.New("the node has failed")

// onNews acts on what the first node says. That may repeat what it has said before.
func (h *hub) onNews(news *peer.ReserveResponse) {
	for _, node := range h.nodes {
		if slices.Contains(news.GetLostNodes(), node.placement.GetNode()) {
			node.giveUp(errGivenUp)
		}
	}
	if signal := news.GetWarningSignal(); signal != 0 && !h.warned {
		h.warned = true
		h.broadcast(&peer.RunRequest{Signal: signal})
	}
}

// reportActivity tells the first node of a job that has a stall_timeout whenever the step has been active, until ctx ends.
func (h *hub) reportActivity(ctx context.Context, claim *stepClaim) {
	interval := h.tasks.GetLayout().GetActivityInterval().AsDuration()
	if interval <= 0 {
		return
	}
	for {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		if h.takeActivity() {
			claim.Tell(&peer.ReserveRequest{Active: true})
		}
	}
}

// takeActivity reports whether the step has been active on any node since the last call. A step that is started from outside
// its job never is, since its output is not the job's.
func (h *hub) takeActivity() (active bool) {
	for _, node := range h.nodes {
		active = node.active.Swap(false) || active
	}
	return active && h.variablesOfJob() != nil
}
