package backlog

import (
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// Backlog is the records of steps that wait, by job, and the reports that must follow them. Its zero value is empty.
type Backlog struct {
	queue quota.Queue[uint64, stepOrReport]
}

type stepOrReport struct {
	step   *rpc.Step
	report *peer.Report
}

// Add takes what belongs in the backlog. It returns the rest of the request, or nil if nothing is left.
func (b *Backlog) Add(request *peer.SessionRequest) *peer.SessionRequest {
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

// Next returns a piece that has a record of each job in turn, and ends with the one that reaches a size in bytes. It returns nil
// if the backlog is empty. The leader takes a message's steps before its reports.
func (b *Backlog) Next(bytes int) *peer.SessionRequest {
	piece, size := new(peer.SessionRequest), 0
	for size < bytes {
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
	if len(piece.Steps)+len(piece.Reports) == 0 {
		return nil
	}
	return piece
}
