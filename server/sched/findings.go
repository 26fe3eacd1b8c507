package sched

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// finding is what stands between a job and one node, in words that can follow "it" or "they".
type finding struct {
	one, many string
	// If the node has too little of something, has is how much, and unit writes that down.
	has  int64
	unit func(int64) string
}

func plain(one, many, format string, args ...any) finding {
	rest := fmt.Sprintf(format, args...)
	return finding{one: one + " " + rest, many: many + " " + rest}
}

// describe puts an obstacle into words. The node has this much, either in all or free.
func (s *shape) describe(why obstacle, node int32, has resource.Vector, free bool) finding {
	n, suffix := &s.site.nodes[node], ""
	switch {
	case free:
		suffix = " free"
	case s.reservedCPUs != nil && why == fewCPUs:
		suffix = " in the reservation"
	case s.reservedCPUs != nil && why == notEmpty:
		return plain("is", "are", "reserved only in part, and the job takes whole nodes")
	}
	short := func(what string, has int64, unit func(int64) string) finding {
		f := plain("has", "have", "%s%s", what, suffix)
		f.has, f.unit = max(0, has), unit
		return f
	}
	few := func(needed int64, noun string, has int64) finding {
		if has <= 0 {
			return plain("has", "have", "no %s%s", noun, suffix)
		}
		return short("fewer than "+count(needed, noun), has, func(n int64) string { return fmt.Sprint(n) })
	}
	switch why {
	case excluded:
		return plain("is", "are", "excluded by the job")
	case notNamed:
		return plain("is", "are", "not in the job's node list")
	case lacksFeature:
		if s.terms != nil && s.terms.instead != nil {
			return plain("meets", "meet", "neither the constraint %.80q nor the preference %.80q", s.resources.Constraint, s.resources.PreferredFeatures)
		}
		return plain("does", "do", "not meet the constraint %.80q", s.resources.Constraint)
	case outsideReservation:
		return plain("is", "are", "not in reservation %s", s.resources.Reservation)
	case outsideBlocks:
		return plain("is", "are", "in no block")
	case otherShape:
		r := s.resources
		sockets, cores, threads := shapeOf(s.site.Machines[node].Hardware)
		return plain("has", "have", "the shape %d:%d:%d in sockets, cores and threads, and the job needs at least %d:%d:%d",
			sockets, cores, threads, max(1, r.SocketsPerNode), max(1, r.CoresPerSocket), max(1, r.ThreadsPerCore))
	case smallDisk:
		return short("less than "+size(int64(s.resources.TmpDiskMb))+" of temporary disk", int64(s.site.Machines[node].Hardware.TmpDiskMb), size)
	case littleGres:
		wanted := s.lackingGres(node, has)
		what := "less than " + amount(int64(wanted.Count)) + " of " + gresLabel(wanted)
		if wanted.Name == rpc.Shard {
			what = "no GPU with " + count(int64(wanted.Count), strings.TrimSpace(wanted.Type+" shard"))
		}
		return short(what, s.available(node, wanted, has), amount)
	case wrongSockets:
		return plain("has", "have", "too little%s on the right sockets for %s", suffix, s.socketTerms())
	case notEmpty:
		return plain("is", "are", "in use, and the job takes whole nodes")
	case fewGPUs:
		return few(s.leastGPUs, s.gpuNoun(), s.freeGPUs(node, has).Len())
	case fewCPUs:
		p := s.packingOn(n)
		needed := s.coresFor(p, max(s.leastTasks, s.namedTasks[node]), s.leastGPUs) + s.specializedCores
		if !p.Dense() || s.specializedCores > 0 {
			return few(needed, "core", s.freeCores(n, p, has)+s.specializedCores)
		}
		return few(needed*p.Held, "CPU", s.freeCores(n, p, has)*p.Held)
	default:
		needed := s.memoryFor(n, s.heldFor(n, s.leastTasks, s.leastGPUs), s.leastGPUs)
		if needed > s.maxMemory && needed <= has.MemoryMB {
			return plain("may", "may", "give a job only %s of memory, not %s", size(s.maxMemory), size(needed))
		}
		return short("less than "+size(needed)+" of memory", has.MemoryMB, size)
	}
}

// socketTerms says how a job is bound to sockets.
func (s *shape) socketTerms() string {
	var terms []string
	if s.tasksPerSocket > 0 {
		terms = append(terms, fmt.Sprintf("%s of %s with at most %d on a socket", count(s.leastTasks, "task"), count(s.cpusPerTask, "CPU"), s.tasksPerSocket))
	}
	if s.gpusPerSocket > 0 {
		terms = append(terms, fmt.Sprintf("%s on each of %s", count(s.gpusPerSocket, s.gpuNoun()), count(s.socketsPerNode, "socket")))
	}
	if s.cpusNearGPUs && s.leastGPUs > 0 {
		terms = append(terms, fmt.Sprintf("%s near %s", count(s.leastCPUs, "CPU"), count(s.leastGPUs, s.gpuNoun())))
	}
	return listed(terms)
}

func (s *shape) gpuNoun() string { return strings.TrimSpace(s.gpuType + " GPU") }

// unfit returns why a node of the partition could never take a part of the job.
func (s *shape) unfit(node int32) (finding, bool) {
	why, whole := s.rulesOut(node), s.capacityOf(node)
	if why == noObstacle {
		_, why = s.offer(node, whole)
	}
	if why == noObstacle {
		return finding{}, false
	}
	return s.describe(why, node, whole, false), true
}

// findingCounts counts nodes by finding, in the order in which the findings first came up.
type findingCounts struct {
	entries []*findingCount
	byWords map[string]*findingCount
}

type findingCount struct {
	finding
	nodes []int32
}

func (c *findingCounts) add(node int32, f finding) {
	entry := c.byWords[f.one]
	if entry == nil {
		if c.byWords == nil {
			c.byWords = map[string]*findingCount{}
		}
		entry = &findingCount{finding: f}
		c.entries, c.byWords[f.one] = append(c.entries, entry), entry
	}
	entry.nodes, entry.has = append(entry.nodes, node), max(entry.has, f.has)
}

// mostFindings bounds the clauses of one explanation.
const mostFindings = 12

// clauses returns one for each finding, such as "2 nodes have fewer than 8 CPUs (node[1-2]: at most 4)".
func (c *findingCounts) clauses(s *site) (clauses []string) {
	entries := slices.Clone(c.entries)
	if len(entries) > mostFindings {
		slices.SortStableFunc(entries, func(a, b *findingCount) int { return len(b.nodes) - len(a.nodes) })
		rest := &findingCount{finding: plain("is", "are", "ruled out in other ways")}
		for _, entry := range entries[mostFindings-1:] {
			rest.nodes = append(rest.nodes, entry.nodes...)
		}
		slices.Sort(rest.nodes)
		entries = append(entries[:mostFindings-1], rest)
	}
	for _, entry := range entries {
		n, which := len(entry.nodes), s.shortHostList(entry.nodes)
		if entry.unit != nil {
			which += agree(n, " has ", " have at most ") + entry.unit(entry.has)
		}
		clauses = append(clauses, fmt.Sprintf("%s %s (%s)", count(n, "node"), agree(n, entry.one, entry.many), which))
	}
	return clauses
}

// shortHostList names nodes in a sentence, or the first few if they are scattered.
func (s *site) shortHostList(nodes []int32) string {
	if list := s.hostList(nodes); len(list) <= 80 || len(nodes) <= mostListed {
		return list
	}
	return fmt.Sprintf("%s and %d more", s.hostList(nodes[:mostListed]), len(nodes)-mostListed)
}

// wants says what the job asks for, such as "2 whole nodes with 16 CPUs and 32G of memory".
func (s *shape) wants() string {
	t := s.totals
	nodes := count(t.Nodes, "node")
	if s.exclusive {
		nodes = count(t.Nodes, "whole node")
	}
	parts := []string{count(t.Cpus, "CPU")}
	if s.overcommit {
		parts[0] += " for " + count(t.Tasks, "task")
	}
	if t.Gpus > 0 {
		parts = append(parts, count(t.Gpus, s.gpuNoun()))
	}
	if t.MemoryMb > 0 && s.memoryRule != memoryShare {
		parts = append(parts, size(int64(t.MemoryMb))+" of memory")
	}
	for _, gres := range s.resources.Gres {
		if total := times(int64(gres.Count), int64(t.Nodes)); gres.Name == rpc.Shard {
			parts = append(parts, count(total, "shard"))
		} else {
			parts = append(parts, amount(total)+" of "+gresLabel(gres))
		}
	}
	if int64(t.Nodes) < s.maxNodes {
		if t.Nodes == 1 && !s.exclusive {
			return listed(parts)
		}
		nodes = "at least " + nodes
	}
	return listed(parts) + " on " + nodes
}
