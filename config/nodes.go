package config

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// nodeShape checks the sockets, cores and threads of an entry of nodes, and what it keeps for the system.
func (c *checker) nodeShape(node *rpc.NodeConfig) {
	if node.Sockets > limits.SocketsPerNode {
		c.fail(node, "sockets", "a node has at most %d sockets, not %d", limits.SocketsPerNode, node.Sockets)
	}
	atMostCPUs := func(key protoreflect.Name, count uint64) {
		if count > limits.CPUsPerNode {
			c.fail(node, key, "a node has at most %d CPUs", limits.CPUsPerNode)
		}
	}
	cores := uint64(max(node.Sockets, 1)) * uint64(max(node.CoresPerSocket, 1))
	atMostCPUs("cores_per_socket", cores)
	threads := cores * uint64(max(node.ThreadsPerCore, 1))
	atMostCPUs("threads_per_core", threads)
	atMostCPUs("reserved_cores", uint64(node.ReservedCores))

	coresKnown := node.Sockets > 0 && node.CoresPerSocket > 0
	switch reserved := node.ReservedCores; {
	case coresKnown && node.ThreadsPerCore > 0 && uint64(node.Cpus) > threads:
		c.fail(node, "cpus", "%d is more than the %d threads of the entry's sockets, cores_per_socket and threads_per_core", node.Cpus, threads)
	case coresKnown && uint64(reserved) >= cores:
		c.fail(node, "reserved_cores", "%d leaves none of the %d cores for jobs", reserved, cores)
	case node.Cpus > 0 && reserved >= node.Cpus:
		c.fail(node, "reserved_cores", "%d leaves none of the %d CPUs for jobs", reserved, node.Cpus)
	}
	if node.Memory > 0 && node.GetReservedMemory() >= node.Memory {
		c.fail(node, "reserved_memory", "%s leaves none of the %s for jobs", units.FormatMiB(node.GetReservedMemory()), units.FormatMiB(node.Memory))
	}
	for _, gpu := range node.Gpus {
		for _, socket := range gpu.Sockets {
			if socket >= limits.SocketsPerNode || node.Sockets > 0 && socket >= node.Sockets {
				c.fail(gpu, "sockets", "the node has no socket %d; they are counted from 0", socket)
			}
		}
	}
}

// gres checks the counted resources of an entry of nodes, which declares so many GPUs.
func (c *checker) gres(node *rpc.NodeConfig, gpus uint64) {
	for i, resource := range node.Gres {
		c.name(resource, "name", resource.Name, "")
		if resource.Type != "" {
			c.name(resource, "type", resource.Type, "+")
		}
		same := func(other *rpc.GenericResource) bool {
			return other.Name == resource.Name && other.Type == resource.Type
		}
		isShard := resource.Name == "shard"
		switch {
		case i >= limits.GresPerNode:
			c.fail(node, "gres", "a node has at most %d counted resources", limits.GresPerNode)
			return
		case strings.EqualFold(resource.Name, "gpu"):
			c.fail(resource, "name", "GPUs are declared with the key gpus")
		case strings.EqualFold(resource.Name, "none"):
			c.fail(resource, "name", "--gres=none asks for nothing, so no resource can have that name")
		case slices.ContainsFunc(node.Gres[:i], same):
			c.fail(resource, "name", "the entry already has %s with this type", resource.Name)
		case resource.Count > limits.GresCount:
			c.fail(resource, "count", "the most is %s", units.FormatCount(limits.GresCount))
		case isShard && resource.Type != "":
			c.fail(resource, "type", "shards are parts of all the node's GPUs, and have no type")
		case isShard && resource.Count > limits.Count:
			c.fail(resource, "count", "a node has at most %d shards", limits.Count)
		case isShard && resource.Count > 0 && len(node.Gpus) > 0 && gpus == 0:
			c.fail(resource, "name", "shards are parts of GPUs, and the entry declares none")
		}
	}
}
