package rules

import (
	"path"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Job is what an expression can see: a job as it would be in one of its partitions.
type Job struct {
	User   string   `expr:"user"`
	UID    int      `expr:"uid"`
	Group  string   `expr:"group"`
	Groups []string `expr:"groups"`

	Name        string   `expr:"name"`
	Account     string   `expr:"account"`
	Qos         string   `expr:"qos"`
	Partition   string   `expr:"partition"`
	Partitions  []string `expr:"partitions"`
	Comment     string   `expr:"comment"`
	Constraint  string   `expr:"constraint"`
	Reservation string   `expr:"reservation"`
	WorkDir     string   `expr:"work_dir"`
	Nice        int      `expr:"nice"`

	Nodes    int `expr:"nodes"`
	Tasks    int `expr:"tasks"`
	CPUs     int `expr:"cpus"`
	GPUs     int `expr:"gpus"`
	MemoryMB int `expr:"memory_mb"`

	GPUType         string        `expr:"gpu_type"`
	DefaultMemory   bool          `expr:"default_memory"`
	TimeLimit       time.Duration `expr:"time_limit"`
	Exclusive       bool          `expr:"exclusive"`
	ExclusiveBlocks bool          `expr:"exclusive_blocks"`
	Segment         int           `expr:"segment"`
	Interactive     bool          `expr:"interactive"`
	Array           bool          `expr:"array"`
	Requeue         bool          `expr:"requeue"`

	// Now takes the place of the language's own function, which would read the clock.
	Now func(zone ...*time.Location) time.Time `expr:"now"`
}

// sizeNames are the names in Job that Sized sets.
var sizeNames = []string{"nodes", "tasks", "cpus", "gpus", "memory_mb"}

// Describe returns a job as it would be in one of its partitions at a time. It has no size yet.
func Describe(owner *rpc.User, spec *rpc.JobSpec, partition string, now time.Time) Job {
	r := spec.Resources
	job := Job{
		User: owner.GetName(), UID: int(owner.GetUid()), Group: owner.GetGroup().GetName(),
		Name: spec.Name, Account: spec.Account, Qos: spec.Qos, Partition: partition, Partitions: spec.Partitions,
		Comment: spec.Comment, Constraint: r.GetConstraint(), Reservation: r.GetReservation(), Nice: int(spec.Nice),
		GPUType: r.GetGpuType(), DefaultMemory: r.GetMemory() == nil, TimeLimit: r.GetTimeLimit().AsDuration(),
		Exclusive: r.GetExclusive(), Interactive: spec.Allocation, Array: spec.Array != nil,
		ExclusiveBlocks: r.GetExclusiveBlocks(), Segment: int(r.GetSegmentNodes()),
		WorkDir: path.Clean(string(spec.WorkDir)), Requeue: !spec.NoRequeue,
	}
	if r.GetTimeLimit() != nil && job.TimeLimit == 0 { // it asks for no limit
		job.TimeLimit = limits.Duration
	}
	for _, group := range owner.GetGroups() {
		job.Groups = append(job.Groups, group.Name)
	}
	job.Now = func(zone ...*time.Location) time.Time {
		if len(zone) > 0 {
			return now.In(zone[0])
		}
		return now
	}
	return job
}

// Sized returns the job with this size.
func (j Job) Sized(size *rpc.Totals) Job {
	j.Nodes, j.Tasks, j.CPUs = int(size.Nodes), int(size.Tasks), int(size.Cpus)
	j.GPUs, j.MemoryMB = int(size.Gpus), int(size.MemoryMb)
	return j
}

func splitPartitions(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
