package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
)

// Choose returns the CPUs of an allocation that has these GPUs, from those of the node that are free.
//
// The controller has counted them, so each socket has its part free in whole cores. That may not be so where jobs share
// cores, or began under other settings. Any free CPUs then make up the number.
func Choose(node CPUs, free func(CPU) bool, allocation *rpc.Allocation, gpus []*wire.Gpu) (CPUs, error) {
	c := chooser{gpus: gpus, chosen: map[uint32]bool{}}
	var partial CPUs
	for _, core := range node.byCore() {
		if available := core.where(free); len(available) == len(core) {
			c.idle = append(c.idle, core)
		} else {
			partial = append(partial, available...)
		}
	}
	fill := func(count int, within func(CPU) bool) {
		c.takeCores(count-c.count(node, within), within)
		c.take(partial.where(within), count-c.count(node, within))
		c.take(slices.Concat(c.idle...).where(within), count-c.count(node, within))
	}
	for socket, count := range allocation.GetSocketCpus() {
		fill(int(count), func(cpu CPU) bool { return cpu.Socket == uint32(socket) })
	}
	fill(int(allocation.GetCpus()), func(CPU) bool { return true })

	chosen := node.where(c.has)
	if len(chosen) < int(allocation.GetCpus()) {
		return nil, fmt.Errorf("the job needs %d CPUs, and jobs that began under other settings leave the node only %d", allocation.GetCpus(), len(chosen))
	}
	return chosen, nil
}

// chooser is a job's choice of CPUs, as it is being made.
type chooser struct {
	gpus   []*wire.Gpu
	idle   []CPUs          // the cores that were wholly free
	chosen map[uint32]bool // by a CPU's first thread
}

func (c *chooser) has(cpu CPU) bool { return c.chosen[cpu.Threads[0]] }

func (c *chooser) count(node CPUs, within func(CPU) bool) int {
	return len(node.where(within).where(c.has))
}

// take adds the first so many of some CPUs that the job does not have yet.
func (c *chooser) take(cpus CPUs, count int) {
	for _, cpu := range cpus {
		if count > 0 && !c.has(cpu) {
			c.chosen[cpu.Threads[0]] = true
			count--
		}
	}
}

// takeCores adds as many whole cores as so many CPUs fill. The NUMA nodes of the job's GPUs give one each in turn. What
// they lack comes from the tightest other that has it all, or else from the roomiest.
func (c *chooser) takeCores(cpus int, within func(CPU) bool) {
	var domains [][]CPUs
	for _, core := range c.idle {
		if !within(core[0]) || slices.ContainsFunc(core, c.has) {
			continue
		}
		last := len(domains) - 1
		if last < 0 || domains[last][0][0].NUMANode != core[0].NUMANode || domains[last][0][0].Socket != core[0].Socket {
			domains, last = append(domains, nil), last+1
		}
		domains[last] = append(domains[last], core)
	}
	if len(domains) == 0 {
		return
	}
	wanted := cpus / len(domains[0][0])
	takeOne := func(eligible func(CPU) bool, spread bool) bool {
		best := -1
		for i, domain := range domains {
			if len(domain) > 0 && eligible(domain[0][0]) && (best < 0 || better(len(domain), len(domains[best]), wanted)) {
				best = i
			}
		}
		if best < 0 {
			return false
		}
		for more := true; more && wanted > 0 && len(domains[best]) > 0; more = !spread {
			c.take(domains[best][0], len(domains[best][0]))
			domains[best], wanted = domains[best][1:], wanted-1
		}
		return true
	}
	for progress := true; progress && wanted > 0; {
		progress = false
		for _, gpu := range c.gpus {
			near := func(cpu CPU) bool { return slices.Contains(gpu.GetNearCpus(), cpu.Threads[0]) }
			progress = takeOne(near, len(c.gpus) > 1) || progress
		}
	}
	for progress := true; progress && wanted > 0; {
		progress = takeOne(func(CPU) bool { return true }, false)
	}
}

// better reports whether a NUMA node with so many free cores suits a job better than another.
func better(free, otherFree, wanted int) bool {
	return cmp.Or(cmp.Compare(min(free, wanted), min(otherFree, wanted)), cmp.Compare(otherFree, free)) > 0
}
