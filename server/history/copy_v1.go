package history

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/backup"
)

// Controllers of cluster version 1 copy the history in whole batches, and have no shared parts.

// batchTimeout bounds the wait for one batch, which is as large as its last job.
const batchTimeout = time.Minute

// Since answers another controller's ReadHistory.
func (s *Store) Since(ctx context.Context, after uint64) (*peer.ReadHistoryResponse, error) {
	batch, through, err := s.readBatch(ctx, after, max(after, s.Index()), map[string]bool{})
	response := &peer.ReadHistoryResponse{Through: through}
	for _, item := range batch {
		if archive := item.GetArchive(); archive != nil {
			response.Archives = append(response.Archives, archive)
		}
	}
	return response, err
}

// copyFromV1 is copyFrom for a controller that has no CopyHistory. It sends a message of any size.
func (s *Store) copyFromV1(ctx context.Context, other peer.ControllerServiceClient) error {
	for {
		asking, cancel := context.WithTimeout(ctx, batchTimeout)
		request := &peer.ReadHistoryRequest{After: s.Index(), HistoryId: s.ID()}
		batch, err := other.ReadHistory(asking, request, grpc.MaxCallRecvMsgSize(batchBytes+backup.MaxPart))
		cancel()
		if err != nil || batch.Through <= request.After {
			return err
		}
		items := make([]*fsm.BackupPart, len(batch.Archives))
		for i, archive := range batch.Archives {
			items[i] = &fsm.BackupPart{Item: &fsm.BackupPart_Archive{Archive: archive}}
		}
		if err := s.commit(ctx, items, batch.Through); err != nil {
			return err
		}
	}
}
