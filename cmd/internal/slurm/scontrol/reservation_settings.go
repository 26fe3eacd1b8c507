package scontrol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// unlimitedReservation is how long Slurm makes a reservation of unlimited duration.
const unlimitedReservation = 365 * 24 * time.Hour

// amendment is a request for a reservation while its settings are read.
type amendment struct {
	*rpc.CreateReservationRequest
	now      time.Time
	duration time.Duration
	end      *timestamppb.Timestamp
	period   rpc.RecurrencePeriod // that the settings give
	anyNodes bool
}

// amend applies settings to a request. If only a reservation's start changes, it keeps its duration.
func amend(request *rpc.CreateReservationRequest, settings []setting, now time.Time) error {
	r := request.GetReservation()
	a := &amendment{CreateReservationRequest: request, now: now, duration: view.Reservation{Reservation: r}.Duration()}
	start := r.GetStartTime()
	for _, s := range settings {
		if err := a.apply(s); err != nil {
			return fmt.Errorf("%s=%s: %w", s.key, s.value, err)
		}
	}
	switch {
	case r.GetStartTime() == nil:
		return errors.New("a reservation needs a StartTime")
	case a.end == nil && a.duration <= 0:
		return errors.New("a reservation needs an EndTime or a Duration")
	case a.anyNodes && (r.GetNodes() != "" || a.NodeCount > 0 || a.Partition != "" || a.CoreCount != nil):
		return errors.New("ANY_NODES and LICENSE_ONLY are for a reservation of licences alone; FLEX lets jobs use other nodes too")
	}
	r.EndTime = cmp.Or(a.end, timestamppb.New(r.GetStartTime().AsTime().Add(a.duration)))
	if again := r.GetRecurrence(); again != nil && (again.Zone == nil || start != r.GetStartTime()) {
		again.Zone = recurrence.Zone(r.GetStartTime().AsTime().In(now.Location()))
	}
	return nil
}

func (a *amendment) apply(s setting) (err error) {
	switch r := a.Reservation; s.key {
	case "ReservationName":
		r.Name = s.value
	case "StartTime":
		r.StartTime, err = parseMoment(s.value, a.now)
	case "EndTime":
		a.end, err = parseMoment(s.value, a.now)
	case "Duration":
		err = a.setDuration(s)
	case "Nodes":
		r.Nodes = s.value
	case "NodeCnt":
		a.NodeCount, err = parsePositive(s.value)
	case "PartitionName":
		a.Partition = s.value
	case "Users":
		r.Users, r.DeniedUsers = amendNames(r.Users, r.DeniedUsers, s)
	case "Accounts":
		r.Accounts, r.DeniedAccounts = amendNames(r.Accounts, r.DeniedAccounts, s)
	case "Groups":
		var denied []string
		if r.Groups, denied = amendNames(r.Groups, nil, s); len(denied) > 0 {
			err = errors.New("only users and accounts can be denied")
		}
	case "CoreCnt":
		err = a.setCores(s.value)
	case "Licenses":
		r.Licenses, err = notation.ParseLicenses(s.value)
	case "TRES":
		err = a.setTRES(s.value)
	case "MaxStartDelay":
		r.MaxStartDelay, err = parseStartDelay(s.value)
	case "Flags":
		err = a.setFlags(s)
	}
	return err
}

// setDuration reads a duration, or with a sign before or after the equals sign, a change to it.
func (a *amendment) setDuration(s setting) error {
	if s.change == 0 && (strings.HasPrefix(s.value, "+") || strings.HasPrefix(s.value, "-")) {
		s.change, s.value = s.value[0], s.value[1:]
	}
	d, err := notation.ParseLimit(s.value)
	if err != nil {
		return err
	}
	if d == 0 && strings.Trim(s.value, "0:-") != "" {
		d = unlimitedReservation
	}
	switch {
	case s.change == '+':
		a.duration += d
	case s.change == '-' && d >= a.duration:
		return errors.New("that would leave the reservation no time")
	case s.change == '-':
		a.duration -= d
	default:
		a.duration = d
	}
	return nil
}

func parseMoment(s string, now time.Time) (*timestamppb.Timestamp, error) {
	t, err := notation.ParseTime(s, now)
	return timestamppb.New(t.Truncate(time.Second)), err
}

// parseStartDelay returns nil for an empty value or a time of zero, with which a reservation lends nothing.
func parseStartDelay(s string) (delay *durationpb.Duration, err error) {
	if strings.Trim(s, "0:-") == "" {
		return nil, nil
	}
	d, err := notation.ParseLimit(s)
	if err == nil && d == 0 {
		err = errors.New("it cannot be unlimited")
	}
	return durationpb.New(d), err
}

func parsePositive(s string) (uint32, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil || n == 0 {
		return 0, errors.New("it must be a positive number")
	}
	return uint32(n), nil
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// amendNames changes who is allowed and who is denied. A minus sign denies a name. So does -= where there is no list
// to take it from.
func amendNames(allowed, denied []string, s setting) (newAllowed, newDenied []string) {
	if s.change == 0 {
		allowed, denied = nil, nil
	}
	listsAllowed := len(allowed) > 0
	for _, item := range items(s.value) {
		name, minus := strings.CutPrefix(item, "-")
		isName := func(other string) bool { return other == name }
		wasDenied := slices.Contains(denied, name)
		allowed, denied = slices.DeleteFunc(allowed, isName), slices.DeleteFunc(denied, isName)
		switch {
		case s.change == '-' && (listsAllowed || minus):
		case s.change == '-' || minus:
			denied = append(denied, name)
		case listsAllowed || !wasDenied:
			allowed = append(allowed, name)
		}
	}
	return allowed, denied
}

// setCores reads a number of cores, or one for each node. Zero makes the reservation one of whole nodes.
func (a *amendment) setCores(list string) error {
	a.Reservation.Cpus, a.CoreCount = nil, nil
	if list == "0" {
		return nil
	}
	a.CoreCount = new(rpc.CoreCount)
	for item := range strings.SplitSeq(list, ",") {
		n, err := parsePositive(item)
		if err != nil {
			return err
		}
		a.CoreCount.Cores = append(a.CoreCount.Cores, n)
	}
	return nil
}

func (a *amendment) setTRES(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		name, number, _ := strings.Cut(item, "=")
		kind, license, _ := strings.Cut(name, "/")
		n, err := parsePositive(number)
		switch r := a.Reservation; {
		case strings.EqualFold(name, "cpu"):
			a.CoreCount = &rpc.CoreCount{Cpus: n}
		case strings.EqualFold(name, "node"):
			a.NodeCount = n
		case strings.EqualFold(kind, "license") && license != "":
			r.Licenses = slices.DeleteFunc(r.Licenses, func(old *rpc.License) bool { return old.GetName() == license })
			r.Licenses = append(r.Licenses, &rpc.License{Name: license, Count: n})
		default:
			return fmt.Errorf("%.40q cannot be reserved: the kinds are cpu, node and license/NAME", name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (a *amendment) setFlags(s setting) error {
	r := a.Reservation
	for _, flag := range items(strings.ToUpper(s.value)) {
		name, cleared := strings.CutPrefix(strings.TrimPrefix(flag, "+"), "-")
		set := !cleared && s.change != '-'
		switch period := rpc.RecurrencePeriod(rpc.RecurrencePeriod_value["RECURRENCE_PERIOD_"+name]); {
		case notation.Abbreviates(name, "MAINTENANCE", 5):
			r.Maintenance = set
		case name == "IGNORE_JOBS":
			a.IgnoreJobs = set
		case name == "MAGNETIC":
			r.Magnetic = set
		case name == "FLEX":
			r.Flex = set
		case name == "ANY_NODES", name == "LICENSE_ONLY":
			a.anyNodes = set
		case name == "SPEC_NODES", name == "STATIC_ALLOC": // A reservation's nodes never change by themselves.
		case period == 0:
			return fmt.Errorf("the flag %s is not supported: the flags are MAINT, IGNORE_JOBS, MAGNETIC, FLEX, LICENSE_ONLY, HOURLY, DAILY, WEEKDAY, WEEKEND and WEEKLY", name)
		case set && a.period != 0 && a.period != period:
			return errors.New("a reservation repeats in only one way")
		case set:
			a.period, r.Recurrence = period, cmp.Or(r.Recurrence, new(rpc.Recurrence))
			r.Recurrence.Period = period
		case r.Recurrence.GetPeriod() == period:
			r.Recurrence = nil
		}
	}
	return nil
}
