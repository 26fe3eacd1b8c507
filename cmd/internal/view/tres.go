package view

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// SiteTres returns the names of the generic resources, the types of GPU and the licences that the cluster has, in order.
func SiteTres(ctx context.Context, cluster *client.Client, config *rpc.Config) ([]string, error) {
	var nodes []Node
	for node, err := range cluster.Nodes(ctx, new(rpc.ListNodesRequest)) {
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, Node{node})
	}
	return TresOf(config, nodes), nil
}

// TresOf is SiteTres for a caller who has the nodes already.
func TresOf(config *rpc.Config, nodes []Node) []string {
	names := map[string]bool{rpc.TresGPU: true}
	for _, license := range config.GetLicenses() {
		names["license/"+strings.ToLower(license.Name)] = true
	}
	for _, node := range nodes {
		for _, kind := range node.Hardware.GetGpuTypes() {
			names[rpc.GresTres(rpc.GPU, kind)] = true
		}
		for _, gres := range node.Hardware.GetGres() {
			names[rpc.GresTres(gres.Name, "")], names[rpc.GresTres(gres.Name, gres.Type)] = true, true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// NumberedTres is a trackable resource, by a name such as cpu or gres/gpu:a100, and its id.
type NumberedTres struct {
	Name string
	ID   int32
}

// NumberTres returns the resources that every cluster has, with Slurm's ids, and then those of the site. The ids of the latter
// change when it gains or loses one.
func NumberTres(site []string) []NumberedTres {
	all := []NumberedTres{{"cpu", 1}, {"mem", 2}, {"node", 4}, {"billing", 5}}
	for i, name := range site {
		all = append(all, NumberedTres{name, int32(1001 + i)})
	}
	return all
}
