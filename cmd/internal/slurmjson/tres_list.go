package slurmjson

import (
	"context"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// TresResponse lists the trackable resources.
type TresResponse struct {
	Tres []Tres `json:"TRES"`
	Envelope
}

// Tres returns the trackable resources of the cluster.
func (e *Encoder) Tres(ctx context.Context) (*TresResponse, error) {
	site, err := view.SiteTres(ctx, e.cluster, e.Config)
	if err != nil {
		return nil, err
	}
	ids := numberTres(site)
	return &TresResponse{Envelope: e.Envelope, Tres: view.Each(view.NumberTres(site), func(t view.NumberedTres) Tres { return ids.Of(t.Name, 0) })}, nil
}

// List returns some amounts.
func (ids TresIDs) List(amounts []*rpc.Tres) []Tres {
	return view.Each(amounts, func(t *rpc.Tres) Tres { return ids.Of(t.Name, t.Count) })
}
