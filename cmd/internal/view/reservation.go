package view

import (
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

// Reservation is an advance reservation.
type Reservation struct{ *rpc.Reservation }

// Duration returns how long the reservation lasts.
func (r Reservation) Duration() time.Duration {
	return r.GetEndTime().AsTime().Sub(r.GetStartTime().AsTime())
}

// State returns ACTIVE or INACTIVE.
func (r Reservation) State(now time.Time) string {
	if now.Before(r.GetStartTime().AsTime()) {
		return "INACTIVE"
	}
	return "ACTIVE"
}

// Flags returns Slurm's flags for the reservation.
func (r Reservation) Flags() (flags []string) {
	flag := func(name string, set bool) {
		if set {
			flags = append(flags, name)
		}
	}
	flag("MAINT", r.GetMaintenance())
	flag("FLEX", r.GetFlex())
	flag(strings.TrimPrefix(r.GetRecurrence().GetPeriod().String(), "RECURRENCE_PERIOD_"), r.GetRecurrence() != nil)
	flag("SPEC_NODES", r.GetNodes() != "")
	flag("ANY_NODES", r.GetNodes() == "")
	flag("MAGNETIC", r.GetMagnetic())
	return flags
}

// SignedUsers returns the users, and then with a minus sign each that is denied.
func (r Reservation) SignedUsers() []string { return signed(r.GetUsers(), r.GetDeniedUsers()) }

// SignedAccounts is SignedUsers for the accounts.
func (r Reservation) SignedAccounts() []string { return signed(r.GetAccounts(), r.GetDeniedAccounts()) }

func signed(allowed, denied []string) []string {
	return slices.Concat(allowed, Each(denied, func(name string) string { return "-" + name }))
}
