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
	settings := &rpc.JobSettings{
		Partitions: spec.Partitions, Account: spec.Account, Qos: spec.Qos, Comment: spec.Comment, Nice: spec.Nice,
		Constraint: spec.Resources.GetConstraint(), TimeLimit: spec.Resources.GetTimeLimit(), NoRequeue: spec.NoRequeue,
	}
	switch memory := spec.Resources.GetMemory().(type) {
	case *rpc.Resources_MemoryPerNodeMb:
		settings.Memory = &rpc.JobSettings_MemoryPerNodeMb{MemoryPerNodeMb: memory.MemoryPerNodeMb}
	case *rpc.Resources_MemoryPerCpuMb:
		settings.Memory = &rpc.JobSettings_MemoryPerCpuMb{MemoryPerCpuMb: memory.MemoryPerCpuMb}
	case *rpc.Resources_MemoryPerGpuMb:
		settings.Memory = &rpc.JobSettings_MemoryPerGpuMb{MemoryPerGpuMb: memory.MemoryPerGpuMb}
	}
	return settings
}

// WithSettings returns a shallow copy of a specification, and of its resources, that has these settings.
func WithSettings(spec *rpc.JobSpec, settings *rpc.JobSettings) *rpc.JobSpec {
	spec = table.Edit(spec)
	spec.Partitions, spec.Account, spec.Qos = settings.Partitions, settings.Account, settings.Qos
	spec.Comment, spec.Nice, spec.NoRequeue = settings.Comment, settings.Nice, settings.NoRequeue
	spec.Resources = table.Edit(spec.Resources)
	spec.Resources.Constraint, spec.Resources.TimeLimit = settings.Constraint, settings.TimeLimit
	switch memory := settings.Memory.(type) {
	case *rpc.JobSettings_MemoryPerNodeMb:
		spec.Resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: memory.MemoryPerNodeMb}
	case *rpc.JobSettings_MemoryPerCpuMb:
		spec.Resources.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: memory.MemoryPerCpuMb}
	case *rpc.JobSettings_MemoryPerGpuMb:
		spec.Resources.Memory = &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: memory.MemoryPerGpuMb}
	default:
		spec.Resources.Memory = nil
	}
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
