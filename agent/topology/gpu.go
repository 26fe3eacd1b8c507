package topology

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/quorate/quorate/config/idlist"
)

const (
	pciDir    = "sys/bus/pci/devices"
	nvidiaDir = "proc/driver/nvidia/gpus"
)

// Vendor is the maker of a GPU.
type Vendor string

// The vendors whose GPUs the kernel's files describe.
const (
	NVIDIA Vendor = "NVIDIA"
	AMD    Vendor = "AMD"
)

// GPU is a GPU as the kernel knows it. Only nvidia-smi knows the types and the MIG instances of NVIDIA's.
type GPU struct {
	Vendor   Vendor
	Address  string   // on the PCI bus, such as 0000:3b:00.0
	Type     string   // such as mi250x, if it can be told
	File     string   // its device file, if that is known
	NearCPUs []uint32 // in order; empty if the firmware does not say
	// ForDisplay marks one that is part of a processor or is there for a screen. Its vendor's libraries count it,
	// but a node does not offer it unless the cluster document says so.
	ForDisplay bool
}

// NearCPUs returns the CPUs that a PCI device is near, or nil if that is not known.
func NearCPUs(root, address string) []uint32 {
	t, dir := tree(root), pciDir+"/"+address
	if cpus, _ := idlist.Parse(t.optional(dir + "/local_cpulist")); cpus != nil {
		return cpus
	}
	if cpus := t.mask(dir + "/local_cpus"); cpus != nil {
		return cpus
	}
	cpus, _ := idlist.Parse(t.optional(nodeDir + "/node" + t.optional(dir+"/numa_node") + "/cpulist"))
	return cpus
}

// PCIAddress returns an address as /sys writes it, or "" if the text is none. nvidia-smi writes a longer domain, in capitals.
func PCIAddress(text string) string {
	var domain, bus, device, function uint32
	if _, err := fmt.Sscanf(text, "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// nvidiaGPUs returns the cards of NVIDIA's driver, in the order of their buses.
func (t tree) nvidiaGPUs() (gpus []GPU) {
	entries, _ := os.ReadDir(t.path(nvidiaDir)) // Without the driver there are none.
	for _, entry := range entries {
		gpu := GPU{Vendor: NVIDIA, Address: entry.Name(), NearCPUs: NearCPUs(string(t), entry.Name())}
		if minor := wordAfter(t.optional(nvidiaDir+"/"+entry.Name()+"/information"), "Minor:"); minor != "" {
			gpu.File = "/dev/nvidia" + minor
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

// gpuMemoryNodes returns the NUMA nodes as which the kernel sees the memory of GPUs that are coherent with the processors.
func (t tree) gpuMemoryNodes() (nodes []uint32) {
	entries, _ := os.ReadDir(t.path(nvidiaDir))
	for _, entry := range entries {
		status := t.optional(nvidiaDir + "/" + entry.Name() + "/numa_status")
		if node, err := strconv.ParseUint(wordAfter(status, "Node:"), 10, 32); err == nil {
			nodes = append(nodes, uint32(node))
		}
	}
	return nodes
}

// MIGCapabilities returns the device file that gives access to each MIG instance that a host could have, by
// keys such as gpu0/gi1/access and gpu0/gi1/ci0/access. The number after gpu is that of the card's device file.
func MIGCapabilities(root string) map[string]string {
	files := map[string]string{}
	for line := range strings.Lines(tree(root).optional("proc/driver/nvidia-caps/mig-minors")) {
		if words := strings.Fields(line); len(words) == 2 {
			files[words[0]] = "/dev/nvidia-caps/nvidia-cap" + words[1]
		}
	}
	return files
}
