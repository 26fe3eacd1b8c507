package squeue

import (
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
)

// unusedFields are for features of Slurm's that no job has here. Each prints what Slurm does for a job without the feature.
func unusedFields() []table.Field[job] {
	const noFederation = "NA"
	constant := table.Constant[job]
	return []table.Field[job]{
		constant("- admin_comment ADMIN_COMMENT", view.Null),
		constant("- AllocSID ALLOC_SID", "0"),
		constant("- AssocID ASSOC_ID", "0"),
		constant("- BoardsPerNode BOARDS_PER_NODE", "0"),
		constant("- NTPerBoard NTASKS_PER_BOARD", "0"),
		constant("- SPerBoard SOCKETS_PER_BOARD", "0"),
		constant("- BurstBuffer BURST_BUFFER", view.Null),
		constant("- BurstBufferState BURST_BUFFER_STATE", view.Null),
		constant("- ClusterFeature CLUSTER_FEATURES", view.Null),
		constant("- Container CONTAINER", view.Null),
		constant("- ContainerID CONTAINER_ID", view.Null),
		constant("- DelayBoot DELAY_BOOT", "0:00"),
		constant("- Reboot REBOOT", "0"),
		constant("- HetJobID HET_JOB_ID", notAvailable),
		constant("- HetJobIDSet HET_JOB_ID_SET", notAvailable),
		constant("- HetJobOffset HET_JOB_OFFSET", notAvailable),
		constant("- MCSLabel MCSLABEL", view.Null),
		constant("- Network NETWORK", view.Null),
		constant("- Profile PROFILE", "NotSet"),
		constant("- ResvPort RESERVED_PORTS", view.Null),
		constant("- tres-freq TRES_FREQ", notAvailable),
		constant("- Origin ORIGIN", noFederation),
		constant("- OriginRaw ORIGIN_RAW", noFederation),
		constant("- SiblingsActive ACTIVE_SIBLINGS", noFederation),
		constant("- SiblingsActiveRaw ACTIVE_SIBLINGS_RAW", noFederation),
		constant("- SiblingsViable VIABLE_SIBLINGS", noFederation),
		constant("- SiblingsViableRaw VIABLE_SIBLINGS_RAW", noFederation),
		constant("%w WCKey WCKEY", view.Null),
		constant("%s - ", ""),
	}
}

func refusedFields() []table.Refusal {
	return []table.Refusal{
		{Names: "DerivedEC", Why: "the queue does not hold a job's steps; use sacct -o DerivedExitCode"},
		{Names: "LastSchedEval", Why: "the scheduler looks at every change; quorate why gives its present answer"},
		{Names: "PreemptTime", Why: "quorate why lists a job's events, with their times"},
		{Names: "tres-bind", Why: "binding belongs to each step; scontrol -d show step says where its tasks are"},
		{Names: "CPUFreq Nodes StepID StepName StepState tres-per-step", Why: "it is a field of steps; use --steps"},
	}
}

func refusedStepFields() []table.Refusal {
	return []table.Refusal{{
		Names: "cpus-per-tres mem-per-tres tres-bind tres-per-job tres-per-node tres-per-socket tres-per-task",
		Why:   "a step's record has only its totals; use tres-per-step",
	}}
}
