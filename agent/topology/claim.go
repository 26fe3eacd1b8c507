package topology

import "slices"

// Claim returns the host with another shape, which has one NUMA node to a socket. If the host has enough CPUs, the
// threads are its own, taken core by core. Otherwise they are imaginary.
func (h *Host) Claim(sockets, coresPerSocket, threadsPerCore uint32) *Host {
	claimed := *h
	claimed.Cores = nil
	cpus, count := h.CPUs(), sockets*coresPerSocket*threadsPerCore
	if int(count) > len(cpus) {
		claimed.Imaginary, claimed.NUMANodes, cpus = true, nil, nil
		for cpu := range count {
			cpus = append(cpus, cpu)
		}
		for socket := range sockets {
			claimed.NUMANodes = append(claimed.NUMANodes, NUMANode{Number: socket, MemoryMB: max(h.MemoryMB/uint64(sockets), 1)})
		}
	}
	for threads := range slices.Chunk(cpus[:count], int(threadsPerCore)) {
		socket := uint32(len(claimed.Cores)) / coresPerSocket
		claimed.Cores = append(claimed.Cores, Core{Socket: socket, NUMANode: socket, Threads: slices.Sorted(slices.Values(threads))})
	}
	return &claimed
}

// Unthreaded returns the host with each thread as a core of its own.
func (h *Host) Unthreaded() *Host {
	flat := *h
	flat.Cores = nil
	for _, core := range h.Cores {
		for _, cpu := range core.Threads {
			flat.Cores = append(flat.Cores, Core{Socket: core.Socket, NUMANode: core.NUMANode, Threads: []uint32{cpu}})
		}
	}
	return &flat
}

// SpreadGPUs returns the CPUs that each of some claimed GPUs is near, if they are spread evenly over the sockets.
func (h *Host) SpreadGPUs(count int) [][]uint32 {
	near := make([][]uint32, count)
	for index := range near {
		socket := uint32(index * int(h.Sockets()) / count)
		for _, core := range h.Cores {
			if core.Socket == socket {
				near[index] = append(near[index], core.Threads...)
			}
		}
		slices.Sort(near[index])
	}
	return near
}
