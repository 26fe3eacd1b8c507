package slurmjson

import (
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
)

// ReservationDescriptionsResponse lists the advance reservations that a request has created or changed.
type ReservationDescriptionsResponse struct {
	Reservations []ReservationDescription `json:"reservations"`
	Envelope
}

// ReservationDescription is an advance reservation in the form in which a request gives one.
type ReservationDescription struct {
	Name          string   `json:"name"`
	StartTime     Number   `json:"start_time"`
	EndTime       Number   `json:"end_time"`
	Duration      Number   `json:"duration"`
	Flags         []string `json:"flags"`
	Users         []string `json:"users"`
	Groups        []string `json:"groups"`
	Accounts      []string `json:"accounts"`
	Licenses      []string `json:"licenses"`
	NodeList      []string `json:"node_list"`
	MaxStartDelay Number   `json:"max_start_delay"`

	// These are unset. They pick nodes, or are for what Quorate does not have.
	NodeCount      Number `json:"node_count"`
	CoreCount      Number `json:"core_count"`
	Partition      string `json:"partition"`
	Tres           []Tres `json:"tres"`
	BurstBuffer    string `json:"burst_buffer"`
	Comment        string `json:"comment"`
	Features       string `json:"features"`
	PurgeCompleted struct {
		Time Number `json:"time"`
	} `json:"purge_completed"`
}

// ReservationDescriptions returns the answer to a change of some advance reservations.
func (e *Encoder) ReservationDescriptions(reservations []view.Reservation) *ReservationDescriptionsResponse {
	return &ReservationDescriptionsResponse{Envelope: e.Envelope, Reservations: view.Each(reservations, func(r view.Reservation) ReservationDescription {
		return ReservationDescription{
			Name: r.GetName(), StartTime: Time(r.GetStartTime()), EndTime: Time(r.GetEndTime()), Duration: Minutes(r.Duration()), Flags: r.Flags(),
			Users: r.SignedUsers(), Groups: r.GetGroups(), Accounts: r.SignedAccounts(), NodeList: r.NodeNames(),
			Licenses:      strings.FieldsFunc(view.Licenses(r.GetLicenses()), func(c rune) bool { return c == ',' }),
			MaxStartDelay: OrUnset(r.GetMaxStartDelay().GetSeconds()),
		}
	})}
}
