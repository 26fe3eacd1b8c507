package topology

import (
	"fmt"

	"github.com/quorate/quorate/rpc"
)

// ReadLoad returns how busy a host is now. Its load is the average over one minute.
func ReadLoad(root string) (*rpc.NodeLoad, error) {
	t := tree(root)
	memory, err := t.text("proc/meminfo")
	if err != nil {
		return nil, err
	}
	load := &rpc.NodeLoad{FreeMemoryMb: numberAfter(memory, "MemAvailable:") >> 10}
	if _, err := fmt.Sscan(t.optional("proc/loadavg"), &load.CpuLoad); err != nil {
		return nil, fmt.Errorf("%s: %w", t.path("proc/loadavg"), err)
	}
	return load, nil
}

// MemoryMB returns a host's total memory as it is now, which changes when memory goes offline.
func MemoryMB(root string) uint64 {
	return numberAfter(tree(root).optional("proc/meminfo"), "MemTotal:") >> 10
}
