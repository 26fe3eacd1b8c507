package agent

import (
	"context"

	"github.com/quorate/quorate/rpc/backlog"
	"github.com/quorate/quorate/rpc/peer"
)

// backlogPiece is how many bytes of the backlog go in one message, besides the record that passes that size.
const backlogPiece = 64 << 10

// sendRequests sends what comes to the outbox, until ctx ends or a send fails. A job may have tens of megabytes of step records
// for a new leader. So those go in pieces, a record of each job in turn, and all else goes ahead of the next piece.
func sendRequests(ctx context.Context, waiting *outbox, send func(*peer.SessionRequest) error) {
	var held backlog.Backlog
	for ctx.Err() == nil {
		for _, request := range waiting.Take() {
			if rest := held.Add(request); rest != nil && send(rest) != nil {
				return
			}
		}
		if piece := held.Next(backlogPiece); piece != nil {
			if send(piece) != nil {
				return
			}
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-waiting.Ready():
		}
	}
}
