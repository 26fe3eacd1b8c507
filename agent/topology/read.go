package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/config/idlist"
)

const (
	cpuDir  = "sys/devices/system/cpu"
	nodeDir = "sys/devices/system/node"
)

// Read returns the shape of the host whose sys and proc are in a directory.
func Read(root string) (*Host, error) {
	t, host := tree(root), new(Host)
	online, err := t.list(cpuDir + "/online")
	if err != nil {
		return nil, err
	}
	if len(online) == 0 {
		return nil, fmt.Errorf("%s lists no CPU", t.path(cpuDir+"/online"))
	}
	if err := t.readSizes(host); err != nil {
		return nil, err
	}
	nodeOf, err := t.readNUMANodes(host)
	if err != nil {
		return nil, err
	}
	host.Cores, host.Offline = t.cores(online, nodeOf), t.offline(online, nodeOf)
	host.GPUs = slices.Concat(t.nvidiaGPUs(), t.amdGPUs())
	return host, nil
}

func (t tree) readSizes(host *Host) error {
	memory, err := t.text("proc/meminfo")
	if err != nil {
		return err
	}
	host.MemoryMB = numberAfter(memory, "MemTotal:") >> 10
	if host.MemoryMB == 0 {
		return fmt.Errorf("%s gives no MemTotal", t.path("proc/meminfo"))
	}
	var disk unix.Statfs_t
	if unix.Statfs(t.path("tmp"), &disk) == nil {
		host.TmpDiskMB = disk.Blocks * uint64(disk.Frsize) >> 20
	}
	return nil
}

// readNUMANodes returns the NUMA node of each CPU. A kernel without NUMA has all its CPUs and memory in node 0.
func (t tree) readNUMANodes(host *Host) (nodeOf map[uint32]uint32, err error) {
	nodeOf = map[uint32]uint32{}
	ofGPUs := t.gpuMemoryNodes()
	for _, number := range t.numbered(nodeDir, "node") {
		dir := fmt.Sprint(nodeDir, "/node", number)
		cpus, err := t.list(dir + "/cpulist")
		if errors.Is(err, fs.ErrNotExist) {
			cpus = t.mask(dir + "/cpumap")
		} else if err != nil {
			return nil, err
		}
		for _, cpu := range cpus {
			nodeOf[cpu] = number
		}
		host.NUMANodes = append(host.NUMANodes, NUMANode{
			Number: number, MemoryMB: numberAfter(t.optional(dir+"/meminfo"), "MemTotal:") >> 10,
			OfGPU: len(cpus) == 0 && slices.Contains(ofGPUs, number),
		})
	}
	if len(host.NUMANodes) == 0 {
		host.NUMANodes = []NUMANode{{MemoryMB: host.MemoryMB}}
	}
	return nodeOf, nil
}

// cores groups CPUs by their lists of siblings, since core_id can repeat within a socket. A CPU of which the kernel
// says nothing is a core of its own.
func (t tree) cores(online []uint32, nodeOf map[uint32]uint32) (cores []Core) {
	bySiblings := map[string]int{}
	for _, cpu := range online {
		dir := fmt.Sprint(cpuDir, "/cpu", cpu, "/topology/")
		siblings := t.optional(dir + "thread_siblings_list")
		if at, known := bySiblings[siblings]; known && siblings != "" {
			cores[at].Threads = append(cores[at].Threads, cpu)
			continue
		}
		socket, _ := strconv.ParseUint(t.optional(dir+"physical_package_id"), 10, 32) // It is -1 where it is not known.
		bySiblings[siblings] = len(cores)
		cores = append(cores, Core{Socket: uint32(socket), NUMANode: nodeOf[cpu], Threads: []uint32{cpu}})
	}
	arrange(cores)
	return cores
}

// offline returns the other CPUs that the kernel knows of. The file of that name also lists CPUs that could be plugged in.
func (t tree) offline(online []uint32, nodeOf map[uint32]uint32) []uint32 {
	present, _ := idlist.Parse(t.optional(cpuDir + "/present"))
	present = slices.AppendSeq(append(present, t.numbered(cpuDir, "cpu")...), maps.Keys(nodeOf))
	slices.Sort(present)
	return slices.DeleteFunc(slices.Compact(present), func(cpu uint32) bool { return contains(online, cpu) })
}

// allowedMemoryNodes returns the NUMA nodes whose memory this process may use, or nil if the kernel does not say.
func (t tree) allowedMemoryNodes() []uint32 {
	nodes, _ := idlist.Parse(wordAfter(t.optional("proc/self/status"), "Mems_allowed_list:"))
	return nodes
}
