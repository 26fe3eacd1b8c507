package slurmconf

import (
	"cmp"
	"strings"
)

// cpuPolicy converts the settings that say how jobs get CPUs, and how tasks are pinned to them.
func (m *importer) cpuPolicy() {
	selection, plugin := m.global.take("SelectTypeParameters"), m.global.take("TaskPlugin")
	m.set(cmp.Or(selection, plugin, m.global["taskpluginparam"]), mapping("cpus", append(m.selectionParameters(selection), m.binding(plugin))...))
}

func (m *importer) selectionParameters(s *setting) []field {
	var shareCores, oneTaskPerCore, fillSockets, fillNodes bool
	for _, item := range s.items() {
		word := strings.ToLower(item)
		unit, countsMemory := strings.CutSuffix(word, "_memory")
		switch {
		case word == "cr_one_task_per_core":
			oneTaskPerCore = true
		case word == "cr_core_default_dist_block":
			fillSockets = true
		case word == "cr_pack_nodes":
			fillNodes = true
		case unit != "cr" && unit != "cr_cpu" && unit != "cr_core" && unit != "cr_socket":
			m.note(s, Dropped, "%.40s has no counterpart", item)
		case m.global["selecttype"].is("select/linear", "linear"):
			m.note(s, Unneeded, "%.40s: every partition is exclusive", item)
		default:
			shareCores = unit == "cr_cpu"
			if unit == "cr_socket" {
				m.note(s, Changed, "jobs are given whole cores, not whole sockets")
			}
			if !countsMemory {
				m.note(s, Changed, "memory is always counted, so a job also waits for that")
			}
		}
	}
	return []field{
		onlyIf("share_cores", shareCores), onlyIf("one_task_per_core", oneTaskPerCore),
		onlyIf("fill_sockets", fillSockets), onlyIf("fill_nodes", fillNodes),
	}
}

// binding reads TaskPluginParam, which has an effect only if the TaskPlugin pins tasks.
func (m *importer) binding(plugin *setting) field {
	parameters := m.global.take("TaskPluginParam")
	if plugin == nil {
		m.note(m.absent("no TaskPlugin"), Changed, "each task is pinned to CPUs of its own, unless cpus.bind is none")
	} else if !plugin.has("task/affinity") && !plugin.has("affinity") {
		m.note(parameters, Unneeded, "without task/affinity, tasks are not pinned")
		return text("bind", "none")
	}
	var bind string
	for _, item := range parameters.items() {
		switch word := strings.ToLower(item); word {
		case "none", "threads", "cores", "sockets":
			bind = word
		case "sched", "cpusets":
			m.note(parameters, Unneeded, "%s: it chooses how Slurm pins tasks", item)
		default:
			m.note(parameters, Dropped, "%.40s has no counterpart", item)
		}
	}
	return text("bind", bind)
}
