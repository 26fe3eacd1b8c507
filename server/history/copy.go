package history

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/backup"
)

// pieceTimeout bounds the wait for another controller's next piece of the history.
const pieceTimeout = 10 * time.Second

// Send answers another controller's CopyHistory. No message has more than backup.PieceSize, however large a job is.
func (s *Store) Send(ctx context.Context, request *peer.CopyHistoryRequest, send func(*peer.CopyHistoryResponse) error) error {
	through := s.Index()
	if s.ID() != request.HistoryId {
		return ErrBehind
	}
	if err := send(&peer.CopyHistoryResponse{Through: through}); err != nil {
		return err
	}
	out := bufio.NewWriterSize(pieceSender(send), backup.PieceSize)
	for item, err := range s.between(ctx, request.HistoryId, request.After, through) {
		if err == nil {
			_, err = protodelim.MarshalTo(out, item)
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

type pieceSender func(*peer.CopyHistoryResponse) error

func (send pieceSender) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, backup.PieceSize) {
		if err := send(&peer.CopyHistoryResponse{Data: slices.Clone(piece)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// copyFrom stores all that another controller has beyond this store's index.
func (s *Store) copyFrom(ctx context.Context, other peer.ControllerServiceClient) error {
	streaming, cancel := context.WithCancel(ctx)
	defer cancel()
	in := &pieceReader{watchdog: time.AfterFunc(pieceTimeout, cancel)}
	defer in.watchdog.Stop()

	var err error
	in.stream, err = other.CopyHistory(streaming, &peer.CopyHistoryRequest{After: s.Index(), HistoryId: s.ID()})
	if err != nil {
		return err
	}
	first, err := in.receive()
	switch {
	case status.Code(err) == codes.Unimplemented:
		return s.copyFromV1(ctx, other)
	case err != nil:
		return err
	case first.Through <= s.Index():
		return nil
	}
	return s.Add(ctx, backup.ReadParts(in), first.Through)
}

// pieceReader reads the bytes of a CopyHistory.
type pieceReader struct {
	stream   peer.ControllerService_CopyHistoryClient
	watchdog *time.Timer // ends the stream
	rest     []byte
}

func (r *pieceReader) receive() (*peer.CopyHistoryResponse, error) {
	r.watchdog.Reset(pieceTimeout)
	piece, err := r.stream.Recv()
	if !r.watchdog.Stop() {
		return nil, fmt.Errorf("nothing came for %v", pieceTimeout)
	}
	return piece, err
}

func (r *pieceReader) Read(to []byte) (int, error) {
	for len(r.rest) == 0 {
		piece, err := r.receive()
		if err != nil {
			return 0, err
		}
		r.rest = piece.Data
	}
	n := copy(to, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
