package slurmconf

import (
	"path"
	"slices"
	"strings"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/limits"
)

// node is what the nodes of one NodeName line share.
type node struct {
	line     *setting
	features []string
}

// nodeRun is nodes in a row that are alike, and so share an entry.
type nodeRun struct {
	from  Place
	names []string
	alike field
}

func (m *importer) addNodes(records []scope, devices devices) {
	var runs []nodeRun
	for _, record := range records {
		head := record.take("NodeName")
		names := m.hosts(head)
		shared := &node{line: head, features: record.take("Features").items()}
		m.define(names, shared)

		shape, gres := m.shapeOf(record), record.take("Gres")
		m.cpus += shape.cpus * uint64(len(names))
		fields := slices.Concat(shape.fields(), m.memoryOf(record),
			[]field{m.tmpDiskOf(record), words("features", shared.features), m.weightOf(record), m.countedResources(gres)})
		if state := record.take("State"); state.is("cloud") && m.savesPower() {
			m.cloud = append(m.cloud, names...)
		} else if state.is("cloud") {
			m.note(state, Dropped, "nothing can wake it without a SuspendProgram and a ResumeProgram, so it serves once its agent has joined")
		} else if state != nil && !state.is("unknown", "idle") {
			m.note(state, Dropped, "a node serves once its agent has joined; use scontrol update to drain it")
		}
		for _, group := range m.groupByGPUs(names, gres, shape, devices) {
			alike := field(join(append(fields, group.gpus)))
			m.spend(head, len(alike)/16)
			if m.err != nil {
				return
			}
			if len(runs) == 0 || runs[len(runs)-1].alike != alike {
				runs = append(runs, nodeRun{from: head.Place, alike: alike})
			}
			last := &runs[len(runs)-1]
			last.names = append(last.names, group.names...)
		}
	}
	m.noteIdleDevices(devices)
	items := make([]item, len(runs))
	for i, run := range runs {
		items[i] = item{run.from, entry(text("names", hostlist.Compress(run.names)), run.alike)}
	}
	m.out.addList("", "nodes", items)
}

func (m *importer) define(names []string, shared *node) {
	if len(names) == 0 {
		m.fail(shared.line, "it names no node")
	}
	m.spend(shared.line, len(shared.features))
	for _, name := range names {
		if first := m.nodes[name]; first != nil {
			m.fail(shared.line, "node %s is already defined, at %s", printable(name), first.line.Place)
			return
		}
		m.nodes[name] = shared
	}
	m.nodeNames = append(m.nodeNames, names...)
	if len(m.nodeNames) > limits.Hosts {
		m.fail(shared.line, "there are more than %d nodes", limits.Hosts)
	}
}

func (m *importer) memoryOf(record scope) []field {
	memory := m.megabytes(record.take("RealMemory"))
	if memory == 0 {
		m.note(record["nodename"], Changed, "without RealMemory, a node offers the memory that it detects, not 1 MiB")
	}
	reserved := record.take("MemSpecLimit")
	if memory > 0 && m.megabytes(reserved) >= memory {
		m.fail(reserved, "it leaves none of the node's memory")
	}
	return []field{size("memory", memory), size("reserved_memory", m.megabytes(reserved))}
}

// tmpDiskOf leaves out a size that is not that of /tmp, since a node whose /tmp is smaller would be drained.
func (m *importer) tmpDiskOf(record scope) field {
	s := record.take("TmpDisk")
	if dir := m.global["tmpfs"]; dir != nil && path.Clean(dir.value) != "/tmp" && m.megabytes(s) > 0 {
		m.note(s, Dropped, "it is the size of TmpFS, and nodes measure /tmp")
		return ""
	}
	return size("tmp_disk", m.megabytes(s))
}

func (m *importer) weightOf(record scope) field {
	s := record.take("Weight")
	switch {
	case s.unlimited():
		return whole("weight", 1<<32-1)
	case s != nil && m.number(s) == 0:
		m.note(s, Changed, "the least weight is 1")
		return ""
	default:
		return m.count("weight", s)
	}
}

func (m *importer) defineNodeSets(records []scope) {
	for _, record := range records {
		head := record.take("NodeSet")
		names := m.members(record.take("Nodes"))
		if feature := record.take("Features"); feature != nil && m.err == nil {
			for _, name := range m.nodeNames {
				m.spend(feature, 1+len(m.nodes[name].features)/16)
				if m.err == nil && slices.Contains(m.nodes[name].features, feature.value) {
					names = append(names, name)
				}
			}
		}
		m.nodeSets[head.value] = names
	}
}

// members returns the nodes of a list that may also hold node sets and ALL.
func (m *importer) members(s *setting) []string {
	var members []string
	for _, name := range m.hosts(s) {
		set, isSet := m.nodeSets[name]
		switch {
		case m.nodes[name] != nil:
			members = append(members, name)
			continue
		case strings.EqualFold(name, "all"):
			set = m.nodeNames
		case !isSet:
			m.fail(s, "no NodeName or NodeSet line defines %.80q", name)
		}
		m.spend(s, len(set))
		if m.err != nil {
			return nil
		}
		members = append(members, set...)
	}
	return members
}
