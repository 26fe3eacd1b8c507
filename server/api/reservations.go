package api

import (
	"context"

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

// pickNodes fills in the nodes of a reservation that names none, and the cores of one that asks for some.
func pickNodes(view *fsm.State, request *rpc.CreateReservationRequest) *rpc.Failure {
	r, cores := request.Reservation, request.CoreCount
	named, counted := r.Nodes != "", request.NodeCount != 0 || request.Partition != ""
	switch {
	case named && counted, !named && !counted && cores == nil && len(r.Licenses) == 0:
		return invalid.Refuse("reservation.nodes", "give either the nodes, or a count or a partition to pick them by")
	case !counted && cores == nil:
		return nil
	}
	if _, failure := validate.Nodes(view, "reservation.nodes", r.Nodes); failure != nil {
		return failure
	}
	partition, failure := validate.Partition(view, "partition", request.Partition)
	switch {
	case failure != nil:
	case cores != nil:
		failure = sched.PickCores(view, r, cores, partition, request.NodeCount, request.IgnoreJobs)
	default:
		r.Nodes, failure = sched.PickNodes(view, r, partition, request.NodeCount, request.IgnoreJobs)
	}
	return failure
}

// UpdateReservation implements rpc.ClusterServiceServer.
func (s *Server) UpdateReservation(ctx context.Context, request *rpc.UpdateReservationRequest) (*rpc.UpdateReservationResponse, error) {
	if err := s.checkReservation(ctx, request.Reservation); err != nil {
		return nil, err
	}
	if request.CoreCount != nil {
		again := &rpc.CreateReservationRequest{Reservation: request.Reservation, CoreCount: request.CoreCount, IgnoreJobs: request.IgnoreJobs}
		if failure := pickNodes(callOf(ctx).view(), again); failure != nil {
			return nil, failure.Err()
		}
	}
	_, err := s.putReservation(ctx, request.RequestId, &fsm.PutReservation{Reservation: request.Reservation, Replace: true, IgnoreJobs: request.IgnoreJobs})
	return new(rpc.UpdateReservationResponse), err
}

// checkReservation checks the caller's rights, and all of a reservation but its nodes.
func (s *Server) checkReservation(ctx context.Context, r *rpc.Reservation) error {
	if err := callOf(ctx).needOperator(scopeReservations); err != nil {
		return err
	}
	return s.checkTerms(ctx, r)
}

func (s *Server) putReservation(ctx context.Context, requestID string, put *fsm.PutReservation) (*fsm.Result, error) {
	c := callOf(ctx)
	if failure := settleNodes(c.view(), put.Reservation); failure != nil {
		return nil, failure.Err()
	}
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
