package layout

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// amend applies one entry of the configuration, over those before it.
func (m *Machine) amend(entry *rpc.NodeConfig) {
	if m.entry == nil {
		m.entry, m.Declared = new(rpc.NodeConfig), new(rpc.Hardware)
	}
	merge(m.entry, entry)
	all, declared := m.entry, m.Declared
	declared.Cpus, declared.MemoryMb, declared.TmpDiskMb, declared.Gres = all.Cpus, all.Memory, all.TmpDisk, all.Gres
	declared.Sockets, declared.ThreadsPerCore = all.Sockets, all.ThreadsPerCore
	if all.CoresPerSocket > 0 {
		declared.SocketCores = slices.Repeat([]uint32{all.CoresPerSocket}, int(max(all.Sockets, 1)))
	}
	if len(entry.Gpus) > 0 {
		m.declareGPUs(entry.Gpus)
	}
	m.Weight = cmp.Or(entry.Weight, m.Weight)
	for _, feature := range entry.Features {
		if !slices.Contains(m.Features, feature) {
			m.Features = append(m.Features, feature)
		}
	}
}

// merge copies the keys about hardware that an entry gives.
func merge(all, entry *rpc.NodeConfig) {
	all.Cpus = cmp.Or(entry.Cpus, all.Cpus)
	all.Sockets = cmp.Or(entry.Sockets, all.Sockets)
	all.CoresPerSocket = cmp.Or(entry.CoresPerSocket, all.CoresPerSocket)
	all.ThreadsPerCore = cmp.Or(entry.ThreadsPerCore, all.ThreadsPerCore)
	all.CpuUnit = cmp.Or(entry.CpuUnit, all.CpuUnit)
	all.ReservedCores = cmp.Or(entry.ReservedCores, all.ReservedCores)
	all.Memory = cmp.Or(entry.Memory, all.Memory)
	all.ReservedMemory = cmp.Or(entry.ReservedMemory, all.ReservedMemory)
	all.TmpDisk = cmp.Or(entry.TmpDisk, all.TmpDisk)
	if len(entry.Gpus) > 0 {
		all.Gpus = entry.Gpus
	}
	all.Gres = replaceGres(all.Gres, entry.Gres)
}

// replaceGres returns a new list of counted resources, in which each later one replaces an earlier one of its name and type.
func replaceGres(earlier, later []*rpc.GenericResource) []*rpc.GenericResource {
	all := slices.Clone(earlier)
	for _, gres := range later {
		same := slices.IndexFunc(all, func(other *rpc.GenericResource) bool { return other.Name == gres.Name && other.Type == gres.Type })
		if same >= 0 {
			all[same] = gres
		} else {
			all = append(all, gres)
		}
	}
	return all
}

func (m *Machine) declareGPUs(all []*rpc.GpuConfig) {
	declared := m.Declared
	declared.GpuTypes, declared.GpuSockets, m.GPUFiles = nil, nil, nil
	for _, gpus := range all {
		var sockets uint64
		for _, socket := range gpus.Sockets {
			sockets |= 1 << socket
		}
		declared.GpuTypes = append(declared.GpuTypes, slices.Repeat([]string{gpus.Type}, int(gpus.Count))...)
		declared.GpuSockets = append(declared.GpuSockets, slices.Repeat([]uint64{sockets}, int(gpus.Count))...)
		files := make([]string, gpus.Count)
		copy(files, Expand(gpus.Files))
		m.GPUFiles = append(m.GPUFiles, files...)
	}
}
