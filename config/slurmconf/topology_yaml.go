package slurmconf

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/quorate/quorate/config"
)

const topologyYAML = "topology.yaml"

// yamlTopology is an entry of topology.yaml. Its values are nodes, which know their lines.
type yamlTopology struct {
	Name    yaml.Node `yaml:"topology"`
	Default bool      `yaml:"cluster_default"`
	Flat    yaml.Node
	Tree    *struct {
		Switches []struct {
			Switch, Children, Nodes yaml.Node
			Unknown                 unknownKeys `yaml:",inline"`
		}
		Unknown unknownKeys `yaml:",inline"`
	}
	Block *struct {
		Sizes  []yaml.Node `yaml:"block_sizes"`
		Blocks []struct {
			Block, Nodes yaml.Node
			Unknown      unknownKeys `yaml:",inline"`
		}
		Unknown unknownKeys `yaml:",inline"`
	}
	Unknown unknownKeys `yaml:",inline"`
}

// unknownKeys is the rest of a mapping.
type unknownKeys map[string]yaml.Node

// readTopologyYAML returns the first tree and the first blocks that the site uses, its default topology before those of its
// partitions. Quorate has one topology, which holds in every partition.
func (m *importer) readTopologyYAML(partitions []scope) topologyLines {
	t := topologyLines{source: m.file(topologyYAML)}
	all := m.parseTopologies(t.source)
	if len(all) == 0 {
		return t
	}
	names := make([]*setting, len(all))
	for i := range all {
		if names[i] = m.yamlSetting("topology", "topology", &all[i].Name); names[i] == nil {
			m.fail(t.source, "its entry number %d has no topology", i+1)
			return t
		}
		m.noteUnknownKeys(&all[i])
	}
	used := []int{max(0, slices.IndexFunc(all, func(entry yamlTopology) bool { return entry.Default }))}
	partitionsOf := make([][]scope, len(all))
	for _, partition := range partitions {
		chosen := partition.take("Topology")
		i := slices.IndexFunc(names, func(name *setting) bool { return name.value == chosen.text() })
		switch {
		case chosen == nil:
			i = used[0]
		case i < 0:
			m.fail(chosen, "topology.yaml has no such topology")
			return t
		case !slices.Contains(used, i):
			used = append(used, i)
			m.note(chosen, Changed, "a cluster has one topology, so its switches and its blocks hold in every partition")
		}
		partitionsOf[i] = append(partitionsOf[i], partition)
	}
	for _, i := range used {
		switch entry := &all[i]; {
		case entry.Tree != nil && t.switches == nil:
			t.switches, partitionsOf[i] = m.switchLines(entry, names[i]), nil
		case entry.Block != nil && t.blocks == nil:
			t.blocks = m.blockLines(entry, names[i])
		case entry.Flat.IsZero():
			m.note(names[i], Dropped, "a cluster has one topology, with one forest of switches and one list of blocks")
		}
		names[i].claimed = true
		t.outsideTree = append(t.outsideTree, partitionsOf[i]...)
	}
	for _, name := range names {
		if !name.claimed {
			m.note(name, Unneeded, "it is not the default, and no partition names it")
		}
	}
	return t
}

func (m *importer) parseTopologies(file *setting) (all []yamlTopology) {
	text, err := config.ReadFile(file.File)
	if err == nil {
		err = yaml.Unmarshal(text, &all)
	}
	if err != nil {
		m.fail(file, "%v", err)
		return nil
	}
	return all
}

func (m *importer) noteUnknownKeys(entry *yamlTopology) {
	note := func(keys unknownKeys) {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			at := Place{filepath.Join(m.dir, topologyYAML), keys[key].Line}
			m.note(&setting{Place: at, key: key, spelled: key, value: keys[key].Value, order: len(m.settings)}, Dropped, "Quorate knows no such key there")
		}
	}
	note(entry.Unknown)
	if entry.Tree != nil {
		note(entry.Tree.Unknown)
		for _, s := range entry.Tree.Switches {
			note(s.Unknown)
		}
	}
	if entry.Block != nil {
		note(entry.Block.Unknown)
		for _, b := range entry.Block.Blocks {
			note(b.Unknown)
		}
	}
}

func (m *importer) switchLines(entry *yamlTopology, name *setting) (lines []line) {
	for _, s := range entry.Tree.Switches {
		lines = m.appendLine(lines, name, m.yamlSetting("switchname", "switch", &s.Switch), m.yamlSetting("switches", "children", &s.Children), m.yamlSetting("nodes", "nodes", &s.Nodes))
	}
	return lines
}

func (m *importer) blockLines(entry *yamlTopology, name *setting) (lines []line) {
	for _, b := range entry.Block.Blocks {
		lines = m.appendLine(lines, name, m.yamlSetting("blockname", "block", &b.Block), m.yamlSetting("nodes", "nodes", &b.Nodes))
	}
	if sizes := entry.Block.Sizes; len(sizes) > 0 {
		values := make([]string, len(sizes))
		for i := range sizes {
			values[i] = sizes[i].Value
		}
		joined := &yaml.Node{Kind: yaml.ScalarNode, Line: sizes[0].Line, Value: strings.Join(values, ",")}
		lines = m.appendLine(lines, name, m.yamlSetting("blocksizes", "block_sizes", joined))
	}
	return lines
}

// appendLine adds a line of those settings that are not nil. The first is its name, which it must have.
func (m *importer) appendLine(lines []line, topology *setting, settings ...*setting) []line {
	if settings[0] == nil {
		m.fail(topology, "one of its switches or blocks has no name")
		return lines
	}
	return append(lines, slices.DeleteFunc(settings, func(s *setting) bool { return s == nil }))
}

// yamlSetting returns a value of topology.yaml as the setting of topology.conf that means the same, or nil if it is not given.
func (m *importer) yamlSetting(key, spelled string, value *yaml.Node) *setting {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	if value.IsZero() || value.Tag == "!!null" {
		return nil
	}
	at := Place{filepath.Join(m.dir, topologyYAML), value.Line}
	s := &setting{Place: at, key: key, spelled: spelled, value: value.Value, order: len(m.settings)}
	m.settings = append(m.settings, s)
	if value.Kind != yaml.ScalarNode {
		m.fail(s, "it must be one value, such as a name or a host list")
	}
	return s
}
