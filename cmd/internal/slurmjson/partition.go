package slurmjson

import (
	"math"

	"github.com/quorate/quorate/cmd/internal/view"
)

// PartitionsResponse lists partitions.
type PartitionsResponse struct {
	Partitions List[Partition] `json:"partitions"`
	LastUpdate Number          `json:"last_update"`
	Envelope
}

// Partition is a partition.
type Partition struct {
	Name      string `json:"name"`
	Partition struct {
		State []string `json:"state"`
	} `json:"partition"`
	Nodes struct {
		AllowedAllocation string `json:"allowed_allocation"`
		Configured        string `json:"configured"`
		Total             uint32 `json:"total"`
	} `json:"nodes"`
	CPUs struct {
		TaskBinding uint32 `json:"task_binding"`
		Total       uint32 `json:"total"`
	} `json:"cpus"`
	Tres struct {
		BillingWeights string `json:"billing_weights"`
		Configured     string `json:"configured"`
	} `json:"tres"`
	Accounts struct {
		Allowed string `json:"allowed"`
		Deny    string `json:"deny"`
	} `json:"accounts"`
	Groups struct {
		Allowed string `json:"allowed"`
	} `json:"groups"`
	QOS struct {
		Allowed  string `json:"allowed"`
		Deny     string `json:"deny"`
		Assigned string `json:"assigned"`
	} `json:"qos"`
	Defaults struct {
		PartitionMemory
		Time Number `json:"time"`
		Job  string `json:"job"`
	} `json:"defaults"`
	Maximums struct {
		PartitionMemory
		CPUsPerNode   Number `json:"cpus_per_node"`
		CPUsPerSocket Number `json:"cpus_per_socket"`
		Nodes         Number `json:"nodes"`
		Shares        uint32 `json:"shares"`
		Oversubscribe struct {
			Jobs  uint32   `json:"jobs"` // zero if jobs get whole nodes
			Flags []string `json:"flags"`
		} `json:"oversubscribe"`
		Time          Number `json:"time"`
		OverTimeLimit Number `json:"over_time_limit"`
	} `json:"maximums"`
	Minimums struct {
		Nodes uint32 `json:"nodes"`
	} `json:"minimums"`
	Priority struct {
		JobFactor uint32 `json:"job_factor"`
		Tier      uint32 `json:"tier"`
	} `json:"priority"`
	GraceTime int64 `json:"grace_time"`
	PartitionUnsupported
	Quorate PartitionFurther `json:"quorate"`
}

// PartitionMemory is a default or a limit, in MiB.
type PartitionMemory struct {
	// Packed is Slurm's older form of the other two: the amount for each node, or with the highest bit set that for each CPU.
	Packed  int64  `json:"memory_per_cpu"`
	PerCPU  Number `json:"partition_memory_per_cpu"`
	PerNode Number `json:"partition_memory_per_node"`
}

// PartitionUnsupported is the keys of what Quorate does not have, or does not set by partition.
type PartitionUnsupported struct {
	Alternate   string   `json:"alternate"`
	Cluster     string   `json:"cluster"` // set only in a federation
	NodeSets    string   `json:"node_sets"`
	SelectType  []string `json:"select_type"`
	SuspendTime Number   `json:"suspend_time"`
	Timeouts    struct {
		Resume  Number `json:"resume"`
		Suspend Number `json:"suspend"`
	} `json:"timeouts"`
	Topology string `json:"topology" since:"43"`
}

// Partitions returns the answer that lists some partitions.
func (e *Encoder) Partitions(partitions []view.Partition) *PartitionsResponse {
	return &PartitionsResponse{Partitions: ListOf(partitions, e.partition), LastUpdate: e.now(), Envelope: e.Envelope}
}

func (e *Encoder) partition(p view.Partition) Partition {
	totals := p.Totals()
	out := Partition{Name: p.GetName(), GraceTime: p.GetGraceTime().GetSeconds(), Quorate: PartitionFurther{p.GetDefault(), p.PreemptMode()}}
	out.Partition.State = []string{p.State()}
	out.Nodes.AllowedAllocation, out.Nodes.Configured, out.Nodes.Total = p.GetAllowHosts(), view.Names(p.Members), totals.GetNodes()
	out.CPUs.Total = totals.GetCpus()
	out.Tres.BillingWeights, out.Tres.Configured = p.BillingWeights(), e.Style.TRES(totals, p.GetBilling().OfTotals(totals))
	out.Accounts.Allowed, out.Accounts.Deny = commas(p.GetAllowAccounts()...), commas(p.GetDenyAccounts()...)
	out.Groups.Allowed = commas(p.GetAllowGroups()...)
	out.QOS.Allowed, out.QOS.Deny, out.QOS.Assigned = commas(p.GetAllowQos()...), commas(p.GetDenyQos()...), p.GetQos()
	out.Priority.JobFactor, out.Priority.Tier = p.GetPriority(), p.GetTier()

	out.Defaults.PartitionMemory, out.Defaults.Job = partitionMemory(p.GetDefaultMemoryPerCpu(), p.GetDefaultMemoryPerNode()), p.JobDefaults()
	if p.GetDefaultTime() != nil {
		out.Defaults.Time = Minutes(p.DefaultLimit())
	}
	most := &out.Maximums
	most.PartitionMemory, most.Time = partitionMemory(p.GetMaxMemoryPerCpu(), p.GetMaxMemoryPerNode()), Minutes(p.Limit())
	most.CPUsPerNode, most.CPUsPerSocket, most.Nodes = Infinite(), Infinite(), Infinite()
	if !p.GetExclusive() {
		most.Shares, most.Oversubscribe.Jobs = 1, 1
	}
	return out
}

func partitionMemory(perCPU, perNode uint64) PartitionMemory {
	if perCPU == 0 {
		return PartitionMemory{Packed: int64(perNode), PerNode: Set(perNode)}
	}
	return PartitionMemory{Packed: math.MinInt64 + int64(perCPU), PerCPU: Set(perCPU), PerNode: OrUnset(perNode)}
}
