package scontrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

var reservationKeys = [...]string{
	"ReservationName", "StartTime", "EndTime", "Duration", "Nodes", "NodeCnt", "PartitionName", "Users", "Flags",
	"Accounts", "Groups", "CoreCnt", "Licenses", "TRES", "MaxStartDelay",
}

// reservationSettings drops the word "reservation", and reads the rest.
func reservationSettings(args []string) ([]setting, error) {
	if len(args) > 0 && notation.Abbreviates(args[0], "reservations", 3) && (len(args) == 1 || strings.Contains(args[1], "=")) {
		args = args[1:]
	}
	return parseSettings(args, reservationKeys[:], refusedReservationKeys()...)
}

func nameIn(settings []setting) string {
	if i := slices.IndexFunc(settings, func(s setting) bool { return s.key == "ReservationName" }); i >= 0 {
		return settings[i].value
	}
	return ""
}

func (s *command) createReservation(ctx context.Context, args []string) (err error) {
	defer func() { err = s.CallFailed("Error creating the reservation: ", err) }()
	settings, err := reservationSettings(args)
	if err != nil {
		return err
	}
	r := &rpc.Reservation{}
	request := &rpc.CreateReservationRequest{Reservation: r}
	if err := amend(request, settings, s.style.Now); err != nil {
		return err
	}
	switch {
	case r.GetNodes() == "" && request.GetNodeCount() == 0 && request.GetPartition() == "" && request.GetCoreCount() == nil && len(r.GetLicenses()) == 0:
		return errors.New("a reservation needs Nodes, NodeCnt, PartitionName, CoreCnt or Licenses")
	case strings.EqualFold(r.GetNodes(), "ALL") && request.GetPartition() != "":
		r.Nodes = ""
	}
	r.Nodes, err = s.resolveNodes(ctx, r.GetNodes())
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	reply, err := cluster.CreateReservation(ctx, request)
	if err == nil {
		fmt.Fprintln(s.Out, "Reservation created:", console.Printable(reply.GetReservation().GetName()))
	}
	return err
}

func (s *command) updateReservation(ctx context.Context, args []string) (err error) {
	defer func() { err = s.CallFailed("Error updating the reservation: ", err) }()
	settings, err := reservationSettings(args)
	if err != nil {
		return err
	}
	existing, err := view.Reservations(ctx, s.Console)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(existing, func(r view.Reservation) bool { return r.GetName() == nameIn(settings) })
	if i < 0 {
		return rpc.Problem_PROBLEM_INVALID_RESERVATION.Refuse("", "there is no reservation %q", nameIn(settings)).Err()
	}
	r := existing[i].Reservation
	amended := &rpc.CreateReservationRequest{Reservation: r}
	if err := amend(amended, settings, s.style.Now); err != nil {
		return err
	}
	if amended.GetNodeCount() > 0 || amended.GetPartition() != "" {
		return errors.New("NodeCnt and PartitionName pick nodes only for a new reservation: give Nodes")
	}
	r.Nodes, err = s.resolveNodes(ctx, r.GetNodes())
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	_, err = cluster.UpdateReservation(ctx, &rpc.UpdateReservationRequest{Reservation: r, IgnoreJobs: amended.GetIgnoreJobs(), CoreCount: amended.GetCoreCount()})
	if err == nil {
		fmt.Fprintln(s.Out, "Reservation updated.")
	}
	return err
}

func (s *command) deleteReservation(ctx context.Context, args []string) (err error) {
	defer func() { err = s.CallFailed("Error deleting the reservation: ", err) }()
	settings, err := reservationSettings(args)
	if err != nil {
		return err
	}
	if len(settings) != 1 || nameIn(settings) == "" {
		return errors.New("the form is: scontrol delete ReservationName=NAME")
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	_, err = cluster.DeleteReservation(ctx, &rpc.DeleteReservationRequest{Name: nameIn(settings)})
	return err
}
