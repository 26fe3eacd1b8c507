package api

import (
	"context"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/access"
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
	if !c.rights.SeesNodeEvents() {
		return nil, notPermitted.Refuse("", "the past of the nodes is private, and takes an operator").Err()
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
	response := &rpc.ListPeriodsResponse{Periods: s.visiblePeriods(ctx, view, periods), Now: timestamppb.Now(), FirstTime: fsm.Timestamp(view.FirstPeriodTime())}
	if next != 0 {
		response.NextPageToken = strconv.FormatUint(next, 10)
	}
	return response, nil
}

// visiblePeriods takes out the reservations that the caller may not see, and the jobs that a node's reason names.
func (s *Server) visiblePeriods(ctx context.Context, view *fsm.State, periods []*rpc.Period) (shown []*rpc.Period) {
	c := callOf(ctx)
	if !c.rights.Hides(access.Reservations, access.Jobs) {
		return periods
	}
	for _, period := range periods {
		if r := period.GetReservation(); r != nil && !c.rights.SeesReservation(r) {
			continue
		}
		if mark := period.GetNode().GetMark(); mark != nil {
			period = proto.CloneOf(period)
			period.GetNode().Mark = c.rights.RedactMark(view, mark)
		}
		shown = append(shown, period)
	}
	return shown
}
