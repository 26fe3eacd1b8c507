package slurmconf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const killInvalid = "kill_invalid_depend"

// admission converts the settings that say which jobs may be in the queue.
func (m *importer) admission() {
	switch s := m.global.take("EnforcePartLimits"); {
	case s == nil:
	case s.is("all"):
		m.set(s, onlyIf("enforce_all_partitions", true))
	case s.is("any") || m.truth(s):
		m.note(s, Unneeded, "a job that none of its partitions could ever run is always refused")
	default:
		m.note(s, Changed, "a job that none of its partitions could ever run is refused, and does not wait for their limits to change")
	}

	s := m.global.take("DependencyParameters")
	for _, item := range s.items() {
		if name, _, _ := strings.Cut(strings.ToLower(item), "="); name != killInvalid {
			m.note(s, Unneeded, "%.40s: there are no federations, and a cycle of dependencies is found at any depth", name)
		}
	}
	if older := m.global["schedulerparameters"]; s.has(killInvalid) || older.has(killInvalid) {
		m.set(cmp.Or(s, older), onlyIf(killInvalid, true))
	}
}

// scrontab converts ScronParameters. A site that lacks the key gets scrontab, which is on by default here.
func (m *importer) scrontab() {
	const enable, explicit = "enable", "explicit_scancel"
	s := m.global.take("ScronParameters")
	for _, item := range s.items() {
		if name := strings.ToLower(item); name != enable && name != explicit {
			m.note(s, Dropped, "%.40s: only enable and explicit_scancel are known", name)
		}
	}
	m.set(s, text("scrontab", strconv.FormatBool(s.has(enable))))
	if s.has(explicit) {
		m.set(s, onlyIf(explicit, true))
	}
}

func (m *importer) submitPlugins() {
	s := m.global.take("JobSubmitPlugins")
	for _, item := range s.items() {
		switch name := strings.TrimPrefix(strings.ToLower(item), "job_submit/"); {
		case name == "require_timelimit":
			m.addRule(s, `time_limit == duration("0s")`, "a job must name its time limit")
		case name == "lua" && !m.exists("job_submit.lua"):
			m.note(s, Dropped, "there is no job_submit.lua beside this file; if the site has one, write what it does as submit_rules")
		default:
			m.note(s, Dropped, "%.40s: write what it does as submit_rules", name)
		}
	}
}

func (m *importer) addRule(from *setting, when, message string) {
	m.rules = append(m.rules, item{from.Place, entry(text("when", when), text("reject", message))})
	m.note(from, Changed, "it becomes a rule in submit_rules")
	m.spend(from, len(when)/16)
}

func (m *importer) privateData() {
	s := m.global.take("PrivateData")
	var hidden []string
	for _, kind := range respell(s.items(), strings.ToLower) {
		// Slurm takes each word in the singular too.
		known := strings.Fields("accounts events jobs nodes partitions reservations usage users")
		at := slices.IndexFunc(known, func(word string) bool { return word == kind || word == kind+"s" })
		switch {
		case kind == "all":
			hidden = known
		case kind == "cloud" || kind == "none":
			m.note(s, Unneeded, "%s hides nothing", kind)
		case at < 0:
			m.fail(s, "%.40q is not one of %s", kind, strings.Join(known, ", "))
		case !slices.Contains(hidden, known[at]):
			hidden = append(hidden, known[at])
		}
	}
	m.set(s, words("private_data", hidden))
	if len(hidden) > 0 {
		m.note(s, Changed, "it holds for the accounting commands too; add to private_data what slurmdbd.conf hides")
	}
}

func (m *importer) trackedResources() {
	s := m.global.take("AccountingStorageTRES")
	for _, item := range s.items() {
		switch kind, _, _ := strings.Cut(strings.ToLower(item), "/"); kind {
		case "cpu", "mem", "node", "billing", "gres", "license", "pages", "vmem":
			m.note(s, Unneeded, "all that a job holds is counted and can be limited, GPUs by type too")
		default:
			m.note(s, Dropped, "%.40s is not counted", item)
		}
	}
}

func (m *importer) usageReset() {
	switch s := m.global.take("PriorityUsageResetPeriod"); {
	case s == nil:
	case s.is("none"):
		m.note(s, Unneeded, "usage is not reset unless usage_reset says so")
	case s.is("now"):
		m.note(s, Unneeded, "a new cluster has no usage; sacctmgr's RawUsage=0 clears it later")
	case s.is("daily", "weekly", "monthly", "quarterly", "yearly"):
		m.set(s, text("usage_reset", strings.ToLower(s.value)))
		m.note(s, Changed, "each period begins at midnight in UTC, not in local time")
	default:
		m.fail(s, "it is not one of NONE, NOW, DAILY, WEEKLY, MONTHLY, QUARTERLY and YEARLY")
	}
}
