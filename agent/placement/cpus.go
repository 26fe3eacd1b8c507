package placement

import (
	"math/big"
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
)

// CPU is one of the things that the controller counts: a hardware thread, or a whole core.
type CPU struct {
	Core, Socket, NUMANode uint32
	// Threads are the kernel's numbers for it.
	Threads []uint32
}

// CPUs is some CPUs of one node, core by core.
type CPUs []CPU

// OfNode returns all the CPUs that a node offers. A core's last CPU has those of its threads that are not counted.
func OfNode(processors *wire.Processors) (all CPUs) {
	perCore := int(max(1, processors.GetCpusPerCore()))
	for index, core := range processors.GetCores() {
		for i := range perCore {
			threads := core.GetThreads()[i:]
			if i < perCore-1 {
				threads = threads[:1]
			}
			all = append(all, CPU{Core: uint32(index), Socket: core.GetSocket(), NUMANode: core.GetNumaNode(), Threads: threads})
		}
	}
	return all
}

// Outline returns CPUs that stand for those of an allocation. They lie on sockets and cores as those do, and the
// one thread of each is its position.
func Outline(allocation *rpc.Allocation, hardware *rpc.Hardware, specializedCores uint32) (all CPUs) {
	perSocket, perCore := allocation.GetSocketCpus(), cores.CPUsPerCore(hardware)
	if len(perSocket) == 0 {
		perSocket = []uint32{allocation.GetCpus()}
	}
	var core uint32
	for socket, count := range perSocket {
		for i := range count {
			if i%perCore == 0 {
				core++
			}
			all = append(all, CPU{Core: core, Socket: uint32(socket), NUMANode: uint32(socket)})
		}
	}
	all = all.WithoutSpecialized(specializedCores)
	for position := range all {
		all[position].Threads = []uint32{uint32(position)}
	}
	return all
}

// byCore cuts the CPUs into those of each core.
func (c CPUs) byCore() (all []CPUs) {
	for start, end := 0, 0; start < len(c); start = end {
		for end < len(c) && c[end].Core == c[start].Core {
			end++
		}
		all = append(all, c[start:end])
	}
	return all
}

// WithoutSpecialized returns what is left to a job that leaves so many of its cores to the system.
func (c CPUs) WithoutSpecialized(count uint32) (left CPUs) {
	if count == 0 || len(c) == 0 {
		return c
	}
	perSocket := make([]uint32, c[len(c)-1].Socket+1)
	for _, core := range c.byCore() {
		perSocket[core[0].Socket]++
	}
	perSocket = cores.Less(perSocket, count)
	for _, core := range c.byCore() {
		if perSocket[core[0].Socket] > 0 {
			perSocket[core[0].Socket]--
			left = append(left, core...)
		}
	}
	return left
}

// Usable returns the CPUs with only so many threads of each core. Zero means all.
func (c CPUs) Usable(threadsPerCore uint32) (usable CPUs) {
	if threadsPerCore == 0 {
		return c
	}
	for _, core := range c.byCore() {
		left := int(threadsPerCore)
		for _, cpu := range core {
			if left > 0 {
				cpu.Threads = cpu.Threads[:min(left, len(cpu.Threads))]
				usable, left = append(usable, cpu), left-len(cpu.Threads)
			}
		}
	}
	return usable
}

// At returns the CPUs whose positions are in a set. An empty set stands for all.
func (c CPUs) At(positions *big.Int) (some CPUs) {
	if positions.Sign() == 0 {
		return c
	}
	for i, cpu := range c {
		if positions.Bit(i) == 1 {
			some = append(some, cpu)
		}
	}
	return some
}

func (c CPUs) where(keep func(CPU) bool) (some CPUs) {
	for _, cpu := range c {
		if keep(cpu) {
			some = append(some, cpu)
		}
	}
	return some
}

// Threads returns the kernel's numbers for the CPUs, in order.
func (c CPUs) Threads() (threads []uint32) {
	for _, cpu := range c {
		threads = append(threads, cpu.Threads...)
	}
	slices.Sort(threads)
	return slices.Compact(threads)
}

// distinct returns the values that some property of a CPU takes, in order.
func (c CPUs) distinct(property func(CPU) uint32) []uint32 {
	values := make([]uint32, len(c))
	for i, cpu := range c {
		values[i] = property(cpu)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// Cores returns how many cores the CPUs are on.
func (c CPUs) Cores() int { return len(c.distinct(coreOf)) }

// Sockets returns how many sockets the CPUs are on.
func (c CPUs) Sockets() int { return len(c.distinct(socketOf)) }

func coreOf(cpu CPU) uint32     { return cpu.Core }
func socketOf(cpu CPU) uint32   { return cpu.Socket }
func numaNodeOf(cpu CPU) uint32 { return cpu.NUMANode }

// Mask writes numbers as a hexadecimal mask, such as 0x10f.
func Mask(numbers []uint32) string {
	var mask big.Int
	for _, number := range numbers {
		mask.SetBit(&mask, int(number), 1)
	}
	return "0x" + mask.Text(16)
}
