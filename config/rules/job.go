package rules

import (
	"cmp"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

// Job is what an expression can see. Its sizes are the least that the request comes to.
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
	Nice        int      `expr:"nice"`

	Nodes       int           `expr:"nodes"`
	Tasks       int           `expr:"tasks"`
	CPUs        int           `expr:"cpus"`
	GPUs        int           `expr:"gpus"`
	GPUType     string        `expr:"gpu_type"`
	MemoryMB    int           `expr:"memory_mb"`
	TimeLimit   time.Duration `expr:"time_limit"`
	Exclusive   bool          `expr:"exclusive"`
	Interactive bool          `expr:"interactive"`
	Array       bool          `expr:"array"`
}

// describe returns the job as it would be in one of its partitions.
func describe(owner *rpc.User, spec *rpc.JobSpec, partition string) Job {
	r := spec.Resources
	job := Job{
		User: owner.Name, UID: int(owner.Uid), Group: owner.Group.GetName(),
		Name: spec.Name, Account: spec.Account, Qos: spec.Qos, Partition: partition, Partitions: spec.Partitions,
		Comment: spec.Comment, Constraint: r.Constraint, Reservation: r.Reservation, Nice: int(spec.Nice),
		GPUType: r.GpuType, TimeLimit: r.TimeLimit.AsDuration(), Exclusive: r.Exclusive,
		Interactive: spec.Allocation, Array: spec.Array != nil,
	}
	for _, group := range owner.Groups {
		job.Groups = append(job.Groups, group.Name)
	}
	job.Nodes = int(max(r.MinNodes, 1))
	if r.Tasks > 0 && r.TasksPerNode > 0 {
		job.Nodes = max(job.Nodes, int((r.Tasks+r.TasksPerNode-1)/r.TasksPerNode))
	}
	job.Tasks = cmp.Or(int(r.Tasks), job.Nodes*int(max(r.TasksPerNode, 1)))
	job.GPUs = max(int(r.Gpus), job.Nodes*int(r.GpusPerNode), product(job.Tasks, int(r.GpusPerTask)))
	job.CPUs = max(product(job.Tasks, int(max(r.CpusPerTask, 1))), job.Nodes*int(r.MinCpusPerNode), product(job.GPUs, int(r.CpusPerGpu)))
	job.MemoryMB = max(job.Nodes*int(r.GetMemoryPerNodeMb()), product(job.CPUs, int(r.GetMemoryPerCpuMb())), product(job.GPUs, int(r.GetMemoryPerGpuMb())))
	return job
}

// product multiplies two counts, of which the first may be absurd, without overflow.
func product(a, b int) int { return min(a, 1<<32) * b }

func splitPartitions(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
