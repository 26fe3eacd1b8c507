package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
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

// NodeNames returns the names of the reservation's nodes.
func (r Reservation) NodeNames() []string {
	names, _ := hostlist.Expand(r.GetNodes()) // the cluster has checked it
	return names
}

// ReservedSize is how much a reservation has.
type ReservedSize struct {
	Nodes       int
	CPUs, Cores uint32
	Hidden      bool // private_data hides some of the nodes, so CPUs and Cores are zero
}

// Size counts what the reservation has of some nodes, whose hardware is given by name.
func (r Reservation) Size(hardware map[string]*rpc.Hardware) ReservedSize {
	reserved := map[string]uint32{}
	for _, part := range r.GetCpus() {
		nodes, _ := hostlist.Expand(part.GetNodes())
		for _, name := range nodes {
			reserved[name] = part.GetCpus()
		}
	}
	names := r.NodeNames()
	size := ReservedSize{Nodes: len(names)}
	for _, name := range names {
		h := hardware[name]
		if h == nil {
			return ReservedSize{Nodes: len(names), Hidden: true}
		}
		cpus := cmp.Or(reserved[name], h.GetCpus())
		size.CPUs, size.Cores = size.CPUs+cpus, size.Cores+cpus/cores.CPUsPerCore(h)
	}
	return size
}

// TRES lists the reservation's CPUs, if they are known, and its licences.
func (r Reservation) TRES(size ReservedSize) string {
	var items []string
	if size.CPUs > 0 {
		items = append(items, fmt.Sprint("cpu=", size.CPUs))
	}
	for _, license := range r.GetLicenses() {
		items = append(items, fmt.Sprintf("license/%s=%d", license.GetName(), license.GetCount()))
	}
	return strings.Join(items, ",")
}
