package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// unlimitedReservation is how long Slurm makes a reservation of unlimited duration.
const unlimitedReservation = 365 * 24 * time.Hour

var reservationKeys = [...]string{"ReservationName", "StartTime", "EndTime", "Duration", "Nodes", "NodeCnt", "PartitionName", "Users", "Flags"}

// reservationSettings drops the word "reservation", and reads the rest.
func reservationSettings(args []string) ([]setting, error) {
	if len(args) > 0 && notation.Abbreviates(args[0], "PartitionName", 3) || len(args) == 1 && strings.HasPrefix(strings.ToLower(args[0]), "part") {
		return nil, errPartition
	}
	if len(args) > 1 && notation.Abbreviates(args[0], "reservations", 3) && strings.Contains(args[1], "=") {
		args = args[1:]
	}
	return parseSettings(args, reservationKeys[:])
}

func nameIn(settings []setting) string {
	if i := slices.IndexFunc(settings, func(s setting) bool { return s.key == "ReservationName" }); i >= 0 {
		return settings[i].value
	}
	return ""
}

// amend applies settings to a request. If only a reservation's start changes, it keeps its duration.
func amend(request *rpc.CreateReservationRequest, settings []setting, now time.Time) error {
	r := request.GetReservation()
	duration := view.Reservation{Reservation: r}.Duration()
	var end *timestamppb.Timestamp
	for _, s := range settings {
		var err error
		switch s.key {
		case "ReservationName":
			r.Name = s.value
		case "StartTime":
			r.StartTime, err = parseMoment(s.value, now)
		case "EndTime":
			end, err = parseMoment(s.value, now)
		case "Duration":
			duration, err = notation.ParseLimit(s.value)
			if duration == 0 && strings.Trim(s.value, "0:-") != "" {
				duration = unlimitedReservation
			}
		case "Nodes":
			r.Nodes = s.value
		case "NodeCnt":
			n, bad := strconv.ParseUint(s.value, 10, 31)
			request.NodeCount = uint32(n)
			if bad != nil || n == 0 {
				err = errors.New("it must be a positive number")
			}
		case "PartitionName":
			request.Partition = s.value
		case "Users":
			r.Users = amendUsers(r.GetUsers(), s)
		case "Flags":
			err = amendFlags(request, s.value)
		}
		if err != nil {
			return fmt.Errorf("%s=%s: %w", s.key, s.value, err)
		}
	}
	switch {
	case r.GetStartTime() == nil:
		return errors.New("a reservation needs a StartTime")
	case end == nil && duration <= 0:
		return errors.New("a reservation needs an EndTime or a Duration")
	}
	r.EndTime = cmp.Or(end, timestamppb.New(r.GetStartTime().AsTime().Add(duration)))
	return nil
}

func parseMoment(s string, now time.Time) (*timestamppb.Timestamp, error) {
	t, err := notation.ParseTime(s, now)
	return timestamppb.New(t.Truncate(time.Second)), err
}

func amendUsers(users []string, s setting) []string {
	named := strings.FieldsFunc(s.value, func(r rune) bool { return r == ',' })
	if s.change == 0 {
		return named
	}
	users = slices.DeleteFunc(users, func(user string) bool { return slices.Contains(named, user) })
	if s.change == '+' {
		users = append(users, named...)
	}
	return users
}

func amendFlags(request *rpc.CreateReservationRequest, list string) error {
	for flag := range strings.SplitSeq(strings.ToUpper(list), ",") {
		name, cleared := strings.CutPrefix(strings.TrimPrefix(flag, "+"), "-")
		switch {
		case notation.Abbreviates(name, "MAINTENANCE", 5):
			request.Reservation.Maintenance = !cleared
		case name == "IGNORE_JOBS":
			request.IgnoreJobs = !cleared
		case name != "" && name != "SPEC_NODES": // every reservation is of specific nodes
			return fmt.Errorf("the flag %s is not supported: the flags are MAINT and IGNORE_JOBS", name)
		}
	}
	return nil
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
	case r.GetNodes() == "" && request.GetNodeCount() == 0 && request.GetPartition() == "":
		return errors.New("a reservation needs Nodes, NodeCnt or PartitionName")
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
	_, err = cluster.UpdateReservation(ctx, &rpc.UpdateReservationRequest{Reservation: r, IgnoreJobs: amended.GetIgnoreJobs()})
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
