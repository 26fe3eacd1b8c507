package slurmconf

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// never is a SuspendTime of INFINITE.
const never = time.Duration(math.MaxInt64)

// powerTimes are a node's SuspendTime, SuspendTimeout and ResumeTimeout. Zero is for one that is not given.
type powerTimes [3]time.Duration

var powerTimeKeys = [...][2]string{{"SuspendTime", "idle_time"}, {"SuspendTimeout", "suspend_timeout"}, {"ResumeTimeout", "resume_timeout"}}

func (m *importer) powerTimesOf(record scope) (times powerTimes) {
	for i, keys := range powerTimeKeys {
		switch s := record.take(keys[0]); {
		case s == nil:
		case i == 0 && (s.unlimited() || s.is("-1", "none")):
			times[i] = never
		default:
			times[i] = max(time.Second, time.Duration(m.number(s))*time.Second)
		}
	}
	return times
}

func (t powerTimes) fields() (fields []field) {
	for i, d := range t {
		if d != 0 && d != never {
			fields = append(fields, span(powerTimeKeys[i][1], d))
		}
	}
	return fields
}

// savesPower reports whether the site has both programs.
func (m *importer) savesPower() bool {
	return m.pathOf("suspend_program", "SuspendProgram") != nil && m.pathOf("resume_program", "ResumeProgram") != nil
}

// addPower converts power saving. It applies only to cloud nodes and to those that Slurm would have put to sleep, since each
// of its nodes counts as asleep until it has joined.
func (m *importer) addPower(partitions []scope) {
	if !m.savesPower() || m.err != nil {
		m.notePowerIsOff(partitions)
		return
	}
	usual := m.powerTimesOf(m.global)
	usual = powerTimes{cmp.Or(usual[0], never), cmp.Or(usual[1], 30*time.Second), cmp.Or(usual[2], time.Minute)}
	own := m.powerTimesByNode(partitions)
	exempt, keptIdle := m.powerExclusions(partitions)
	states := m.excludedStates(exempt)

	managed := map[string]bool{}
	for _, name := range m.cloud {
		managed[name] = true
	}
	var nodes, awake []string
	for _, name := range m.nodeNames {
		sleeps := !exempt[name] && cmp.Or(own[name][0], usual[0]) != never
		managed[name] = managed[name] || sleeps
		if managed[name] {
			nodes = append(nodes, name)
		}
		if managed[name] && !sleeps {
			awake = append(awake, name)
		}
	}
	if len(nodes) == 0 {
		m.notePowerIsOff(partitions)
		return
	}

	suspend, resume := m.global["suspendprogram"], m.global["resumeprogram"]
	m.note(resume, Changed, "it must exist on every controller, and start the agent of each node; it is run even for a node that has yet to leave Slurm")
	m.out.line(suspend.Place, "power:")
	rate := func(key, slurmKey string, usual uint64) field {
		return cmp.Or(m.count(key, m.global.take(slurmKey)), whole(key, usual))
	}
	for _, f := range slices.Concat(
		[]field{
			text("nodes", compress(nodes)), text("suspend_program", suspend.value), text("resume_program", resume.value),
			text("resume_fail_program", m.pathOf("resume_fail_program", "ResumeFailProgram").text()),
		},
		usual.fields(),
		[]field{
			rate("suspend_rate", "SuspendRate", 60), rate("resume_rate", "ResumeRate", 300),
			text("exclude_nodes", compress(awake)), words("exclude_states", states),
		},
	) {
		if f != "" {
			m.out.line(suspend.Place, "  "+string(f))
		}
	}
	groups := groupByTimes(suspend.Place, nodes, own)
	for _, kept := range keptIdle {
		if names := slices.DeleteFunc(kept.nodes, func(name string) bool { return !managed[name] }); len(names) > 0 {
			groups = append(groups, item{kept.from, entry(text("nodes", compress(names)), whole("keep_idle", kept.count))})
		}
	}
	m.out.addList("  ", "groups", groups)
}

func (m *importer) notePowerIsOff(partitions []scope) {
	const keys = "suspendprogram resumeprogram resumefailprogram suspendtime suspendtimeout suspendrate resumerate suspendexcnodes suspendexcparts suspendexcstates"
	for _, record := range append([]scope{m.global}, partitions...) {
		for key := range strings.FieldsSeq(keys) {
			m.note(record[key], Unneeded, "no node sleeps without both programs, and a SuspendTime or State=CLOUD")
		}
	}
}

// powerTimesByNode returns the times that partitions give their nodes. Where several do, the longest holds.
func (m *importer) powerTimesByNode(partitions []scope) map[string]powerTimes {
	byNode := map[string]powerTimes{}
	for _, record := range partitions {
		given := m.powerTimesOf(record)
		if given == (powerTimes{}) {
			continue
		}
		for _, name := range m.members(record["nodes"]) {
			times := byNode[name]
			for i := range times {
				times[i] = max(times[i], given[i])
			}
			byNode[name] = times
		}
	}
	return byNode
}

func groupByTimes(from Place, nodes []string, own map[string]powerTimes) (groups []item) {
	var kinds []field
	alike := map[field][]string{}
	for _, name := range nodes {
		if kind := field(join(own[name].fields())); kind != "" {
			if alike[kind] == nil {
				kinds = append(kinds, kind)
			}
			alike[kind] = append(alike[kind], name)
		}
	}
	for _, kind := range kinds {
		groups = append(groups, item{from, entry(text("nodes", compress(alike[kind])), kind)})
	}
	return groups
}

// idleCount is one NODES:COUNT of SuspendExcNodes.
type idleCount struct {
	from  Place
	nodes []string
	count uint64
}

var countedNodes = regexp.MustCompile(`([^:]*):(\w*),?`)

// powerExclusions returns the nodes that never sleep, and those of which some are left awake.
func (m *importer) powerExclusions(partitions []scope) (exempt map[string]bool, kept []idleCount) {
	var always []string
	if s := m.global.take("SuspendExcNodes"); s != nil {
		members := func(list string) []string {
			part := *s
			part.value = list
			return m.members(&part)
		}
		for _, parts := range countedNodes.FindAllStringSubmatch(s.value, -1) {
			kept = append(kept, idleCount{s.Place, members(parts[1]), m.numberIn(s, parts[2])})
		}
		always = members(countedNodes.ReplaceAllString(s.value, ""))
	}
	s := m.global.take("SuspendExcParts")
	for _, name := range s.items() {
		at := slices.IndexFunc(partitions, func(record scope) bool { return record["partitionname"].value == name })
		if m.spend(s, len(partitions)); at < 0 || m.err != nil {
			m.fail(s, "there is no partition %.40q", name)
			break
		}
		always = append(always, m.members(partitions[at]["nodes"])...)
	}
	exempt = map[string]bool{}
	for _, name := range always {
		exempt[name] = true
	}
	return exempt, kept
}

// excludedStates returns exclude_states. For the state CLOUD, it adds those nodes to the exempt ones.
func (m *importer) excludedStates(exempt map[string]bool) (states []string) {
	s := m.global.take("SuspendExcStates")
	if s.has("cloud") {
		for _, name := range m.cloud {
			exempt[name] = true
		}
	}
	for _, item := range s.items() {
		switch state := strings.ToLower(item); state {
		case "down", "drain", "maint", "not_responding", "reserved":
			states = append(states, state)
		case "maintenance":
			states = append(states, "maint")
		case "cloud":
		default:
			m.note(s, Dropped, "%.40s is not a state that keeps a node awake", item)
		}
	}
	return states
}
