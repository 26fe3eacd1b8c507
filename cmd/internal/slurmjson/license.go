package slurmjson

import (
	"github.com/quorate/quorate/rpc"
)

// LicensesResponse lists licences.
type LicensesResponse struct {
	Licenses   List[License] `json:"licenses"`
	LastUpdate Number        `json:"last_update"`
	Envelope
}

// License is how the seats of a licence stand. The keys from Remote on are for kinds of licence that Quorate does not have.
type License struct {
	Name         string `json:"LicenseName"`
	Total        uint32 `json:"Total"`
	Used         uint32 `json:"Used"`
	Free         uint32 `json:"Free"`
	Reserved     uint32 `json:"Reserved"`
	Remote       bool   `json:"Remote"`
	LastConsumed uint32 `json:"LastConsumed"`
	LastDeficit  uint32 `json:"LastDeficit"`
	LastUpdate   int64  `json:"LastUpdate"`
	Nodes        string `json:"Nodes" since:"44"`
}

// Licenses returns the answer that lists some licences.
func (e *Encoder) Licenses(licenses []*rpc.LicenseUse) *LicensesResponse {
	encode := func(l *rpc.LicenseUse) License {
		return License{Name: l.GetName(), Total: l.GetTotal(), Used: l.GetUsed(), Free: l.GetFree(), Reserved: l.GetReserved()}
	}
	return &LicensesResponse{Licenses: ListOf(licenses, encode), LastUpdate: e.now(), Envelope: e.Envelope}
}
