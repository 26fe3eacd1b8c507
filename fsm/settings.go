package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// The site's submit rules may give a job other settings in each of its partitions: another account, say,
// or a shorter time limit. Such a job waits in each partition with that partition's settings, and takes
// them into its own fields when it starts there.
// This file has that for a whole specification, as admission and the rules need it. Shape.In has it for a stored job.

// SettingsOf returns those fields of a specification that a submit rule can set.
func SettingsOf(spec *rpc.JobSpec) *rpc.JobSettings {
	return &rpc.JobSettings{
		Partitions: spec.Partitions, Account: spec.Account, Qos: spec.Qos, Comment: spec.Comment, Nice: spec.Nice,
		Constraint: spec.Resources.GetConstraint(), TimeLimit: spec.Resources.GetTimeLimit(),
	}
}

// WithSettings returns a shallow copy of a specification, and of its resources, that has these settings.
func WithSettings(spec *rpc.JobSpec, settings *rpc.JobSettings) *rpc.JobSpec {
	spec = table.Edit(spec)
	spec.Partitions, spec.Account, spec.Qos = settings.Partitions, settings.Account, settings.Qos
	spec.Comment, spec.Nice = settings.Comment, settings.Nice
	spec.Resources = table.Edit(spec.Resources)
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
