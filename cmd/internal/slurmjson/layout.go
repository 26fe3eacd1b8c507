package slurmjson

import (
	"context"
	"maps"
	"slices"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc"
)

// LayoutResponse is what a job holds on each of its nodes.
type LayoutResponse struct {
	Nodes []NodeLayout `json:"nodes"`
	Envelope
}

// NodeLayout is what a job holds on one node.
type NodeLayout struct {
	Node           string       `json:"node"`
	Sockets        int          `json:"sockets_per_node"`
	CoresPerSocket uint32       `json:"cores_per_socket"`
	Memory         uint64       `json:"mem_alloc"`
	CoreBitmap     string       `json:"core_bitmap"` // empty, since only the node knows which cores it has picked
	Channel        Number       `json:"channel"`
	Gres           []GresLayout `json:"gres"`
}

// GresLayout is what a job holds of one generic resource on a node.
type GresLayout struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Count uint64 `json:"count"`
	Index string `json:"index"`
}

// Layout returns what a job that has started holds.
func (e *Encoder) Layout(ctx context.Context, job view.Job) (*LayoutResponse, error) {
	hardware, err := e.fetchHardware(ctx, view.Each(job.Allocations(), (*rpc.Allocation).GetNode))
	if err != nil {
		return nil, err
	}
	return &LayoutResponse{Envelope: e.Envelope, Nodes: view.Each(job.Allocations(), func(held *rpc.Allocation) NodeLayout {
		node := hardware[held.GetNode()]
		layout := NodeLayout{Node: held.GetNode(), Sockets: 1, CoresPerSocket: node.GetCpus(), Memory: held.GetMemoryMb(), Gres: gresLayout(held, node)}
		if cores := node.GetSocketCores(); len(cores) > 0 {
			layout.Sockets, layout.CoresPerSocket = len(cores), slices.Max(cores)
		}
		return layout
	})}, nil
}

func gresLayout(held *rpc.Allocation, node *rpc.Hardware) (all []GresLayout) {
	byType := map[string][]uint32{}
	for _, index := range held.GetGpuIndexes() {
		var kind string
		if int(index) < len(node.GetGpuTypes()) {
			kind = node.GetGpuTypes()[index]
		}
		byType[kind] = append(byType[kind], index)
	}
	for _, kind := range slices.Sorted(maps.Keys(byType)) {
		all = append(all, GresLayout{rpc.GPU, kind, uint64(len(byType[kind])), idlist.Format(byType[kind])})
	}
	for _, gres := range held.GetGres() {
		all = append(all, GresLayout{Name: gres.GetName(), Type: gres.GetType(), Count: gres.GetCount()})
	}
	return all
}
