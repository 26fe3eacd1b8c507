package slurmjson

import (
	"context"
	"net"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// ClustersResponse lists the one cluster.
type ClustersResponse struct {
	Clusters []Cluster `json:"clusters"`
	Envelope
}

// Cluster is a cluster as accounting has it. Its controller is the leader.
type Cluster struct {
	Name       string `json:"name"`
	Controller struct {
		Host string `json:"host"`
		Port int    `json:"port"`
	} `json:"controller"`
	Nodes        string `json:"nodes"`
	Tres         []Tres `json:"tres"`
	Associations struct {
		Root AssociationName `json:"root"`
	} `json:"associations"`

	// These are unset. They are for Slurm's own daemons.
	Flags        []string `json:"flags"`
	SelectPlugin string   `json:"select_plugin"`
	RPCVersion   int32    `json:"rpc_version"`
}

// Clusters returns the cluster, with the nodes that the caller can see.
func (e *Encoder) Clusters(ctx context.Context) (*ClustersResponse, error) {
	status, err := e.cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
	if err != nil {
		return nil, err
	}
	nodes, err := view.Nodes(ctx, e)
	if err != nil {
		return nil, err
	}
	ids, err := e.TresIDs(ctx)
	if err != nil {
		return nil, err
	}
	cluster := Cluster{Name: e.Config.GetName(), Nodes: view.Names(nodes), Tres: ids.ofTotals(view.Partition{Members: nodes}.Totals())}
	cluster.Associations.Root = e.associationName(&rpc.Association{Account: "root"})
	for _, controller := range status.GetControllers() {
		if controller.GetName() == status.GetLeader() {
			cluster.Controller.Host, cluster.Controller.Port = splitAddress(controller.GetAddress())
		}
	}
	return &ClustersResponse{Clusters: []Cluster{cluster}, Envelope: e.Envelope}, nil
}

// splitAddress returns "" and zero for an address that is empty.
func splitAddress(address string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(digits)
	return host, port
}
