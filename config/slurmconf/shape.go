package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc/limits"
)

// shape is the CPUs of a node's line. What the line does not say, or what cannot be relied on, is zero.
type shape struct {
	cpus, sockets, coresPerSocket, threadsPerCore, reservedCores uint64
}

func (s shape) fields() []field {
	return []field{
		positive("cpus", s.cpus), positive("sockets", s.sockets), positive("cores_per_socket", s.coresPerSocket),
		positive("threads_per_core", s.threadsPerCore), positive("reserved_cores", s.reservedCores),
	}
}

func positive(key string, n uint64) field {
	if n == 0 {
		return ""
	}
	return whole(key, n)
}

// product multiplies the numbers that are given, and returns zero if none is. Too many CPUs are one too many, without overflow.
func (m *importer) product(factors ...*setting) (product uint64) {
	for _, factor := range factors {
		if factor != nil {
			product = min(max(product, 1)*m.number(factor), limits.CPUsPerNode+1)
		}
	}
	return product
}

func (m *importer) shapeOf(record scope) shape {
	boards, sockets := record.take("Boards"), record.take("SocketsPerBoard", "Sockets")
	cores, threads := record.take("CoresPerSocket"), record.take("ThreadsPerCore")
	given := record.take("CPUs", "Procs")
	if given != nil && given.key == "cpus" {
		m.note(record["procs"], Unneeded, "CPUs is given too, and holds")
	}
	s := shape{cpus: m.number(given), coresPerSocket: m.number(cores), threadsPerCore: m.number(threads)}
	all := m.product(boards, sockets, cores, threads)
	if given == nil {
		s.cpus = all
	}
	if sockets != nil {
		s.sockets = m.product(boards, sockets)
	}
	if s.cpus == 0 {
		m.note(record["nodename"], Changed, "without CPUs, a node offers those that it detects, not one")
	}
	s.reservedCores = m.reservedCores(record, s)

	// A node is drained if it has fewer sockets or cores than it is declared to, so figures that are not its real ones are left out.
	var doubt string
	switch overrides := m.global["slurmdparameters"]; {
	case overrides.has("numa_node_as_socket") || overrides.has("l3cache_as_socket") || overrides.has("config_overrides"):
		doubt = "SlurmdParameters lets Slurm's differ from the real ones"
	case s.sockets > 1 && s.coresPerSocket == 1 || s.sockets > limits.SocketsPerNode || s.sockets > 1 && s.sockets == s.cpus:
		doubt = "a socket for each core is seldom the real shape"
	case sockets != nil && cores != nil && threads != nil && s.cpus > all:
		doubt = "these do not hold the line's CPUs"
	}
	if doubt != "" {
		m.note(cmp.Or(sockets, cores, threads), Changed, "the node detects its sockets, cores and threads, since %s", doubt)
		s.sockets, s.coresPerSocket, s.threadsPerCore = 0, 0, 0
	}
	return s
}

// reservedCores reads CoreSpecCount, or counts the cores of CpuSpecList.
func (m *importer) reservedCores(record scope, s shape) uint64 {
	cpusPerCore := max(s.threadsPerCore, 1)
	if cores := s.sockets * s.coresPerSocket; cores > 0 {
		cpusPerCore = max(s.cpus/cores, 1)
	}
	given := record.take("CoreSpecCount")
	count := m.number(given)
	if list := record.take("CpuSpecList"); list != nil && count > 0 {
		m.fail(list, "the line has CoreSpecCount too")
	} else if list != nil {
		given, count = list, uint64(len(m.groupsOf(list, cpusPerCore)))
		m.note(list, Changed, "as many cores are kept for the system, but they are the last ones of the sockets")
	}
	if s.cpus > 0 && count*cpusPerCore >= s.cpus {
		m.fail(given, "it leaves none of the node's %d CPUs", s.cpus)
	}
	return count
}

// groupsOf reads a list of Slurm's own numbers for CPUs or cores, which count them core by core and socket by socket. It returns,
// in order, the cores or sockets that they are in, if each of those has so many.
func (m *importer) groupsOf(list *setting, size uint64) []uint32 {
	ids, err := idlist.Parse(strings.Trim(list.value, "[]"))
	if err != nil {
		m.fail(list, "%v", err)
	}
	m.spend(list, len(ids)/256)
	for i := range ids {
		ids[i] = uint32(uint64(ids[i]) / size)
	}
	return slices.Compact(ids)
}

// socketsOf converts the Cores of a line of gres.conf, for a node of some shape.
func (m *importer) socketsOf(cores *setting, s shape) field {
	if cores == nil {
		return ""
	}
	if s.coresPerSocket == 0 {
		m.note(cores, Unneeded, "nodes detect which sockets their GPUs are near")
		return ""
	}
	var sockets []string
	for _, socket := range m.groupsOf(cores, s.coresPerSocket) {
		if uint64(socket) >= cmp.Or(s.sockets, limits.SocketsPerNode) {
			m.note(cores, Dropped, "a node lacks some of these cores, so it detects which sockets its GPUs are near")
			return ""
		}
		sockets = append(sockets, fmt.Sprint(socket))
	}
	return words("sockets", sockets)
}
