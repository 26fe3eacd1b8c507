package slurmjson

import (
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// PingsResponse says which controllers answer.
type PingsResponse struct {
	Pings []Ping `json:"pings"`
	Envelope
}

// Ping is one controller. The leader is the primary.
type Ping struct {
	Hostname   string `json:"hostname"`
	Pinged     string `json:"pinged"`
	Responding bool   `json:"responding"`
	Latency    int64  `json:"latency"` // in microseconds
	Mode       string `json:"mode"`
	Primary    bool   `json:"primary"`
}

// Pings lists the controllers, the leader first. The latency is that of the call that gave the status. It takes an envelope, since
// no Encoder can be had while there is no leader.
func Pings(envelope Envelope, status *rpc.GetStatusResponse, latency time.Duration) *PingsResponse {
	response := &PingsResponse{Envelope: envelope}
	for _, controller := range view.Controllers(status) {
		ping := Ping{Hostname: controller.GetName(), Pinged: "DOWN", Mode: controller.Role, Primary: controller.Role == view.Primary}
		if controller.Serves {
			ping.Pinged, ping.Responding, ping.Latency = "UP", true, latency.Microseconds()
		}
		response.Pings = append(response.Pings, ping)
	}
	return response
}

// DBPingsResponse says who answers for the history and the accounts.
type DBPingsResponse struct {
	Pings []DBPing `json:"pings"`
	Envelope
}

// DBPing is one controller, as the accounting database.
type DBPing struct {
	Hostname   string `json:"hostname"`
	Responding bool   `json:"responding"`
	Latency    int64  `json:"latency"`
	Primary    bool   `json:"primary"`
}

// OfDB returns the same controllers as the accounting database, which each of them also is.
func (r *PingsResponse) OfDB() *DBPingsResponse {
	return &DBPingsResponse{Envelope: r.Envelope, Pings: view.Each(r.Pings, func(p Ping) DBPing {
		return DBPing{p.Hostname, p.Responding, p.Latency, p.Primary}
	})}
}
