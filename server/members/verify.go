package members

import (
	"context"
	"encoding/hex"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

// hashTimeout is how long a controller has to reach an index and hash its state.
const hashTimeout = 30 * time.Second

// Verify has every member hash its state at one index, and logs it if they differ. It also finds those
// that lack a part of the history.
func (g *Group) Verify(ctx context.Context, term *replica.Term) (*rpc.VerifyStateResponse, error) {
	result, err := term.Propose(ctx, &fsm.Command{Op: &fsm.Command_Verify{Verify: new(fsm.Verify)}})
	if err != nil {
		return nil, err
	}
	if result.Failure != nil {
		return nil, result.Failure.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, hashTimeout)
	defer cancel()
	response := &rpc.VerifyStateResponse{Index: result.Id}
	var asking sync.WaitGroup
	for _, member := range g.replica.Members() {
		row := &rpc.StateHash{Controller: member.Name}
		response.Hashes = append(response.Hashes, row)
		asking.Go(func() {
			hash, err := g.hashOf(ctx, member, response.Index)
			row.Hash, row.Error = hex.EncodeToString(hash), status.Convert(err).Message()
		})
	}
	asking.Wait()
	g.findMissingHistory(ctx, response.Hashes)

	distinct := map[string]bool{}
	for _, row := range response.Hashes {
		distinct[row.Hash] = true
	}
	delete(distinct, "")
	g.diverged.Store(len(distinct) > 1)
	if len(distinct) > 1 {
		g.log.Error("the controllers' states differ; run quorate verify", "index", response.Index)
	}
	return response, nil
}

func (g *Group) hashOf(ctx context.Context, member replica.Member, index uint64) ([]byte, error) {
	if member.ID == g.replica.ID() {
		return g.replica.Hash(ctx, index)
	}
	other, err := g.client(member)
	if err != nil {
		return nil, err
	}
	reply, err := other.HashState(ctx, &peer.HashStateRequest{Index: index})
	return reply.GetHash(), err
}

// Diverged reports whether the states differed when this controller last compared them.
func (g *Group) Diverged() bool { return g.diverged.Load() }

// VerifyEvery compares the states at this interval until the term ends.
func (g *Group) VerifyEvery(ctx context.Context, term *replica.Term, interval time.Duration) error {
	defer g.diverged.Store(false) // it is for the next leader to say
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		if _, err := g.Verify(ctx, term); err != nil {
			return err
		}
	}
}
