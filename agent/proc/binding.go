package proc

import "golang.org/x/sys/unix"

// MemoryPolicy says from which NUMA nodes a process gets its memory. The zero value leaves that to the host.
type MemoryPolicy struct {
	Mode MemoryMode
	// Nodes are numbered as the kernel numbers them. MemoryLocal takes none.
	Nodes []uint32
}

// MemoryMode is a mode of set_mempolicy(2).
type MemoryMode uint32

const (
	// MemoryBind takes memory from the nodes and from no other.
	MemoryBind MemoryMode = unix.MPOL_BIND
	// MemoryPreferred takes memory from the lowest of the nodes while that has any, and then from others.
	MemoryPreferred MemoryMode = unix.MPOL_PREFERRED
	// MemoryLocal prefers the node of whichever CPU the process is running on.
	MemoryLocal MemoryMode = unix.MPOL_LOCAL
)

// maskOf returns the kernel's form of a set of CPUs or NUMA nodes.
func maskOf(numbers []uint32) (mask []uint64) {
	for _, n := range numbers {
		for len(mask) <= int(n/64) {
			mask = append(mask, 0)
		}
		mask[n/64] |= 1 << (n % 64)
	}
	return mask
}
