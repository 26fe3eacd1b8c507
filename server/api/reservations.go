package api

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
	"github.com/quorate/quorate/server/validate"
)

// ListReservations implements rpc.ClusterServiceServer.
func (s *Server) ListReservations(ctx context.Context, request *rpc.ListReservationsRequest) (*rpc.ListReservationsResponse, error) {
	room, err := callOf(ctx).windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	reservations := take(room, s.visibleReservations(ctx, view))
	next, err := room.nextToken()
	return &rpc.ListReservationsResponse{Reservations: reservations, NextPageToken: next}, err
}

// CreateReservation implements rpc.ClusterServiceServer.
func (s *Server) CreateReservation(ctx context.Context, request *rpc.CreateReservationRequest) (*rpc.CreateReservationResponse, error) {
	c, reservation := callOf(ctx), request.Reservation
	if result := c.earlierAnswer(request.RequestId); result != nil {
		return &rpc.CreateReservationResponse{Reservation: result.Reservation}, nil
	}
	if err := s.checkReservation(ctx, reservation); err != nil {
		return nil, err
	}
	if failure := pickNodes(c.view(), request); failure != nil {
		return nil, failure.Err()
	}
	result, err := s.putReservation(ctx, request.RequestId, &fsm.PutReservation{Reservation: reservation, IgnoreJobs: request.IgnoreJobs})
	return &rpc.CreateReservationResponse{Reservation: result.GetReservation()}, err
}

// pickNodes fills in the nodes of a reservation that names none.
func pickNodes(view *fsm.State, request *rpc.CreateReservationRequest) *rpc.Failure {
	counted := request.NodeCount != 0 || request.Partition != ""
	switch named := request.Reservation.Nodes != ""; {
	case named && !counted:
		return nil
	case named || !counted:
		return invalid.Refuse("reservation.nodes", "give either the nodes, or a count or a partition to pick them by")
	}
	partition, failure := validate.Partition(view, "partition", request.Partition)
	if failure == nil {
		request.Reservation.Nodes, failure = sched.PickNodes(view, request.Reservation, partition, request.NodeCount, request.IgnoreJobs)
	}
	return failure
}

// UpdateReservation implements rpc.ClusterServiceServer.
func (s *Server) UpdateReservation(ctx context.Context, request *rpc.UpdateReservationRequest) (*rpc.UpdateReservationResponse, error) {
	if err := s.checkReservation(ctx, request.Reservation); err != nil {
		return nil, err
	}
	_, err := s.putReservation(ctx, request.RequestId, &fsm.PutReservation{Reservation: request.Reservation, Replace: true, IgnoreJobs: request.IgnoreJobs})
	return new(rpc.UpdateReservationResponse), err
}

// checkReservation checks the caller's rights, and all of a reservation but its nodes.
func (s *Server) checkReservation(ctx context.Context, r *rpc.Reservation) error {
	const problem = rpc.Problem_PROBLEM_INVALID_RESERVATION
	if err := callOf(ctx).needOperator(scopeReservations); err != nil {
		return err
	}
	if failure := validate.Label("reservation.name", r.GetName()); failure != nil {
		return failure.Err()
	}
	if failure := validate.Time("reservation.start_time", r.GetStartTime()); failure != nil {
		return failure.Err()
	}
	if failure := validate.Time("reservation.end_time", r.GetEndTime()); failure != nil {
		return failure.Err()
	}
	var failure *rpc.Failure
	switch {
	case r.GetStartTime() == nil || r.GetEndTime() == nil:
		failure = problem.Refuse("reservation", "a reservation needs a start and an end")
	case !r.EndTime.AsTime().After(r.StartTime.AsTime()) || r.EndTime.AsTime().Before(time.Now()):
		failure = problem.Refuse("reservation.end_time", "a reservation must end after it starts, and in the future")
	case strings.ContainsFunc(r.Name, func(c rune) bool { return c == ',' || unicode.IsSpace(c) || !unicode.IsPrint(c) }):
		failure = problem.Refuse("reservation.name", "a reservation's name is one word without commas")
	case len(r.Users) == 0 && !r.Maintenance:
		failure = problem.Refuse("reservation.users", "a reservation is for some users, or for maintenance")
	}
	if failure != nil {
		return failure.Err()
	}
	return s.checkUsers(ctx, "reservation.users", r.Users)
}

func (s *Server) putReservation(ctx context.Context, requestID string, put *fsm.PutReservation) (*fsm.Result, error) {
	c := callOf(ctx)
	names, failure := validate.Nodes(c.view(), "reservation.nodes", put.Reservation.Nodes)
	if failure == nil && len(names) == 0 {
		failure = rpc.Problem_PROBLEM_INVALID_RESERVATION.Refuse("reservation.nodes", "the reservation has no nodes")
	}
	if failure != nil {
		return nil, failure.Err()
	}
	slices.SortFunc(names, hostlist.Compare)
	put.Reservation.Nodes = hostlist.Compress(slices.Compact(names))

	result, err := c.propose(ctx, requestID, &fsm.Command{Op: &fsm.Command_PutReservation{PutReservation: put}})
	if err == nil {
		s.log.Info("a reservation was stored", "by", c.user.Name, "name", result.Reservation.GetName(), "nodes", put.Reservation.Nodes)
	}
	return result, err
}

// DeleteReservation implements rpc.ClusterServiceServer.
func (s *Server) DeleteReservation(ctx context.Context, request *rpc.DeleteReservationRequest) (*rpc.DeleteReservationResponse, error) {
	c := callOf(ctx)
	if err := c.needOperator(scopeReservations); err != nil {
		return nil, err
	}
	if failure := validate.Label("name", request.Name); failure != nil {
		return nil, failure.Err()
	}
	deletion := &fsm.DeleteReservation{Name: request.Name}
	if _, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_DeleteReservation{DeleteReservation: deletion}}); err != nil {
		return nil, err
	}
	s.log.Info("a reservation was deleted", "by", c.user.Name, "name", request.Name)
	return new(rpc.DeleteReservationResponse), nil
}
