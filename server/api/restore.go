package api

import (
	"bufio"
	"context"
	"errors"
	"os"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/backup"
)

// Restore implements rpc.AdminServiceServer. The file is kept beside the history, which is filled from it
// once the state has been replaced. The other controllers copy the history from there.
func (s *Server) Restore(stream rpc.AdminService_RestoreServer) error {
	ctx := stream.Context()
	c := callOf(ctx)
	if c.term == nil {
		return s.forwardRestore(stream)
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if failure := checkEnvelope(first); failure != nil {
		return failure.Err()
	}
	if !s.restoring.TryLock() {
		return status.Error(codes.Unavailable, "another restore is under way")
	}
	defer s.restoring.Unlock()
	view, err := c.term.Read(ctx)
	if err != nil {
		return err
	}
	if answer := c.earlierAnswer(first.RequestId); answer != nil {
		if err := s.resumeRestore(view.History(), first, stream); err != nil {
			return err
		}
		return s.finishRestore(answer, stream)
	}
	if s.history.ID() != view.History().ID {
		return status.Error(codes.Unavailable, "the history of the last restore is still being loaded")
	}

	id := max(uint64(time.Now().UnixNano()), view.History().ID+1)
	pieces, err := s.stageRestore(ctx, id, first, stream)
	if err != nil {
		_ = s.history.RemoveSeeds() // the next restore tries again
		return err
	}
	result, err := c.propose(ctx, first.RequestId, &fsm.Command{Op: &fsm.Command_RestoreSnapshot{RestoreSnapshot: &fsm.RestoreSnapshot{Id: id, Pieces: pieces}}})
	if err != nil {
		return err
	}
	return s.finishRestore(result, stream)
}

// receiveBackup writes a backup to a path, checks all of it, and returns its state and when that was saved.
func (s *Server) receiveBackup(path string, first *rpc.RestoreRequest, stream rpc.AdminService_RestoreServer) (state *fsm.State, saved time.Time, err error) {
	if err := errors.Join(s.history.RemoveSeeds(), spool(path, first, stream)); err != nil {
		return nil, saved, err
	}
	file, err := backup.Open(path)
	if err != nil {
		return nil, saved, invalid.Refuse("data", "%v", err).Err()
	}
	defer file.Close()
	state, _, err = file.Check()
	if err != nil {
		return nil, saved, invalid.Refuse("data", "%v", err).Err()
	}
	return state, time.Unix(0, file.Manifest.Time), nil
}

// stageRestore receives a backup and commits its snapshot in pieces, which it counts.
func (s *Server) stageRestore(ctx context.Context, id uint64, first *rpc.RestoreRequest, stream rpc.AdminService_RestoreServer) (pieces uint32, err error) {
	c := callOf(ctx)
	state, saved, err := s.receiveBackup(s.history.SeedPath(id), first, stream)
	if err != nil {
		return 0, err
	}
	if at := c.view().ClusterVersion(); state.ClusterVersion() > at {
		return 0, notReady.Refuse("data", "the backup is of cluster version %d, and the cluster is at %d; finalize its upgrade first", state.ClusterVersion(), at).Err()
	}
	state.SkipJobIDs(time.Since(saved))
	staged := bufio.NewWriterSize(pieceWriter(func(data []byte) error {
		pieces++
		return c.decide(ctx, &fsm.Command{Op: &fsm.Command_StageSnapshot{StageSnapshot: &fsm.StageSnapshot{Piece: &fsm.Piece{Id: id, Data: data}}}})
	}), backup.PieceSize)
	err = state.Snapshot(staged)
	if err == nil {
		err = staged.Flush()
	}
	return pieces, err
}

func spool(path string, first *rpc.RestoreRequest, stream rpc.AdminService_RestoreServer) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	write := func(piece *rpc.RestoreRequest) error {
		_, err := file.Write(piece.Data)
		return err
	}
	err = write(first)
	if err == nil {
		err = relay(stream.Recv, write)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func (s *Server) forwardRestore(stream rpc.AdminService_RestoreServer) error {
	conn, ctx, done, err := s.toLeader(callOf(stream.Context()).passOn(stream.Context()))
	if err != nil {
		return err
	}
	defer done()
	target, err := rpc.NewAdminServiceClient(conn).Restore(ctx)
	if err != nil {
		return err
	}
	if err := relay(stream.Recv, target.Send); err != nil {
		return err
	}
	response, err := target.CloseAndRecv()
	if err != nil {
		return err
	}
	return stream.SendAndClose(response)
}
