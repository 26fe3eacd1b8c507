package api

import (
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/server/backup"
	"github.com/quorate/quorate/server/history"
)

// Backup implements rpc.AdminServiceServer. Once begun, it outlasts the term.
func (s *Server) Backup(request *rpc.BackupRequest, stream rpc.AdminService_BackupServer) error {
	ctx := stream.Context()
	c := callOf(ctx)
	c.request = request
	if c.term == nil {
		return s.forwardBackup(request, stream)
	}
	manifest := &fsm.Manifest{ClusterId: s.authority.ClusterID(), Time: time.Now().UnixNano(), Version: release.Version}
	if request.Keys {
		if c.token != nil {
			return notPermitted.Refuse("keys", "the cluster's keys are given only to a user on a controller or login host").Err()
		}
		var err error
		manifest.Keys, err = s.authority.Export()
		if err != nil {
			return err
		}
	}
	if err := c.auditOnly(ctx, ""); err != nil {
		return err
	}
	view := c.view()
	out := pieceWriter(func(piece []byte) error { return stream.Send(&rpc.BackupResponse{Data: piece}) })
	err := backup.Write(out, manifest, view, s.history.Export(ctx, view))
	if errors.Is(err, history.ErrBehind) {
		return status.Error(codes.Unavailable, err.Error())
	}
	return err
}

// pieceWriter passes on what is written to it in pieces of at most backup.PieceSize.
type pieceWriter func(piece []byte) error

func (send pieceWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, backup.PieceSize) {
		if err := send(piece); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (s *Server) forwardBackup(request *rpc.BackupRequest, stream rpc.AdminService_BackupServer) error {
	conn, ctx, done, err := s.toLeader(callOf(stream.Context()).passOn(stream.Context()))
	if err != nil {
		return err
	}
	defer done()
	source, err := rpc.NewAdminServiceClient(conn).Backup(ctx, request)
	if err != nil {
		return err
	}
	return relay(source.Recv, stream.Send)
}

// relay passes messages on until either stream ends.
func relay[M any](receive func() (*M, error), send func(*M) error) error {
	for {
		message, err := receive()
		if err == nil {
			err = send(message)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
