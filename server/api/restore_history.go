package api

import (
	"errors"
	"os"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// resumeRestore takes the backup once more if this leader lacks the history of a restore that has replaced
// the state. The leader that had the file may be gone for good.
func (s *Server) resumeRestore(past fsm.History, first *rpc.RestoreRequest, stream rpc.AdminService_RestoreServer) error {
	if s.history.HasSeed(past.ID) || s.history.Holds(past) {
		return nil
	}
	seed := s.history.SeedPath(past.ID)
	// The recorder loads a seed as soon as it is there.
	partial := seed + ".partial"
	_, _, err := s.receiveBackup(partial, first, stream)
	if err != nil {
		return errors.Join(err, s.history.RemoveSeeds())
	}
	return os.Rename(partial, seed)
}

// finishRestore answers once the restored history would outlast the loss of this controller.
func (s *Server) finishRestore(result *fsm.Result, stream rpc.AdminService_RestoreServer) error {
	c := callOf(stream.Context())
	ctx, cancel := c.term.Bind(stream.Context())
	defer cancel()
	if err := s.group.AwaitHistory(ctx, c.view().History()); err != nil {
		return c.term.Interrupted(ctx)
	}
	_ = s.history.RemoveSeeds() // one is left only if another controller's copy came first, and the next restore tries again
	return stream.SendAndClose(&rpc.RestoreResponse{NextJobId: result.Id})
}
