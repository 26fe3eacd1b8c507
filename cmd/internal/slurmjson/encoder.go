package slurmjson

import (
	"context"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// PageSize is how many jobs to fetch at a time for an answer that is encoded a page at a time.
const PageSize = mostNamed

// Encoder makes the answers to one request. It is also the view.Source from which to fetch what they list.
type Encoder struct {
	Version Version
	// Envelope is copied into each answer.
	Envelope Envelope
	// Config is the cluster document.
	Config *rpc.Config
	// Style holds the clock, which view.Jobs and view.History set to the leader's.
	Style *view.Style

	cluster *client.Client
	// These take a listing of every node, so they are kept for an answer that is encoded a page at a time.
	allHardware map[string]*rpc.Hardware
	tresIDs     TresIDs
}

// NewEncoder reads the cluster document, and returns an Encoder that makes its further calls to that cluster.
func NewEncoder(ctx context.Context, cluster *client.Client, version Version) (*Encoder, error) {
	reply, err := cluster.GetConfig(ctx, &rpc.GetConfigRequest{})
	if err != nil {
		return nil, err
	}
	config := reply.GetConfig()
	return &Encoder{
		Version: version, Envelope: NewEnvelope(version, config.GetName()), Config: config, Style: &view.Style{Now: time.Now()}, cluster: cluster,
	}, nil
}

// Client implements view.Source.
func (e *Encoder) Client(context.Context) (*client.Client, error) { return e.cluster, nil }

// now is the last_update of an answer, which is always current.
func (e *Encoder) now() Number { return Set(e.Style.Now.Unix()) }
