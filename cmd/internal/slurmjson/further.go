package slurmjson

import (
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// This file has what goes under the key quorate. It keeps Slurm's conventions for times, limits and states.

// JobFurther is what Slurm's schema has no key for in a job.
type JobFurther struct {
	Explanation string    `json:"explanation"`
	Attempts    []Attempt `json:"attempts"`
	Requeues    []Requeue `json:"requeues"`
}

// Attempt is one try at running a job.
type Attempt struct {
	Number     uint32   `json:"number"`
	Nodes      string   `json:"nodes"`
	StartTime  Number   `json:"start_time"`
	EndTime    Number   `json:"end_time"`
	State      []string `json:"state"`
	Cause      string   `json:"cause"`
	ExitCode   ExitCode `json:"exit_code"`
	FailedNode string   `json:"failed_node"`
	LostNodes  string   `json:"lost_nodes"`
	Detail     string   `json:"detail"`
}

// Requeue counts a job's attempts that ended for one cause.
type Requeue struct {
	Cause string `json:"cause"`
	Count uint32 `json:"count"`
	Limit Number `json:"limit"`
}

// DBJobFurther adds to that the number of the attempt that a record of accounting stands for, or zero if it has none.
type DBJobFurther struct {
	Attempt uint32 `json:"attempt"`
	JobFurther
}

// DBStepFurther says who used the most of each resource, since Slurm's documents give a step's figures no such keys.
type DBStepFurther struct {
	PeakMemoryBytes uint64 `json:"peak_memory_bytes"`
	Peaks           []Peak `json:"peaks"`
}

// Peak is the task of a step with the highest value of a metric.
type Peak struct {
	Metric string `json:"metric"`
	Task   uint32 `json:"task"`
	Node   string `json:"node"`
}

// PartitionFurther is what Slurm's schema has no key for in a partition.
type PartitionFurther struct {
	Default bool   `json:"default"`
	Preempt string `json:"preempt"`
}

// ReservationFurther says how much a reservation of cores has of its nodes.
type ReservationFurther struct {
	CPUs []ReservedCPUs `json:"cpus"`
}

// ReservedCPUs is the CPUs that are reserved on each of some nodes.
type ReservedCPUs struct {
	Nodes string `json:"nodes"`
	Count uint32 `json:"count"`
}

func jobFurther(j view.Job) JobFurther {
	return JobFurther{Explanation: j.GetReasonDetail(), Attempts: view.Each(j.GetAttempts(), attempt), Requeues: view.Each(j.GetRequeues(), requeue)}
}

func attempt(record *rpc.Attempt) Attempt {
	a := view.Attempt{Attempt: record}
	return Attempt{
		Number: a.GetNumber(), Nodes: a.Nodes(), StartTime: Time(a.GetStartTime()), EndTime: Time(a.GetEndTime()),
		State: []string{a.State()}, Cause: a.CauseName(), ExitCode: exitCode(a.GetExitCode(), a.GetExitSignal()),
		FailedNode: a.GetFailedNode(), LostNodes: hostlist.Compress(a.GetLostNodes()), Detail: a.GetDetail(),
	}
}

func requeue(counter *rpc.RequeueCounter) Requeue {
	limit := Infinite()
	if bound := view.Bound(counter.GetLimit()); bound != nil {
		limit = Set(*bound)
	}
	return Requeue{Cause: counter.GetCause().Name(), Count: counter.GetCount(), Limit: limit}
}
