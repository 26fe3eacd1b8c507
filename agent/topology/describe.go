package topology

import (
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Describe returns the cores that the host can offer, each of whose threads is a CPU, and what the host has in figures.
// The memory leaves out that of GPUs, and the GPUs leave out those that are for a display.
func (h *Host) Describe() (*wire.Processors, *rpc.Hardware) {
	cores, threads := h.uniformCores()
	processors := &wire.Processors{CpusPerCore: threads, Imaginary: h.Imaginary}
	hardware := &rpc.Hardware{Cpus: uint32(len(cores)) * threads, ThreadsPerCore: threads, MemoryMb: h.MemoryMB, TmpDiskMb: h.TmpDiskMB}
	withCPUs := map[uint32]bool{}
	for _, core := range cores {
		processors.Cores = append(processors.Cores, &wire.Core{Socket: core.Socket, NumaNode: core.NUMANode, Threads: core.Threads})
		if core.Socket == hardware.Sockets {
			hardware.Sockets, hardware.SocketCores = hardware.Sockets+1, append(hardware.SocketCores, 0)
		}
		hardware.SocketCores[core.Socket]++
		withCPUs[core.NUMANode] = true
	}
	hardware.NumaNodes = uint32(len(withCPUs))
	for _, node := range h.NUMANodes {
		if node.MemoryMB > 0 {
			processors.MemoryNodes = append(processors.MemoryNodes, node.Number)
		}
		if node.OfGPU && node.MemoryMB < hardware.MemoryMb {
			hardware.MemoryMb -= node.MemoryMB
		}
	}
	for _, gpu := range h.GPUs {
		if !gpu.ForDisplay {
			hardware.GpuTypes = append(hardware.GpuTypes, gpu.Type)
			hardware.GpuSockets = append(hardware.GpuSockets, SocketsOf(processors, gpu.NearCPUs))
		}
	}
	return processors, hardware
}

// uniformCores returns cores that all have the same number of threads. That number is the one which gives the most
// CPUs, or else the most cores. Cores that have fewer threads are left out, and those that have more lose some.
func (h *Host) uniformCores() (cores []Core, threads uint32) {
	best, most := 1, 0
	for count := 1; ; count++ {
		var cpus int
		for _, core := range h.Cores {
			if len(core.Threads) >= count {
				cpus += count
			}
		}
		if cpus == 0 {
			break
		}
		if cpus > most {
			best, most = count, cpus
		}
	}
	// A hypervisor may show each CPU as a socket, and so more sockets than any board has.
	oneSocket := h.Sockets() > limits.SocketsPerNode
	for _, core := range h.Cores {
		if oneSocket {
			core.Socket = 0
		}
		if len(core.Threads) >= best {
			core.Threads = slices.Clip(core.Threads[:best])
			cores = append(cores, core)
		}
	}
	arrange(cores)
	return cores, uint32(best)
}

// SocketsOf returns a bit for each socket that has one of these CPUs, which are in order.
func SocketsOf(processors *wire.Processors, cpus []uint32) (sockets uint64) {
	for _, core := range processors.GetCores() {
		if slices.ContainsFunc(core.GetThreads(), func(cpu uint32) bool { return contains(cpus, cpu) }) {
			sockets |= 1 << core.GetSocket()
		}
	}
	return sockets
}

// CPUsOf returns, in order, the CPUs of the sockets that have a bit in a set.
func CPUsOf(processors *wire.Processors, sockets uint64) (cpus []uint32) {
	for _, core := range processors.GetCores() {
		if sockets&(1<<core.GetSocket()) != 0 {
			cpus = append(cpus, core.GetThreads()...)
		}
	}
	slices.Sort(cpus)
	return cpus
}

// Offered returns the cores that the leader gives out, of all that Describe returned: the first ones of each socket.
// It returns nil if what is offered has no shape, or one that these cores do not hold.
func Offered(all *wire.Processors, offered *rpc.Hardware) *wire.Processors {
	wanted, threads := slices.Clone(offered.GetSocketCores()), offered.GetThreadsPerCore()
	if len(wanted) == 0 || threads > all.GetCpusPerCore() {
		return nil
	}
	part := &wire.Processors{MemoryNodes: all.GetMemoryNodes(), Imaginary: all.GetImaginary()}
	for _, core := range all.GetCores() {
		if socket := core.GetSocket(); int(socket) < len(wanted) && wanted[socket] > 0 {
			wanted[socket]--
			part.Cores = append(part.Cores, &wire.Core{Socket: socket, NumaNode: core.GetNumaNode(), Threads: core.GetThreads()[:threads]})
		}
	}
	if slices.Max(wanted) > 0 || len(part.Cores) == 0 {
		return nil
	}
	part.CpusPerCore = offered.GetCpus() / uint32(len(part.Cores))
	return part
}
