package layout

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// Offer returns what jobs can be given on a node that has detected some hardware, which is nil if it has not joined.
//
// At cluster version 1 neither the hardware nor the document has a field of a later version. The result is then the
// detected hardware with the declared CPUs, memory and GPU types in place of its own, as Apply needs it to be.
func (m *Machine) Offer(detected *rpc.Hardware) *rpc.Hardware {
	if detected == m.detected && m.Hardware != nil {
		return m.Hardware
	}
	offered, entry := table.Edit(detected), m.entry
	offerCPUs(offered, entry, cmp.Or(entry.GetCpuUnit(), m.defaultUnit))
	offerMemory(offered, entry)
	m.offerGPUs(offered)
	offered.Gres = offeredGres(entry.GetGres(), len(offered.GpuTypes))
	offered.TmpDiskMb = cmp.Or(entry.GetTmpDisk(), offered.TmpDiskMb)
	return offered
}

// Offer is Machine.Offer for a node that the layout need not have.
func (l *Layout) Offer(name string, detected *rpc.Hardware) *rpc.Hardware {
	return cmp.Or(l.Machine(name), &Machine{defaultUnit: l.Config.GetCpus().GetUnit()}).Offer(detected)
}

// offerMemory takes what is kept for the system out of the memory. A site that declares the memory has made its own
// allowance, so the agent's default then does not apply.
func offerMemory(h *rpc.Hardware, entry *rpc.NodeConfig) {
	if entry.GetMemory() != 0 {
		h.MemoryMb, h.ReservedMemoryMb = entry.Memory, 0
	}
	if entry != nil && entry.ReservedMemory != nil {
		h.ReservedMemoryMb = entry.GetReservedMemory()
	}
	h.ReservedMemoryMb = min(h.ReservedMemoryMb, max(h.MemoryMb, 1)-1)
	h.MemoryMb -= h.ReservedMemoryMb
}

// offerGPUs replaces the detected GPUs with the declared ones, if there are any, and keeps only sockets that are offered.
func (m *Machine) offerGPUs(h *rpc.Hardware) {
	near := h.GpuSockets
	if len(m.entry.GetGpus()) > 0 {
		h.GpuTypes, near = m.Declared.GpuTypes, m.socketsOfDeclaredGPUs(h)
	}
	h.GpuSockets, h.GpuFiles = nil, nil
	for _, sockets := range near[:min(len(near), len(h.GpuTypes))] {
		h.GpuSockets = append(h.GpuSockets, sockets&(1<<len(h.SocketCores)-1))
	}
	if len(h.SocketCores) < 2 || !slices.ContainsFunc(h.GpuSockets, func(sockets uint64) bool { return sockets != 0 }) {
		h.GpuSockets = nil
	}
}

// socketsOfDeclaredGPUs gives each GPU its declared sockets, or else those of the detected GPU that it is. That is the one
// with its file, or the one with its index if the document names no files.
func (m *Machine) socketsOfDeclaredGPUs(detected *rpc.Hardware) []uint64 {
	near := slices.Clone(m.Declared.GpuSockets)
	byFile := slices.ContainsFunc(m.GPUFiles, func(file string) bool { return file != "" })
	for index, file := range m.GPUFiles {
		same := index
		if byFile {
			same = slices.IndexFunc(detected.GpuFiles, func(other string) bool { return file != "" && other == file })
		}
		if near[index] == 0 && same >= 0 && same < len(detected.GpuSockets) {
			near[index] = detected.GpuSockets[same]
		}
	}
	return near
}

// offeredGres leaves out what there is none of, which includes the shards of a node without GPUs.
func offeredGres(declared []*rpc.GenericResource, gpus int) []*rpc.GenericResource {
	return slices.DeleteFunc(slices.Clone(declared), func(gres *rpc.GenericResource) bool {
		return gres.Count == 0 || gres.Name == rpc.Shard && gpus == 0
	})
}
