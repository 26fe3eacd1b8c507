package slurmjson

import (
	"context"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// ReservationsResponse lists advance reservations.
type ReservationsResponse struct {
	Reservations List[Reservation] `json:"reservations"`
	LastUpdate   Number            `json:"last_update"`
	Envelope
}

// Reservation is an advance reservation.
type Reservation struct {
	Name          string   `json:"name"`
	StartTime     Number   `json:"start_time"`
	EndTime       Number   `json:"end_time"`
	Flags         []string `json:"flags"`
	Users         string   `json:"users"`
	Groups        string   `json:"groups"`
	Accounts      string   `json:"accounts"`
	NodeList      string   `json:"node_list"`
	NodeCount     int      `json:"node_count"`
	CoreCount     uint32   `json:"core_count"`
	Licenses      string   `json:"licenses"`
	Tres          string   `json:"tres"`
	MaxStartDelay int64    `json:"max_start_delay"`
	ReservationUnsupported
	Quorate ReservationFurther `json:"quorate"`
}

// ReservationUnsupported is the keys of what Quorate does not have or does not record.
type ReservationUnsupported struct {
	BurstBuffer         string `json:"burst_buffer"`
	CoreSpecializations []struct {
		Node string `json:"node"`
		Core string `json:"core"`
	} `json:"core_specializations"`
	Features       string `json:"features"`
	Partition      string `json:"partition"`
	PurgeCompleted struct {
		Time Number `json:"time"`
	} `json:"purge_completed"`
	Watts Number `json:"watts"`
}

// Reservations returns the answer that lists some advance reservations. It reads the nodes, to count their cores.
func (e *Encoder) Reservations(ctx context.Context, reservations []view.Reservation) (*ReservationsResponse, error) {
	var names []string
	for _, r := range reservations {
		names = append(names, r.NodeNames()...)
	}
	hardware, err := e.fetchHardware(ctx, names)
	if err != nil {
		return nil, err
	}
	encode := func(r view.Reservation) Reservation { return reservation(r, hardware) }
	return &ReservationsResponse{Reservations: ListOf(reservations, encode), LastUpdate: e.now(), Envelope: e.Envelope}, nil
}

func reservation(r view.Reservation, hardware map[string]*rpc.Hardware) Reservation {
	size := r.Size(hardware)
	out := Reservation{
		Name: r.GetName(), StartTime: Time(r.GetStartTime()), EndTime: Time(r.GetEndTime()), Flags: r.Flags(),
		Users: commas(r.SignedUsers()...), Groups: commas(r.GetGroups()...), Accounts: commas(r.SignedAccounts()...),
		NodeList: r.GetNodes(), NodeCount: size.Nodes, CoreCount: size.Cores, Licenses: view.Licenses(r.GetLicenses()), Tres: r.TRES(size),
		MaxStartDelay: r.GetMaxStartDelay().GetSeconds(),
	}
	out.PurgeCompleted.Time = Set(0)
	for _, part := range r.GetCpus() {
		out.Quorate.CPUs = append(out.Quorate.CPUs, ReservedCPUs{part.GetNodes(), part.GetCpus()})
	}
	return out
}
