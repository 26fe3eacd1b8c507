package step

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/step/pmi"
	"github.com/quorate/quorate/rpc/peer"
)

// newPMIServer makes the server by which the step's tasks find each other. It reaches the other nodes through the client.
func (r *run) newPMIServer() *pmi.Server {
	step := pmi.Step{Name: r.name(), NodeOfRank: r.nodeOfRank, AppOfRank: r.programs.AppOfRank, Node: r.node, Abort: r.abort, Grow: r.grow}
	if len(r.spec.GetLayout().GetNodes()) > 1 {
		step.Fence = r.exchangeFence
	}
	return pmi.NewServer(step)
}

// connectPMI returns how a task reaches the step's PMI and PMIx servers. The caller closes its socket, if it has one.
func (r *run) connectPMI(rank uint32) (own launch.PMI, err error) {
	if r.pmi != nil {
		own.Socket, err = r.pmi.Connect(int(rank))
		own.Variables = r.pmi.Environment(int(rank), launch.PMIDescriptor)
	}
	if r.pmix != nil {
		own.Variables = append(own.Variables, r.pmix.Environment(int(rank))...)
	}
	return own, err
}

// closePMI returns when no process of the servers is left.
func (r *run) closePMI() {
	if r.pmi != nil {
		r.pmi.Close()
	}
	if r.pmix != nil {
		r.pmix.Close()
	}
}

// abort has the client kill the step on every node, because a task has asked for that.
func (r *run) abort(rank, status int, message string) {
	if message != "" {
		r.notify(fmt.Sprintf("task %d: %s", rank, message))
	}
	r.relay.post(&peer.RunResponse{Rank: uint32(rank), Abort: &peer.Exit{Code: uint32(status)}})
}

// exchangeFence sends the client this node's part of a fence, and waits for the parts of all nodes. PMI and PMIx take turns.
func (r *run) exchangeFence(ctx context.Context, puts []byte) ([]byte, error) {
	r.fenceTurn.Lock()
	defer r.fenceTurn.Unlock()
	r.relay.post(&peer.RunResponse{Fence: &peer.Fence{Puts: puts, JoinsPieces: true}})
	select {
	case all := <-r.fences:
		r.share.giveBack(len(all))
		return all, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// takeFence joins the pieces of a fence that the client sends, and hands the whole to exchangeFence.
func (r *run) takeFence(piece *peer.Fence) {
	if len(r.partialFence)+len(piece.GetPuts()) > peer.MaxFence {
		r.partialFence = nil
		r.kill() // srun refuses such a fence itself, and says why.
		return
	}
	if !r.grow(len(piece.GetPuts())) {
		return
	}
	r.partialFence = append(r.partialFence, piece.GetPuts()...)
	if piece.GetMore() {
		return
	}
	select {
	case r.fences <- r.partialFence:
	default: // Nobody has asked for it.
	}
	r.partialFence = nil
}
