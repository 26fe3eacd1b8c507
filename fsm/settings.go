package fsm

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// The site's submit rules may give a job other settings in each of its partitions: another account, say,
// or a shorter time limit. Such a job waits in each partition with that partition's settings, and takes
// them into its own fields when it starts there. So only code that deals with waiting jobs needs SpecIn.

// SettingsOf returns those fields of a specification that a submit rule can set.
func SettingsOf(spec *rpc.JobSpec) *rpc.JobSettings {
	return &rpc.JobSettings{
		Partitions: spec.Partitions, Account: spec.Account, Qos: spec.Qos, Comment: spec.Comment, Nice: spec.Nice,
		Constraint: spec.Resources.GetConstraint(), TimeLimit: spec.Resources.GetTimeLimit(),
	}
}

// WithSettings returns a shallow copy of a specification, and of its resources, that has these settings.
func WithSettings(spec *rpc.JobSpec, settings *rpc.JobSettings) *rpc.JobSpec {
	spec = edit(spec)
	spec.Partitions, spec.Account, spec.Qos = settings.Partitions, settings.Account, settings.Qos
	spec.Comment, spec.Nice = settings.Comment, settings.Nice
	spec.Resources = edit(spec.Resources)
	spec.Resources.Constraint, spec.Resources.TimeLimit = settings.Constraint, settings.TimeLimit
	return spec
}

// SpecIn returns a specification with the settings that hold in one of its partitions. It still lists
// them all. The caller must not change it.
func SpecIn(spec *rpc.JobSpec, partition string) *rpc.JobSpec {
	for _, settings := range spec.RuleOutcome.GetByPartition() {
		if slices.Contains(settings.Partitions, partition) {
			there := WithSettings(spec, settings)
			there.Partitions = spec.Partitions
			return there
		}
	}
	return spec
}

// variesByPartition reports whether a job's settings differ between its partitions.
func variesByPartition(spec *rpc.JobSpec) bool { return len(spec.RuleOutcome.GetByPartition()) > 0 }

// possibleSettings returns each of the settings with which a waiting job may start.
func possibleSettings(spec *rpc.JobSpec) []*rpc.JobSettings {
	if variesByPartition(spec) {
		return spec.RuleOutcome.ByPartition
	}
	return []*rpc.JobSettings{SettingsOf(spec)}
}
