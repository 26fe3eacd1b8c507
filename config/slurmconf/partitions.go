package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (m *importer) addPartitions(records []scope) {
	wholeNodes, preempts := m.selection(), m.preemption()
	chosen := m.defaultPartition(records)
	var items []item
	for i, record := range records {
		if m.err != nil {
			return
		}
		head := record.take("PartitionName")
		nodes, state := m.nodesAndState(record)
		fields := slices.Concat(
			[]field{text("name", head.value), nodes, onlyIf("default", i == chosen), state},
			m.timesOf(record), m.memoryLimitsOf(record),
			[]field{onlyIf("exclusive", m.exclusive(record) || wholeNodes)},
			m.rankOf(record, preempts), m.accessOf(record),
			[]field{m.billingOf(record.take("TRESBillingWeights"))},
		)
		m.addRules(head.value, record)
		items = append(items, item{head.Place, entry(fields...)})
		m.spend(head, len(join(fields))/16) // what a DEFAULT line gives is copied to each
	}
	m.out.addList("", "partitions", items)
}

// selection reports whether the site gives every job whole nodes.
func (m *importer) selection() bool {
	kind := m.global.take("SelectType")
	if kind == nil {
		m.note(m.absent("no SelectType"), Changed, "jobs share nodes; if select/linear was Slurm's default, make the partitions exclusive")
	}
	return kind.is("select/linear", "linear")
}

// preemption reports whether partitions preempt each other.
func (m *importer) preemption() bool {
	kind := m.global.take("PreemptType")
	if kind != nil && !kind.is("preempt/none", "none", "preempt/partition_prio", "partition_prio") {
		m.note(kind, Dropped, "only a partition's tier preempts, so nothing is preempted until you set tier and preempt")
	}
	return kind.is("preempt/partition_prio", "partition_prio")
}

func (m *importer) defaultPartition(records []scope) int {
	chosen := -1
	for i, record := range records {
		if !m.truth(record.take("Default")) {
			continue
		}
		if chosen >= 0 {
			m.note(records[chosen]["default"], Changed, "the last partition that says so is the default")
		}
		chosen = i
	}
	if len(records) == 0 {
		m.note(m.absent("no partition"), Changed, "there is one, batch, of all nodes")
	} else if chosen < 0 {
		m.note(records[0]["partitionname"], Changed, "no partition is the default, so the first is")
	}
	return max(chosen, 0)
}

func (m *importer) nodesAndState(record scope) (nodes, state field) {
	if s := record.take("State"); s != nil && !s.is("up") {
		state = text("state", strings.ToLower(s.value))
	}
	s := record.take("Nodes")
	if s.is("all") {
		return "", state
	}
	members := m.members(s)
	if len(members) == 0 {
		m.note(record["partitionname"], Changed, "a partition that lists no nodes has them all, so this one is made inactive")
		return "", text("state", "inactive")
	}
	return text("nodes", compress(members)), state
}

func (m *importer) timesOf(record scope) []field {
	minutes := func(s *setting) time.Duration {
		d := m.clock(s)
		if d == 0 && s != nil && !s.unlimited() && !s.is("none") {
			m.note(s, Changed, "a time of zero means no limit")
		}
		return d + (time.Minute-d%time.Minute)%time.Minute
	}
	given := record.take("DefaultTime")
	usual, most := minutes(given), minutes(record.take("MaxTime"))
	if most > 0 && usual > most {
		m.note(given, Changed, "it is longer than MaxTime, which takes its place")
		usual = 0
	}
	var fields []field
	if usual > 0 {
		fields = append(fields, span("default_time", usual))
	}
	if most > 0 {
		fields = append(fields, span("max_time", most))
	}
	return fields
}

// inherit takes a partition's setting, or else the cluster's of the same key.
func (m *importer) inherit(record scope, key string) *setting {
	own, global := record.take(key), m.global.take(key) // both are claimed
	return cmp.Or(own, global)
}

func (m *importer) memoryLimitsOf(record scope) []field {
	perCPU := m.inherit(record, "DefMemPerCPU")
	if record["defmempercpu"] == nil && record["defmempernode"] != nil {
		perCPU = nil // the partition's own default, of the other kind, hides the cluster's
	}
	return []field{
		size("default_memory_per_cpu", m.megabytes(perCPU)),
		size("max_memory_per_node", m.megabytes(m.inherit(record, "MaxMemPerNode"))),
	}
}

func (m *importer) exclusive(record scope) bool {
	s := record.take("OverSubscribe", "Shared")
	if s != nil && !s.is("no", "exclusive") {
		m.note(s, Dropped, "a CPU is never given to two jobs; to overbook a node, raise its cpus")
	}
	return s.is("exclusive")
}

// rankOf returns a partition's tier and priority, and what preemption does to it.
func (m *importer) rankOf(record scope, preempts bool) []field {
	both := record.take("Priority")
	fields := []field{
		m.count("tier", cmp.Or(record.take("PriorityTier"), both)),
		m.count("priority", cmp.Or(record.take("PriorityJobFactor"), both)),
	}
	mode, grace := m.inherit(record, "PreemptMode"), record.take("GraceTime")
	if mode.has("gang") {
		m.note(mode, Dropped, "GANG: jobs are never suspended to share a CPU")
	}
	var action string
	switch {
	case mode == nil || mode.has("off") || mode.is("gang"):
	case !preempts:
		m.note(mode, Dropped, "it takes PreemptType=preempt/partition_prio")
	case mode.has("cancel"):
		action = "cancel"
	case mode.has("requeue"):
		action = "requeue"
	default:
		m.note(mode, Dropped, "preemption can only requeue or cancel, so these jobs are not preempted")
	}
	if action != "" && m.number(grace) > 0 {
		m.note(grace, Changed, "the job gets SIGTERM at the end of this time, and not also at its start")
	}
	return append(fields, text("preempt", action), m.seconds("grace_time", grace))
}

func (m *importer) accessOf(record scope) []field {
	allowed := func(key string, s *setting, spell func(string) string) field {
		if s.is("all") {
			return ""
		}
		return words(key, respell(s.items(), spell))
	}
	// Slurm keeps the names of accounts and qualities of service in lower case.
	return []field{
		allowed("allow_groups", record.take("AllowGroups"), strings.Clone),
		allowed("allow_accounts", record.take("AllowAccounts"), strings.ToLower),
		allowed("allow_qos", record.take("AllowQos"), strings.ToLower),
	}
}

func (m *importer) billingOf(s *setting) field {
	if s.text() == "" {
		return ""
	}
	weights := map[string]float64{}
	for _, item := range s.items() {
		name, value, _ := strings.Cut(strings.ToLower(item), "=")
		digits := strings.TrimRight(value, "kmgtp")
		weight, err := strconv.ParseFloat(digits, 64)
		perGiB, known := map[string]float64{"k": 1 << 20, "": 1 << 10, "m": 1 << 10, "g": 1, "t": 1.0 / (1 << 10), "p": 1.0 / (1 << 20)}[value[len(digits):]]
		switch {
		case err != nil || !known:
			m.fail(s, "%.40q is not a weight such as CPU=1.0 or Mem=0.25G", item)
		case name == "mem":
			weights[name] = weight * perGiB
		case name == "cpu" || name == "gres/gpu":
			weights[name] = weight
		default:
			m.note(s, Dropped, "%.40s: only CPUs, memory and GPUs of any type are billed", name)
		}
	}
	weight := func(key, name string) field { return text(key, strconv.FormatFloat(weights[name], 'f', -1, 64)) }
	return mapping("billing", weight("cpu", "cpu"), weight("memory", "mem"), weight("gpu", "gres/gpu"))
}

// addRules turns the restrictions that a partition has no key for into submit rules.
func (m *importer) addRules(partition string, record scope) {
	reject := func(s *setting, condition, message string) {
		when := fmt.Sprintf("partition == %q && %s", partition, condition)
		m.rules = append(m.rules, item{s.Place, entry(text("when", when), text("reject", "partition "+partition+" "+message))})
		m.note(s, Changed, "it becomes a rule in submit_rules")
		m.spend(s, len(when)/16)
	}
	for _, keys := range [][3]string{{"DenyAccounts", "allowaccounts", "account"}, {"DenyQos", "allowqos", "qos"}} {
		s, allow := record.take(keys[0]), record[keys[1]]
		if allow != nil && !allow.is("all") {
			m.note(s, Unneeded, "Slurm ignores it beside %s", allow.spelled)
		} else if denied := s.items(); len(denied) > 0 {
			quoted := respell(denied, func(name string) string { return strconv.Quote(strings.ToLower(name)) })
			reject(s, keys[2]+" in ["+strings.Join(quoted, ", ")+"]", "is closed to this "+keys[2])
		}
	}
	if s := record.take("MaxNodes"); s != nil && !s.unlimited() {
		reject(s, fmt.Sprint("nodes > ", m.number(s)), fmt.Sprintf("allows at most %d nodes a job", m.number(s)))
	}
	if s := record.take("MinNodes"); m.number(s) > 1 {
		reject(s, fmt.Sprint("nodes < ", m.number(s)), fmt.Sprintf("needs at least %d nodes a job", m.number(s)))
		m.note(s, Changed, "a job that needs fewer nodes is refused, not given more, unless it names a range such as -N1-%d", m.number(s))
	}
	if s := record.take("RootOnly"); m.truth(s) {
		reject(s, "uid != 0", "is for root alone")
	}
	if s := m.inherit(record, "DisableRootJobs"); m.truth(s) {
		reject(s, "uid == 0", "takes no jobs of root")
	}
}

func respell(names []string, spell func(string) string) []string {
	for i, name := range names {
		names[i] = spell(name)
	}
	return names
}
