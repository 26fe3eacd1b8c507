package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/rpc/limits"
)

// Host is the shape of a host, or of the part of it that a process may use. Its methods do not change it.
type Host struct {
	Cores     []Core     // those that are online, in order of socket, NUMA node and first thread
	Offline   []uint32   // the CPUs that are present and not online
	NUMANodes []NUMANode // in order of number
	MemoryMB  uint64     // the kernel's total, which includes the NUMA nodes of GPUs
	TmpDiskMB uint64     // the size of the file system of /tmp
	GPUs      []GPU      // those that a compute driver has: NVIDIA's, and then AMD's, each as their libraries count them
	Imaginary bool       // the cores are claimed, and are more than the host has
}

// Core is one processor core.
type Core struct {
	Socket   uint32
	NUMANode uint32
	Threads  []uint32 // its CPUs, in order
}

// NUMANode is one of the kernel's NUMA nodes. It may lack CPUs or memory.
type NUMANode struct {
	Number   uint32
	MemoryMB uint64
	OfGPU    bool // the memory is a GPU's own
}

// Local returns the part of this host that this process may use.
func Local() (*Host, error) {
	allowed := AllowedCPUs()
	host, err := Read("/")
	if errors.Is(err, fs.ErrNotExist) { // Some containers have no /sys.
		host, err = withoutShape(allowed)
	}
	if err != nil {
		return nil, fmt.Errorf("read the host's shape: %w", err)
	}
	host = host.Within(allowed)
	if len(host.Cores) == 0 {
		return nil, errors.New("read the host's shape: /sys lists none of the CPUs that this process may use")
	}
	if usable := tree("/").allowedMemoryNodes(); usable != nil {
		host.NUMANodes = slices.DeleteFunc(host.NUMANodes, func(n NUMANode) bool { return !slices.Contains(usable, n.Number) })
	}
	return host, nil
}

// withoutShape returns a host whose CPUs are each a core of one socket.
func withoutShape(cpus []uint32) (*Host, error) {
	host := new(Host)
	for _, cpu := range cpus {
		host.Cores = append(host.Cores, Core{Threads: []uint32{cpu}})
	}
	return host, tree("/").readSizes(host)
}

// AllowedCPUs returns the CPUs that this process may use now. The kernel leaves out those that are offline.
func AllowedCPUs() (cpus []uint32) {
	set := unix.NewCPUSet(limits.CPUsPerNode)
	if unix.SchedGetaffinityDynamic(os.Getpid(), set) != nil { // Only a filter of system calls makes it fail.
		for cpu := range runtime.NumCPU() {
			set.Set(cpu)
		}
	}
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, uint32(cpu))
		}
	}
	return cpus
}

// Within returns the host with only these CPUs, which are in order. Its sockets are counted anew.
func (h *Host) Within(cpus []uint32) *Host {
	part := *h
	part.Cores = nil
	for _, core := range h.Cores {
		core.Threads = slices.DeleteFunc(slices.Clone(core.Threads), func(cpu uint32) bool { return !contains(cpus, cpu) })
		if len(core.Threads) > 0 {
			part.Cores = append(part.Cores, core)
		}
	}
	arrange(part.Cores)
	return &part
}

// CPUs returns the threads of all cores, core by core.
func (h *Host) CPUs() (cpus []uint32) {
	for _, core := range h.Cores {
		cpus = append(cpus, core.Threads...)
	}
	return cpus
}

// Sockets returns the number of sockets that have cores.
func (h *Host) Sockets() uint32 {
	if len(h.Cores) == 0 {
		return 0
	}
	return h.Cores[len(h.Cores)-1].Socket + 1
}

// arrange sorts cores, and numbers their sockets from 0 without gaps.
func arrange(cores []Core) {
	slices.SortFunc(cores, func(a, b Core) int {
		return cmp.Or(cmp.Compare(a.Socket, b.Socket), cmp.Compare(a.NUMANode, b.NUMANode), cmp.Compare(a.Threads[0], b.Threads[0]))
	})
	var number, previous uint32
	for i := range cores {
		if i > 0 && cores[i].Socket != previous {
			number++
		}
		previous, cores[i].Socket = cores[i].Socket, number
	}
}

func contains(sorted []uint32, id uint32) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}
