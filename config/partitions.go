package config

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// access checks the lists that say which jobs a partition takes.
func (c *checker) access(p *rpc.PartitionConfig) {
	names := func(key protoreflect.Name, list []string) {
		for _, name := range list {
			c.name(p, key, name, "")
		}
	}
	names("allow_accounts", p.AllowAccounts)
	names("allow_qos", p.AllowQos)
	names("deny_accounts", p.DenyAccounts)
	names("deny_qos", p.DenyQos)
	for _, host := range c.expand(p, "allow_hosts", p.AllowHosts) {
		if err := checkName(host, "", maxHostName); err != nil {
			c.fail(p, "allow_hosts", "%w", err)
		}
	}
}

// jobSizes checks a partition's defaults and limits for CPUs and memory.
func (c *checker) jobSizes(p *rpc.PartitionConfig) {
	within := func(key protoreflect.Name, size uint64, limit string, most uint64) {
		if most != 0 && size > most {
			c.fail(p, key, "%s is more than the %s of %s", units.FormatMiB(size), limit, units.FormatMiB(most))
		}
	}
	within("default_memory_per_cpu", p.DefaultMemoryPerCpu, "max_memory_per_node", p.MaxMemoryPerNode)
	within("default_memory_per_gpu", p.DefaultMemoryPerGpu, "max_memory_per_node", p.MaxMemoryPerNode)
	within("default_memory_per_node", p.DefaultMemoryPerNode, "max_memory_per_node", p.MaxMemoryPerNode)
	within("default_memory_per_cpu", p.DefaultMemoryPerCpu, "max_memory_per_cpu", p.MaxMemoryPerCpu)
	within("default_memory_per_gpu", p.DefaultMemoryPerGpu, "most for a node", limits.MemoryPerNode)
	within("default_memory_per_node", p.DefaultMemoryPerNode, "most for a node", limits.MemoryPerNode)
	within("max_memory_per_cpu", p.MaxMemoryPerCpu, "most for a node", limits.MemoryPerNode)
	if p.DefaultMemoryPerNode != 0 && p.DefaultMemoryPerCpu != 0 {
		c.fail(p, "default_memory_per_node", "a partition has either this or default_memory_per_cpu")
	}
	if p.DefaultCpusPerGpu > limits.CPUsPerNode {
		c.fail(p, "default_cpus_per_gpu", "a node has at most %d CPUs, not %d", limits.CPUsPerNode, p.DefaultCpusPerGpu)
	}
}

func (c *checker) exclusiveBlocks(config *rpc.Config) {
	for _, p := range config.Partitions {
		if p.ExclusiveBlocks && len(config.Topology.GetBlocks()) == 0 {
			c.fail(p, "exclusive_blocks", "the topology has no blocks")
		}
	}
}
