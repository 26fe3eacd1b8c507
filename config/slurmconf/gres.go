package slurmconf

import (
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc/limits"
)

// gpus is some GPUs of one type: an item of a node's Gres, or a line of gres.conf.
type gpus struct {
	model string
	count uint64
	files string

	// For a line of gres.conf.
	line  scope
	cores *setting
	taken bool
}

// devices is the GPUs of gres.conf.
type devices struct {
	all    []*gpus
	common []*gpus // of lines that name no node
	byNode map[string][]*gpus
}

// take marks the lines that are about some nodes as asked for.
func (d devices) take(nodes []string) {
	mark := func(lines []*gpus) {
		for _, found := range lines {
			found.taken = true
		}
	}
	mark(d.common)
	for _, node := range nodes {
		mark(d.byNode[node])
	}
}

func (m *importer) readDevices() devices {
	d := devices{byNode: map[string][]*gpus{}}
	lines, _ := m.readSibling("gres.conf")
	for _, l := range lines {
		record := m.scopeOf(l)
		nodes, name := record.take("NodeName"), record["name"]
		if name == nil {
			continue // such a line can only say AutoDetect
		}
		if !name.is("gpu") {
			m.noteCountedLine(l, record)
			continue
		}
		name.claimed = true
		found := &gpus{model: record.take("Type").text(), count: 1, line: record, cores: record.take("Cores")}
		m.note(record["multiplefiles"], Unneeded, "nodes detect the files of their MIG instances")
		if files := record.take("File"); files != nil {
			found.files, found.count = files.value, uint64(len(m.hosts(files)))
		}
		if s := record.take("Count"); s != nil && found.files != "" && m.number(s) != found.count {
			m.fail(s, "File names %d devices", found.count)
		} else if s != nil {
			found.count = m.number(s)
		}
		d.all = append(d.all, found)
		if nodes == nil {
			d.common = append(d.common, found)
		}
		for _, node := range m.hosts(nodes) {
			d.byNode[node] = append(d.byNode[node], found)
		}
	}
	return d
}

func (m *importer) noteIdleDevices(d devices) {
	for _, found := range d.all {
		if s := found.line["type"]; !found.taken && s != nil {
			m.note(s, Unneeded, "no node's Gres asks for the GPUs of this line")
		} else if !found.taken {
			m.note(found.line["name"], Unneeded, "no node's Gres asks for the GPUs of this line")
		}
	}
}

// wantedGPUs reads a node's Gres, whose items are NAME[:TYPE][:no_consume][:COUNT].
func (m *importer) wantedGPUs(s *setting) []gpus {
	var wanted []gpus
	for _, item := range s.items() {
		parts := strings.Split(item, ":")
		if !strings.EqualFold(parts[0], "gpu") {
			continue
		}
		parts = parts[1:]
		if slices.Contains(parts, "no_consume") {
			m.note(s, Changed, "a GPU is always held by one job at a time")
			parts = slices.DeleteFunc(parts, func(part string) bool { return part == "no_consume" })
		}
		want := gpus{count: 1}
		if last := len(parts) - 1; last > 0 || last == 0 && strings.Trim(parts[0], "0123456789") == "" {
			want.count, parts = m.numberIn(s, parts[last]), parts[:last]
		}
		want.model = strings.Join(parts, ":")
		if want.count > 0 {
			wanted = append(wanted, want)
		}
	}
	if len(wanted) > limits.GPUsPerNode {
		m.fail(s, "a node has at most %d GPUs", limits.GPUsPerNode)
	}
	return wanted
}

var migProfile = regexp.MustCompile(`\dg\.\d+gb`)

type gpuGroup struct {
	names []string
	gpus  field
}

// groupByGPUs splits the nodes of one line wherever gres.conf gives them different devices.
func (m *importer) groupByGPUs(names []string, gres *setting, shape shape, d devices) []gpuGroup {
	wanted := m.wantedGPUs(gres)
	if slices.ContainsFunc(wanted, func(want gpus) bool { return migProfile.MatchString(want.model) }) {
		m.note(gres, Changed, "a node with MIG instances detects all its GPUs, and an instance's type is its profile, such as 1g.10gb")
		wanted = nil
		m.spend(gres, len(d.common))
		d.take(names)
		for _, name := range names {
			m.gpuTypes[name] = []string{""}
		}
	}
	if len(wanted) == 0 {
		return []gpuGroup{{names: names}}
	}
	var groups []gpuGroup
	index := map[field]int{}
	for _, name := range names {
		m.spend(gres, len(wanted)+len(d.common))
		if m.err != nil {
			return nil
		}
		entries, models := m.matchGPUs(gres, wanted, shape, slices.Concat(d.common, d.byNode[name]))
		m.gpuTypes[name] = models
		described := list("gpus", entries)
		if _, seen := index[described]; !seen {
			index[described] = len(groups)
			groups = append(groups, gpuGroup{gpus: described})
		}
		group := &groups[index[described]]
		group.names = append(group.names, name)
	}
	return groups
}

// matchGPUs gives a node what its Gres asks for, with the types and files of gres.conf where those
// add up to the same.
func (m *importer) matchGPUs(gres *setting, wanted []gpus, shape shape, listed []*gpus) (entries []field, models []string) {
	for _, want := range wanted {
		var matching []*gpus
		var total uint64
		for _, found := range listed {
			if want.model == "" || strings.EqualFold(want.model, found.model) {
				matching, total, found.taken = append(matching, found), total+found.count, true
			}
		}
		if total != want.count {
			if total > 0 {
				m.note(gres, Changed, "gres.conf lists %d such GPUs, not %d, so its types and files are left out", total, want.count)
			}
			matching = []*gpus{&want}
		}
		for _, found := range matching {
			entries = append(entries,
				entry(text("type", found.model), whole("count", found.count), text("files", found.files), m.socketsOf(found.cores, shape)))
			models = append(models, found.model)
		}
	}
	return entries, models
}
