package layout

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/limits"
)

// offerCPUs changes the detected CPUs and shape into the offered ones. If it leaves any SocketCores, none of them is
// zero, and Cpus is their sum times either 1 or ThreadsPerCore.
func offerCPUs(h *rpc.Hardware, entry *rpc.NodeConfig, unit rpc.CpuUnit) {
	cores, threads := shapeOf(h, entry)
	wanted, detected := entry.GetCpus(), sum(h.SocketCores)*h.ThreadsPerCore
	if wanted == 0 && h.Cpus < detected { // The agent's settings claim a number.
		wanted = h.Cpus
	}
	total := sum(cores)
	if total == 0 || wanted > total*threads || detected > 0 && wanted > h.Cpus {
		offerCount(h, entry)
		return
	}

	perCore := threads
	declaresCores := unit != rpc.CpuUnit_CPU_UNIT_THREAD && wanted <= total
	if unit == rpc.CpuUnit_CPU_UNIT_CORE || wanted > 0 && (declaresCores || wanted < threads) {
		perCore = 1
	}
	count := total
	if wanted > 0 {
		count = min(total, wanted/perCore)
	}
	h.ReservedCores = min(entry.GetReservedCores(), count-1)
	count -= h.ReservedCores
	h.SocketCores, h.ThreadsPerCore, h.Cpus = keepEvenly(cores, count), threads, count*perCore
	h.Sockets, h.NumaNodes = uint32(len(h.SocketCores)), min(h.NumaNodes, count)
}

// offerCount is for a node whose shape is not known, or does not hold its declared CPUs.
func offerCount(h *rpc.Hardware, entry *rpc.NodeConfig) {
	h.Cpus, h.SocketCores = cmp.Or(entry.GetCpus(), h.Cpus), nil
	h.Sockets, h.ThreadsPerCore = cmp.Or(entry.GetSockets(), h.Sockets), cmp.Or(entry.GetThreadsPerCore(), h.ThreadsPerCore)
	threads := max(h.ThreadsPerCore, 1)
	h.ReservedCores = min(entry.GetReservedCores(), (max(h.Cpus, 1)-1)/threads)
	h.Cpus -= h.ReservedCores * threads
}

// shapeOf returns the cores of each socket and the threads of each core, in which a declared figure wins over a detected one.
// It returns no cores if the two do not say enough.
func shapeOf(detected *rpc.Hardware, entry *rpc.NodeConfig) (cores []uint32, threads uint32) {
	sockets := cmp.Or(entry.GetSockets(), uint32(len(detected.SocketCores)), 1)
	threads = cmp.Or(entry.GetThreadsPerCore(), detected.ThreadsPerCore, 1)
	switch known := detected.SocketCores; {
	case entry.GetCoresPerSocket() > 0:
		cores = slices.Repeat([]uint32{entry.CoresPerSocket}, int(sockets))
	case len(known) > 0:
		cores = known[:min(len(known), int(sockets))]
	case entry.GetSockets() > 0 && entry.Cpus%(sockets*threads) == 0:
		cores = slices.Repeat([]uint32{entry.Cpus / (sockets * threads)}, int(sockets))
	}
	if uint64(sum(cores))*uint64(threads) > limits.CPUsPerNode { // Each figure is bounded, but they may come from several entries.
		return nil, threads
	}
	return cores, threads
}

// keepEvenly returns the cores of each socket once only so many are left in all. Sockets that end up empty are left out;
// they are the last ones.
func keepEvenly(socketCores []uint32, count uint32) []uint32 {
	all := sum(socketCores)
	return slices.DeleteFunc(cores.Less(socketCores, all-min(count, all)), func(has uint32) bool { return has == 0 })
}

func sum(counts []uint32) (total uint32) {
	for _, count := range counts {
		total += count
	}
	return total
}
