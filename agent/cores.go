package agent

import (
	"cmp"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
)

// claimShape returns the host in the shape that the agent's settings give it.
func claimShape(local *topology.Host, settings config.Daemon) *topology.Host {
	if settings.Shape == (config.Shape{}) {
		return holding(local, settings.CPUs)
	}
	shape := settings.Shape.Filled(cmp.Or(settings.CPUs, uint32(len(local.CPUs()))))
	return local.Claim(shape.Sockets, shape.CoresPerSocket, shape.ThreadsPerCore)
}

// holding returns the host in a shape that offers at least so many CPUs. Cores with unequal numbers of threads offer fewer
// CPUs than they have threads, so those threads may have to count as cores.
func holding(host *topology.Host, cpus uint32) *topology.Host {
	switch _, hardware := host.Describe(); {
	case cpus <= hardware.GetCpus():
		return host
	case int(cpus) <= len(host.CPUs()):
		return host.Unthreaded()
	default:
		return host.Claim(1, cpus, 1)
	}
}

// offeredCores returns the cores from which an allocation's CPUs come.
//
// Where the leader knows no shape, it gives out CPUs by count alone. That is so at cluster version 1, and if the document
// declares more CPUs than the cores offer. Those CPUs may then be on any core, and each is a whole core if there are enough.
func (p *planner) offeredCores(allocation *rpc.Allocation) *wire.Processors {
	offered := p.settings.GetOffered()
	if cores := topology.Offered(p.host.processors, offered); cores != nil || p.host.shape == nil {
		return cores
	}
	cpus := max(cmp.Or(offered.GetCpus(), p.host.cpus), allocation.GetCpus())
	all, _ := holding(p.host.shape, cpus).Describe()
	// A leader of version 1 does not say what it offers, which may be more than the agent's settings claim.
	if offered != nil && int(cpus) <= len(all.GetCores()) {
		all.CpusPerCore = 1
	}
	return all
}
