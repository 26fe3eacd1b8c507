package api

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/recurrence"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/validate"
)

const invalidReservation = rpc.Problem_PROBLEM_INVALID_RESERVATION

// checkTerms checks all of a reservation but its nodes and cores, and fills in what the cluster sets of its recurrence.
func (s *Server) checkTerms(ctx context.Context, r *rpc.Reservation) error {
	view := callOf(ctx).view()
	for _, check := range []func(*fsm.State, *rpc.Reservation) *rpc.Failure{checkNameAndTimes, checkAudience, checkReservedSeats, settleRecurrence} {
		if failure := check(view, r); failure != nil {
			return failure.Err()
		}
	}
	if err := s.checkUsers(ctx, "reservation.users", r.Users); err != nil {
		return err
	}
	if err := s.checkUsers(ctx, "reservation.denied_users", r.DeniedUsers); err != nil {
		return err
	}
	switch unknown, err := directory.UnknownGroup(ctx, r.Groups); {
	case err != nil:
		return status.Error(codes.Unavailable, err.Error())
	case unknown != "":
		return invalidReservation.Refuse("reservation.groups", "there is no group named %s", unknown).Err()
	}
	return nil
}

func checkNameAndTimes(_ *fsm.State, r *rpc.Reservation) *rpc.Failure {
	if failure := validate.Label("reservation.name", r.GetName()); failure != nil {
		return failure
	}
	if failure := validate.Time("reservation.start_time", r.GetStartTime()); failure != nil {
		return failure
	}
	if failure := validate.Time("reservation.end_time", r.GetEndTime()); failure != nil {
		return failure
	}
	if failure := validate.Duration("reservation.max_start_delay", r.GetMaxStartDelay()); failure != nil {
		return failure
	}
	switch {
	case r.GetStartTime() == nil || r.GetEndTime() == nil:
		return invalidReservation.Refuse("reservation", "a reservation needs a start and an end")
	case r.Recurrence != nil && r.EndTime.AsTime().Before(time.Now()):
		return invalidReservation.Refuse("reservation.end_time",
			"a reservation must end after it starts, and in the future; for one that repeats, give the times of its next occurrence")
	case !r.EndTime.AsTime().After(r.StartTime.AsTime()) || r.EndTime.AsTime().Before(time.Now()):
		return invalidReservation.Refuse("reservation.end_time", "a reservation must end after it starts, and in the future")
	case strings.ContainsFunc(r.Name, func(c rune) bool { return c == ',' || unicode.IsSpace(c) || !unicode.IsPrint(c) }):
		return invalidReservation.Refuse("reservation.name", "a reservation's name is one word without commas")
	}
	return nil
}

// checkAudience checks whom a reservation is for, as far as that takes no name service.
func checkAudience(view *fsm.State, r *rpc.Reservation) *rpc.Failure {
	others := slices.Concat(r.Groups, r.Accounts, r.DeniedAccounts)
	switch {
	case len(r.Users)+len(r.DeniedUsers)+len(others) == 0 && !r.Maintenance:
		return invalidReservation.Refuse("reservation.users", "a reservation is for some users, groups or accounts, or for maintenance")
	case len(others) > limits.Users:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("reservation", "a reservation may name at most %d groups and accounts", limits.Users)
	case slices.Contains(others, ""):
		return invalidReservation.Refuse("reservation", "the name of a group or an account is empty")
	}
	for _, name := range others {
		if failure := validate.Label("reservation", name); failure != nil {
			return failure
		}
	}
	for _, name := range slices.Concat(r.Accounts, r.DeniedAccounts) {
		if view.Accounts().Account(name) == nil {
			return rpc.Problem_PROBLEM_INVALID_ACCOUNT.Refuse("reservation.accounts", "there is no account %s", name)
		}
	}
	return nil
}

func checkReservedSeats(view *fsm.State, r *rpc.Reservation) *rpc.Failure {
	const problem, field = rpc.Problem_PROBLEM_INVALID_LICENSE, "reservation.licenses"
	seen := map[string]bool{}
	for _, license := range r.Licenses {
		switch all := view.Licenses(license.Name); {
		case all == 0:
			return problem.Refuse(field, "there is no licence %.80q", license.Name)
		case license.Count == 0 || license.Count > all:
			return problem.Refuse(field, "the count of licence %s must be between 1 and %d", license.Name, all)
		case seen[license.Name]:
			return problem.Refuse(field, "licence %s is named twice", license.Name)
		}
		seen[license.Name] = true
	}
	return nil
}

// settleRecurrence checks a reservation's recurrence, and ties it to the wall clock. An update that leaves the times alone
// keeps the old tie, since daylight saving may have moved this one occurrence.
func settleRecurrence(view *fsm.State, r *rpc.Reservation) *rpc.Failure {
	const field = "reservation.recurrence"
	again, old := r.Recurrence, view.Reservation(r.Name)
	switch {
	case again == nil, proto.Equal(again, old.GetRecurrence()) && proto.Equal(r.StartTime, old.StartTime) && proto.Equal(r.EndTime, old.EndTime):
		return nil
	case again.Period == rpc.RecurrencePeriod_RECURRENCE_PERIOD_UNSPECIFIED || validate.Enum(field, again.Period) != nil:
		return invalidReservation.Refuse(field, "the recurrence has no valid period")
	case len(again.Zone) > recurrence.MaxZoneOffsets:
		return invalidReservation.Refuse(field, "its zone may have at most %d offsets", recurrence.MaxZoneOffsets)
	}
	if length, most := r.EndTime.AsTime().Sub(r.StartTime.AsTime()), recurrence.Interval(again.Period); length > most {
		return invalidReservation.Refuse(field, "the reservation lasts for %s, and would begin again after %s", units.FormatDuration(length), units.FormatDuration(most))
	}
	const day, lastChange = 24 * 3600, 1 << 40
	for i, offset := range again.Zone {
		if offset.SecondsEast <= -day || offset.SecondsEast >= day || offset.From < 0 || offset.From > lastChange || i > 0 && offset.From <= again.Zone[i-1].From {
			return invalidReservation.Refuse(field, "offset %d of its zone is out of order, or a day or more", i+1)
		}
	}
	if len(again.Zone) == 0 {
		again.Zone = recurrence.Zone(r.StartTime.AsTime().Local())
	}
	recurrence.Anchor(r)
	return nil
}

// settleNodes checks a reservation's nodes and the CPUs that it has of each, and puts them in order.
func settleNodes(view *fsm.State, r *rpc.Reservation) *rpc.Failure {
	names, failure := validate.Nodes(view, "reservation.nodes", r.Nodes)
	switch {
	case failure != nil:
		return failure
	case len(names)+len(r.Licenses) == 0:
		return invalidReservation.Refuse("reservation.nodes", "the reservation has no nodes")
	case r.MaxStartDelay != nil && (len(names) == 0 || len(r.Cpus) > 0):
		return invalidReservation.Refuse("reservation.max_start_delay", "MaxStartDelay lends whole nodes, and a reservation of cores or licences has none")
	case len(r.Cpus) > 0 && r.Maintenance:
		return invalidReservation.Refuse("reservation.cpus", "maintenance takes whole nodes, not cores")
	}
	slices.SortFunc(names, hostlist.Compare)
	names = slices.Compact(names)
	r.Nodes = hostlist.Compress(names)
	if len(r.Cpus) == 0 {
		return nil
	}
	return settleCPUs(view, r, names)
}

// settleCPUs leaves a reservation of cores one entry for each of its nodes, and none for any other.
func settleCPUs(view *fsm.State, r *rpc.Reservation, names []string) *rpc.Failure {
	const field = "reservation.cpus"
	lacking := make(map[string]bool, len(names))
	for _, name := range names {
		lacking[name] = true
	}
	for _, part := range r.Cpus {
		listed, err := hostlist.Expand(part.Nodes)
		if err != nil || part.Cpus == 0 {
			return invalidReservation.Refuse(field, "each entry needs a host list and some CPUs")
		}
		part.Nodes = hostlist.Compress(slices.DeleteFunc(listed, func(name string) bool {
			wanted := lacking[name]
			delete(lacking, name)
			return !wanted
		}))
		for _, name := range layout.Expand(part.Nodes) {
			if has := view.Layout().Machine(name).Hardware.Cpus; part.Cpus > has {
				return rpc.Problem_PROBLEM_TOO_MANY_CPUS.Refuse(field, "the reservation needs %d CPUs of node %s, which has %d", part.Cpus, name, has)
			}
		}
	}
	if i := slices.IndexFunc(names, func(name string) bool { return lacking[name] }); i >= 0 {
		return invalidReservation.Refuse(field, "the reservation is of cores, and has none of node %s: give the count of cores again", names[i])
	}
	r.Cpus = slices.DeleteFunc(r.Cpus, func(part *rpc.ReservedCpus) bool { return part.Nodes == "" })
	return nil
}
