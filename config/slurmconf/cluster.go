package slurmconf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc/limits"
)

// cluster converts the settings that are not about a node, a partition or a switch.
func (m *importer) cluster(firstJobID uint64) {
	name := m.global.take("ClusterName")
	m.set(name, text("name", strings.ToLower(name.text()))) // as Slurm shows it
	m.jobIDs(firstJobID)
	m.programs()
	m.timeouts()
	m.associations()
	m.trackedResources()
	m.privateData()
	m.resourceLimits()
	m.confinement()
	m.cpuPolicy()
	m.privateTmp()
	m.licenses()
	m.requeue()
	m.priority()
	m.usageReset()
	m.scheduler()
	m.admission()
	m.scrontab()
}

// set writes a top-level key that comes from a setting, which may be nil.
func (m *importer) set(from *setting, f field) {
	if from != nil {
		m.out.add(from.Place, f)
	}
}

func (m *importer) jobIDs(first uint64) {
	s := m.global.take("FirstJobId")
	if first != 0 {
		m.note(s, Unneeded, "--first-job-id replaces it")
		m.out.add(Place{File: "--first-job-id"}, whole("first_job_id", first))
	} else {
		m.set(s, m.count("first_job_id", s))
		m.note(cmp.Or(s, m.absent("job ids")), Changed, "ids begin again at %d; to go on from Slurm's, give --first-job-id", max(m.number(s), 1))
	}
	if s := m.global.take("MaxArraySize"); m.number(s) > 0 {
		m.set(s, whole("max_array_size", m.number(s)-1)) // ours is the highest index, not one more
	} else {
		m.note(s, Dropped, "arrays cannot be turned off, except by a rule in submit_rules")
	}
}

func (m *importer) timeouts() {
	if s := m.global.take("SlurmdTimeout"); m.number(s) >= 2 {
		m.set(s, m.seconds("node_timeout", s))
		m.note(s, Changed, "it is the length of a lease: a node that is cut off for so long kills its requeueable jobs itself")
	} else {
		m.note(s, Dropped, "node_timeout is at least 2s, and cannot be turned off")
	}
	wait := m.global.take("KillWait")
	m.set(wait, m.seconds("kill_wait", wait))
	for _, keys := range [][2]string{{"min_job_age", "MinJobAge"}, {"unkillable_timeout", "UnkillableStepTimeout"}} {
		if s := m.global.take(keys[1]); m.number(s) > 0 {
			m.set(s, m.seconds(keys[0], s))
		} else {
			m.note(s, Dropped, "%s cannot be endless, so it keeps its default", keys[0])
		}
	}
}

func (m *importer) associations() {
	s := m.global.take("AccountingStorageEnforce")
	enforced := false
	for _, item := range s.items() {
		switch strings.ToLower(item) {
		case "associations", "limits", "limit", "qos", "safe", "all", "1", "2":
			enforced = true
		case "none", "0":
		case "wckeys":
			enforced = true
			fallthrough
		default:
			m.note(s, Dropped, "%.40s has no counterpart", item)
		}
	}
	if enforced {
		m.set(s, onlyIf("enforce_associations", true))
		m.note(s, Changed, "associations, limits and qualities of service are enforced together; load the accounts before users submit")
	}
}

func (m *importer) resourceLimits() {
	var kept []string
	s := m.global.take("PropagateResourceLimitsExcept", "PropagateResourceLimits")
	for _, name := range s.items() {
		if !slices.Contains(limits.Resources, strings.ToUpper(name)) && !s.is("all", "none") {
			m.fail(s, "%.40q is not a resource limit", name)
		}
	}
	for _, name := range limits.Resources {
		if s != nil && (s.has(name) || s.is("all")) == strings.HasSuffix(s.key, "except") {
			kept = append(kept, name)
		}
	}
	m.set(s, words("unpropagated_limits", kept))
}

// confinement warns a site whose jobs could use more than they asked for.
func (m *importer) confinement() {
	if s := m.global["taskplugin"]; !s.has("task/cgroup") && !s.has("cgroup") {
		m.note(cmp.Or(s, m.absent("no TaskPlugin")), Changed, "jobs are held to the CPUs, memory and GPUs that they were given, unless confine is false")
	}
}

// privateTmp reads NamespaceType, or JobContainerType as it was called before Slurm 25.11.
func (m *importer) privateTmp() {
	s := m.global.take("NamespaceType", "JobContainerType")
	switch {
	case s == nil, s.is("namespace/none", "job_container/none", "none"):
	case s.is("namespace/tmpfs", "namespace/linux", "job_container/tmpfs", "tmpfs", "linux"):
		m.set(s, onlyIf("private_tmp", true))
		m.note(s, Changed, "each job gets its own /tmp and /dev/shm, kept in the node's; no other directory or namespace is private")
	default:
		m.note(s, Dropped, "it has no counterpart")
	}
}

func (m *importer) licenses() {
	s := m.global.take("Licenses")
	var items []item
	for _, license := range s.items() {
		name, count, counted := strings.Cut(strings.Replace(license, "*", ":", 1), ":")
		if !counted {
			count = "1"
		}
		items = append(items, item{s.Place, entry(text("name", name), whole("count", m.numberIn(s, count)))})
	}
	m.out.addList("", "licenses", items)
}

func (m *importer) requeue() {
	most, exits := m.global.take("MaxBatchRequeue"), m.global.take("RequeueExit")
	m.note(most, Changed, "failed launches and exit codes are each counted up to it; node failures and preemptions have limits of their own")
	m.note(exits, Changed, "a job is held once requeue.exit_code such requeues are used up")
	var listed [256]bool
	for _, item := range exits.items() {
		from, to, _ := strings.Cut(item, "-")
		first, last := m.numberIn(exits, from), m.numberIn(exits, cmp.Or(to, from))
		if first > last || last > 255 {
			m.fail(exits, "%.40q is not an exit status or a range of them", item)
			break
		}
		for code := first; code <= last; code++ {
			listed[code] = true
		}
	}
	var codes []string
	for code := 1; code < len(listed); code++ {
		if listed[code] {
			codes = append(codes, strconv.Itoa(code))
		}
	}
	if listed[0] {
		m.note(exits, Dropped, "a job that exits with 0 is never requeued")
	}
	if s := m.global["jobrequeue"]; s != nil && !m.truth(s) {
		m.set(m.global.take("JobRequeue"), text("job_requeue", "false"))
	}
	m.set(cmp.Or(exits, most), mapping("requeue", m.count("launch_failure", most), m.count("exit_code", most), words("exit_codes", codes)))
}

// priority writes every weight, since Slurm's default for each is zero and ours is not.
func (m *importer) priority() {
	kind := m.global.take("PriorityType")
	basic := kind.is("priority/basic", "basic")
	if kind != nil && !basic && !kind.is("priority/multifactor", "multifactor") {
		m.note(kind, Changed, "priority is always a weighted sum of factors")
	}
	take := func(key string) *setting {
		s := m.global.take(key)
		if basic {
			m.note(s, Unneeded, "priority/basic does not use it")
			return nil
		}
		return s
	}
	var total uint64
	weight := func(key string, s *setting) field {
		total += m.number(s)
		return whole(key, m.number(s))
	}
	fields := []field{
		weight("age", take("PriorityWeightAge")), weight("fairshare", take("PriorityWeightFairshare")),
		weight("qos", take("PriorityWeightQOS")), weight("partition", take("PriorityWeightPartition")),
	}
	if s := take("PriorityWeightAssoc"); m.number(s) > 0 {
		fields = append(fields, weight("association", s))
	}
	if bySize, small := take("PriorityWeightJobSize"), m.truth(take("PriorityFavorSmall")); small && m.number(bySize) > 0 {
		fields = append(fields, weight("small_area", bySize))
		m.note(bySize, Changed, "with PriorityFavorSmall it becomes small_area, which favours a small size times time limit")
	} else {
		fields = append(fields, weight("size", bySize))
	}
	if age := m.clock(take("PriorityMaxAge")); age > 0 {
		fields = append(fields, span("max_age", age))
	} else if !basic {
		m.note(m.global["prioritymaxage"], Dropped, "max_age cannot be zero or endless, so it keeps its default")
	}
	m.out.add(cmp.Or(kind, m.absent("")).Place, mapping("priority", fields...))
	if kind == nil && total > 0 {
		m.note(m.absent("no PriorityType"), Changed, "the weights take effect, though Slurm ignores them if priority/basic is its default")
	}

	s := take("PriorityDecayHalfLife")
	halfLife := m.clock(s)
	if s != nil && halfLife == 0 {
		halfLife = 10 * 365 * 24 * time.Hour
		m.note(s, Changed, "the half-life is ten years, at which what counts against limits on minutes does not decay")
	}
	m.set(s, list("fairshare", []field{entry(text("name", "default"), span("half_life", halfLife))}))
}

func (m *importer) scheduler() {
	if s := m.global["schedulertype"]; !s.is("sched/backfill") {
		m.note(s, Changed, "a job always starts early if that delays no reserved job")
	}
	s := m.global.take("SchedulerParameters")
	for _, item := range s.items() {
		name, _, _ := strings.Cut(strings.ToLower(item), "=")
		switch {
		case strings.HasPrefix(name, "bf_") || strings.HasPrefix(name, "sched_") || slices.Contains(tuning, name):
			m.note(s, Unneeded, "%.40s: every pass of the scheduler considers every job", name)
		case name == killInvalid: // where it was before DependencyParameters
		case name == "nohold_on_prolog_fail":
			m.note(s, Unneeded, "%s: a job is held only once it has used up requeue.launch_failure", name)
		case name == "enable_user_top":
			m.out.add(s.Place, mapping("scheduler", text("user_top", "true")))
		default:
			m.note(s, Dropped, "%.40s has no counterpart", name)
		}
	}
}

// tuning lists the other SchedulerParameters, which only bound the work of Slurm's scheduler.
var tuning = []string{"default_queue_depth", "partition_job_depth", "defer", "batch_sched_delay", "max_rpc_cnt", "max_sched_time", "build_queue_timeout"}
