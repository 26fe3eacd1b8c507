package slurmconf

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc/limits"
)

// counted is an amount of a generic resource other than GPUs.
type counted struct {
	name, kind string
	count      uint64
}

// countedResources converts the items of a node's Gres that are not GPUs. Each is NAME[:TYPE][:no_consume][:COUNT].
func (m *importer) countedResources(s *setting) field {
	var all []counted
	for _, item := range s.items() {
		next, carried := m.countedResource(s, item)
		same := slices.IndexFunc(all, func(other counted) bool { return other.name == next.name && other.kind == next.kind })
		switch {
		case !carried:
		case same >= 0:
			all[same].count = min(all[same].count+next.count, limits.GresCount+1) // too many, without overflow
		case len(all) == limits.GresPerNode:
			m.fail(s, "a node has at most %d counted resources", limits.GresPerNode)
		default:
			all = append(all, next)
		}
	}
	var entries []field
	for _, resource := range all {
		entries = append(entries, entry(text("name", resource.name), text("type", resource.kind), text("count", units.FormatCount(resource.count))))
	}
	return list("gres", entries)
}

func (m *importer) countedResource(s *setting, item string) (resource counted, carried bool) {
	parts := strings.Split(item, ":")
	resource, parts = counted{name: parts[0], count: 1}, parts[1:]
	switch {
	case strings.EqualFold(resource.name, "gpu"):
		return resource, false
	case strings.EqualFold(resource.name, "mps"):
		m.note(s, Dropped, "mps: CUDA's multi-process service is not managed; shard lets jobs share a GPU")
		return resource, false
	case slices.Contains(parts, "no_consume"):
		m.note(s, Dropped, "%.40s: a counted resource is always used up by the jobs that hold it; a feature may serve", resource.name)
		return resource, false
	}
	if last := len(parts) - 1; last >= 0 {
		count, err := units.ParseCount(parts[last])
		if err == nil {
			resource.count, parts = count, parts[:last]
		} else if last > 0 {
			m.fail(s, "%v", err)
		}
	}
	resource.kind = strings.Join(parts, ":")
	if strings.EqualFold(resource.name, "shard") {
		if resource.kind != "" {
			m.note(s, Changed, "shards have no type, and are spread evenly over all of a node's GPUs")
		}
		resource.name, resource.kind = "shard", ""
	}
	return resource, resource.count > 0
}

// noteCountedLine reports on a line of gres.conf that is not about GPUs. The node's Gres already says how much it has.
func (m *importer) noteCountedLine(l line, record scope) {
	for _, s := range l {
		s.claimed = true
	}
	name, files := record["name"], record["file"]
	switch {
	case files != nil && name.is("shard"):
		m.note(files, Changed, "shards are spread evenly over all of a node's GPUs")
	case files != nil:
		m.note(files, Dropped, "only a GPU's device file is kept from other jobs; other resources are only counted")
	default:
		m.note(name, Unneeded, "a node's Gres says how much it has")
	}
}
