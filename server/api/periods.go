package api

import (
	"context"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/validate"
)

// ListPeriods implements rpc.AccountingServiceServer.
func (s *Server) ListPeriods(ctx context.Context, request *rpc.ListPeriodsRequest) (*rpc.ListPeriodsResponse, error) {
	from, err := pageStart(request.PageToken)
	if err != nil {
		return nil, err
	}
	for _, kind := range request.Kinds {
		if failure := validate.Enum("kinds", kind); failure != nil {
			return nil, failure.Err()
		}
	}
	c := callOf(ctx)
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	if view.AtVersion1() {
		return nil, refuseHistoryAtVersion1("the record of the nodes' past")
	}
	if !s.history.Holds(view.History()) {
		return nil, errStillCopying
	}
	periods, next, err := s.history.Periods(ctx, view, history.PeriodQuery{
		Reader: c.user.Uid, Kinds: request.Kinds, FromNumber: from,
		EndedAfter: boundedNanos(request.StartTime), BegunBefore: boundedNanos(request.EndTime),
	})
	if err != nil {
		return nil, historyError(err)
	}
	response := &rpc.ListPeriodsResponse{Periods: periods, Now: timestamppb.Now(), FirstTime: fsm.Timestamp(view.FirstPeriodTime())}
	if next != 0 {
		response.NextPageToken = strconv.FormatUint(next, 10)
	}
	return response, nil
}
