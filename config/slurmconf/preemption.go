package slurmconf

import "cmp"

// preemptType is what lets one job preempt another.
type preemptType int

const (
	byNothing preemptType = iota
	byTier
	byQos
)

// preemption converts the cluster's own settings of preemption.
func (m *importer) preemption() preemptType {
	if s := m.global.take("PreemptExemptTime"); !s.is("-1") && m.clock(s) > 0 {
		m.set(s, span("preempt_exempt_time", m.clock(s)))
	}
	switch kind := m.global.take("PreemptType"); {
	case kind.is("preempt/partition_prio", "partition_prio"):
		return byTier
	case kind.is("preempt/qos", "qos"):
		m.note(kind, Changed, "each QOS's Preempt and PreemptMode say who is preempted, so load them with sacctmgr; the grace time is the partition's")
		mode := m.global.take("PreemptMode")
		m.set(mode, text("qos_preempt", m.preemptAction(mode, "a job that a QOS preempts is requeued")))
		return byQos
	case kind != nil && !kind.is("preempt/none", "none"):
		m.note(kind, Dropped, "only a partition's tier and a QOS's Preempt let a job preempt")
	}
	return byNothing
}

// preemptAction returns requeue, cancel or nothing. The last words say what happens in place of any other mode.
func (m *importer) preemptAction(mode *setting, instead string) string {
	if mode.has("gang") {
		m.note(mode, Dropped, "GANG: jobs are never suspended to share a CPU")
	}
	for _, flag := range []string{"WITHIN", "PRIORITY"} {
		if mode.has(flag) {
			m.note(mode, Dropped, "%s: a job's priority does not decide whom it may preempt", flag)
		}
	}
	switch {
	case mode.has("cancel"):
		return "cancel"
	case mode.has("requeue"):
		return "requeue"
	case mode != nil && !mode.has("off") && !mode.is("gang"):
		m.note(mode, Dropped, "preemption can only requeue or cancel, so %s", instead)
	}
	return ""
}

// preemptionOf returns what preemption does to a partition's jobs. Its key preempt lets higher tiers preempt them, and so is
// left out where only a QOS may.
func (m *importer) preemptionOf(record scope, kind preemptType) []field {
	own, global, grace := record.take("PreemptMode"), m.global.take("PreemptMode"), record.take("GraceTime")
	var action string
	switch mode := cmp.Or(own, global); {
	case kind == byTier:
		action = m.preemptAction(mode, "these jobs are not preempted")
	case kind == byQos:
		m.note(own, Unneeded, "with preempt/qos, the mode is that of the job's QOS or of the cluster")
	case mode.has("gang"):
		m.preemptAction(mode, "these jobs are not preempted")
	case !mode.has("off"):
		m.note(mode, Unneeded, "without a PreemptType, Slurm preempted nothing")
	}
	if (action != "" || kind == byQos) && m.number(grace) > 0 {
		m.note(grace, Changed, "the job gets SIGTERM at the end of this time, and not also at its start")
	}
	return []field{text("preempt", action), m.seconds("grace_time", grace)}
}
