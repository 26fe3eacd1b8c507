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
			m.timesOf(record), m.sizesOf(record), m.sharingOf(record, wholeNodes),
			m.rankOf(record), m.preemptionOf(record, preempts), m.accessOf(record),
			[]field{m.billingOf(record)},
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

// eitherMemory takes a size for each CPU or one for each node. A partition's own, of either kind, hides both of the cluster's.
func (m *importer) eitherMemory(record scope, prefix string) (perCPU, perNode *setting) {
	for _, from := range []scope{m.global, record} {
		if cpu, node := from.take(prefix+"MemPerCPU"), from.take(prefix+"MemPerNode"); cpu != nil || node != nil {
			perCPU, perNode = cpu, node
		}
	}
	return perCPU, perNode
}

// sizesOf returns a partition's defaults and limits for CPUs and memory.
func (m *importer) sizesOf(record scope) []field {
	perCPU, perNode := m.eitherMemory(record, "Def")
	maxPerCPU, maxPerNode := m.eitherMemory(record, "Max")
	if m.megabytes(perCPU) > 0 && m.megabytes(perNode) > 0 {
		m.note(perCPU, Unneeded, "DefMemPerNode takes its place")
		perCPU = nil
	}
	within := func(key string, usual *setting, limits ...*setting) field {
		mib := m.megabytes(usual)
		for _, limit := range limits {
			if most := m.megabytes(limit); most > 0 && mib > most {
				m.note(usual, Changed, "it is more than %s, which takes its place", limit.spelled)
				mib = most
			}
		}
		return size(key, mib)
	}
	fields := []field{
		within("default_memory_per_cpu", perCPU, maxPerCPU, maxPerNode), within("default_memory_per_node", perNode, maxPerNode),
		within("default_memory_per_gpu", m.inherit(record, "DefMemPerGPU"), maxPerNode),
		size("max_memory_per_cpu", m.megabytes(maxPerCPU)), size("max_memory_per_node", m.megabytes(maxPerNode)),
	}
	if s := m.inherit(record, "DefCpuPerGPU"); m.number(s) > 0 {
		fields = append(fields, m.count("default_cpus_per_gpu", s))
	}
	return fields
}

// sharingOf returns what a partition's jobs have to themselves.
func (m *importer) sharingOf(record scope, wholeNodes bool) []field {
	s := record.take("OverSubscribe", "Shared")
	switch {
	case s == nil, s.is("no", "exclusive", "force:1", "yes:1"):
	case strings.HasPrefix(strings.ToLower(s.value), "force"):
		m.note(s, Dropped, "the same jobs are admitted, but each waits for CPUs of its own; to overbook a node, raise its agent's cpus")
	default:
		m.note(s, Dropped, "a job that gives --oversubscribe is admitted, but waits for CPUs of its own like any other")
	}
	topo := record.take("ExclusiveTopo")
	if m.truth(topo) && !m.hasBlocks {
		m.note(topo, Dropped, "only blocks can be kept for one job, and the topology has none")
	}
	return []field{
		onlyIf("exclusive", s.is("exclusive") || wholeNodes), onlyIf("exclusive_user", m.truth(record.take("ExclusiveUser"))),
		onlyIf("exclusive_blocks", m.truth(topo) && m.hasBlocks),
	}
}

// rankOf returns a partition's tier and priority.
func (m *importer) rankOf(record scope) []field {
	both := record.take("Priority")
	return []field{
		m.count("tier", cmp.Or(record.take("PriorityTier"), both)),
		m.count("priority", cmp.Or(record.take("PriorityJobFactor"), both)),
	}
}

func (m *importer) accessOf(record scope) []field {
	allowed := func(key string, s *setting, spell func(string) string) field {
		if s.is("all") {
			return ""
		}
		return words(key, respell(s.items(), spell))
	}
	// Slurm keeps the names of accounts and qualities of service in lower case.
	fields := []field{allowed("allow_groups", record.take("AllowGroups"), strings.Clone)}
	for _, kind := range []string{"accounts", "qos"} {
		allow, deny := record.take("allow"+kind), record.take("deny"+kind)
		if list := allowed("allow_"+kind, allow, strings.ToLower); list != "" {
			m.note(deny, Unneeded, "Slurm ignores it beside %s", allow.spelled)
			fields = append(fields, list)
		} else {
			fields = append(fields, words("deny_"+kind, respell(deny.items(), strings.ToLower)))
		}
	}
	if s := record.take("AllocNodes"); s != nil && !s.is("all") {
		m.note(s, Changed, "a host goes by the name under which it joined, and a program with a token is on none")
		fields = append(fields, text("allow_hosts", compress(m.hosts(s))))
	}
	if s := record.take("QOS"); s.text() != "" && !s.is("n/a") {
		m.note(s, Changed, "it limits nothing until sacctmgr has given that QOS its limits, which older releases of Slurm do not dump")
		fields = append(fields, text("qos", strings.ToLower(s.value)))
	}
	if s := record.take("Hidden"); m.truth(s) {
		m.note(s, Changed, "sinfo and scontrol hide the partition, but squeue lists its jobs")
		fields = append(fields, onlyIf("hidden", true))
	}
	return fields
}

func (m *importer) billingOf(record scope) field {
	s := record.take("TRESBillingWeights")
	if s.text() == "" {
		return ""
	}
	weights, byType := map[string]float64{}, map[string]float64{}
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
		case strings.HasPrefix(name, "gres/gpu:"):
			byType[strings.TrimPrefix(name, "gres/gpu:")] = weight
		default:
			m.note(s, Dropped, "%.40s: only CPUs, memory and GPUs of any type are billed", name)
		}
	}
	if len(byType) > 0 {
		weights["gres/gpu"] += m.typeWeight(record, byType, weights["gres/gpu"])
	}
	weight := func(key, name string) field { return text(key, strconv.FormatFloat(weights[name], 'f', -1, 64)) }
	return mapping("billing", weight("cpu", "cpu"), weight("memory", "mem"), weight("gpu", "gres/gpu"))
}

// typeWeight returns what a partition's GPUs cost by their type, on top of the weight of any GPU. That is zero unless all cost the same.
func (m *importer) typeWeight(record scope, byType map[string]float64, anyType float64) float64 {
	s, members := record.take("TRESBillingWeights"), m.nodeNames
	if nodes := record.take("Nodes"); !nodes.is("all") {
		members = m.members(nodes)
	}
	m.spend(s, len(members)/16)
	var costs []float64
	for _, name := range members {
		for _, model := range m.gpuTypes[name] {
			costs = append(costs, byType[strings.ToLower(model)])
		}
	}
	switch {
	case len(costs) > 0 && slices.Min(costs) > 0 && slices.Min(costs) == slices.Max(costs):
		m.note(s, Changed, "a partition has one weight for GPUs, so that of its GPUs' type goes into billing.gpu")
		return costs[0]
	case anyType == 0:
		m.note(s, Dropped, "a partition has one weight for GPUs, whatever their type, so its GPUs now cost nothing; set billing.gpu")
	default:
		m.note(s, Dropped, "a partition has one weight for GPUs, whatever their type, so its GPUs now cost only that of gres/gpu; check billing.gpu")
	}
	return 0
}

// addRules turns the restrictions that a partition has no key for into submit rules.
func (m *importer) addRules(partition string, record scope) {
	reject := func(s *setting, condition, message string) {
		m.addRule(s, fmt.Sprintf("partition == %q && %s", partition, condition), "partition "+partition+" "+message)
	}
	if s := record.take("ReqResv"); m.truth(s) {
		reject(s, `reservation == ""`, "is only for jobs in a reservation")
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
