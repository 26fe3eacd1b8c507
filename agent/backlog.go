package agent

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// backlogPiece is how many bytes of the backlog go in one message, besides the record that passes that size.
const backlogPiece = 64 << 10

// sendRequests sends what comes to the outbox, until ctx ends or a send fails. A job may have tens of megabytes of step records
// for a new leader. So those go in pieces, a record of each job in turn, and all else goes ahead of the next piece.
func sendRequests(ctx context.Context, waiting *outbox, send func(*peer.SessionRequest) error) {
	var held backlog
	for {
		for _, request := range waiting.Take() {
			if rest := held.add(request); rest != nil && send(rest) != nil {
				return
			}
		}
		if piece := held.next(); piece != nil {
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

// backlog is the records of steps that have yet to be sent, by job, and the reports that must follow them.
type backlog struct {
	queue quota.Queue[uint64, stepOrReport]
}

type stepOrReport struct {
	step   *rpc.Step
	report *peer.Report
}

// add takes what belongs in the backlog. It returns the rest of the request, or nil if nothing is left.
func (b *backlog) add(request *peer.SessionRequest) *peer.SessionRequest {
	if len(request.GetSteps())+len(request.GetReports()) == 0 {
		return request
	}
	rest := peer.ShallowCopy(request)
	rest.Steps, rest.Reports = nil, nil
	for _, step := range request.GetSteps() {
		b.queue.Put(step.GetJobId(), stepOrReport{step: step})
	}
	for _, report := range request.GetReports() {
		if job := report.GetId().GetJobId(); b.queue.Len(job) > 0 {
			b.queue.Put(job, stepOrReport{report: report})
		} else {
			rest.Reports = append(rest.Reports, report)
		}
	}
	if proto.Size(rest) == 0 {
		return nil
	}
	return rest
}

// next returns the next piece, or nil if the backlog is empty. The leader takes a message's steps before its reports.
func (b *backlog) next() *peer.SessionRequest {
	piece, size := new(peer.SessionRequest), 0
	for size < backlogPiece {
		item, found := b.queue.Take()
		if !found {
			break
		}
		if item.step != nil {
			piece.Steps = append(piece.Steps, item.step)
		} else {
			piece.Reports = append(piece.Reports, item.report)
		}
		size += proto.Size(item.step) + proto.Size(item.report)
	}
	if size == 0 {
		return nil
	}
	return piece
}
