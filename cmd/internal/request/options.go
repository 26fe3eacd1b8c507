package request

import (
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Options is what a user asks of a job. The zero value asks for every default.
type Options struct {
	// Spec and Resources hold the options that reach the job as they are. A front end leaves alone those of their
	// fields that Build fills from the fields below or from the Origin. Spec.WorkDir may be relative.
	Spec      rpc.JobSpec
	Resources rpc.Resources

	// Script is the zero value for a job that only holds resources.
	Script Script
	// Name is the job's name. If it is nil, the job is named DefaultName.
	Name        *string
	DefaultName string
	// Hold keeps the job from starting until it is released.
	Hold bool
	// CancelIfNever cancels the job once Spec.Dependencies can never hold, and KeepIfNever leaves it waiting. With
	// neither, the site decides.
	CancelIfNever, KeepIfNever bool
	// Begin and Deadline, unless they are nil, replace Spec.BeginTime and Resources.Deadline.
	Begin, Deadline *notation.Moment

	// Memory is the memory that the user asked for. FallbackMemory counts only if Memory is empty; it is for weaker
	// sources, such as variables. The one that counts may hold only one size.
	Memory, FallbackMemory Memory
	// Gres and GPUsPerNode both ask for GPUs on each node, and must agree. All five must agree on the type.
	Gres, GPUsPerNode, GPUs, GPUsPerTask, GPUsPerSocket notation.GPUs
	// TasksPerGPU derives the tasks from the GPUs, or the GPUs from the tasks.
	TasksPerGPU uint32
	// Hint says how many threads of a core the job uses, unless Resources does.
	Hint Hint

	// Distribution is how the job's steps give ranks to nodes, sockets and cores. DefaultPlaneSize counts if it gives none.
	Distribution     notation.Distribution
	DefaultPlaneSize uint32
	// HostFile and JobRankNodes are host lists with the node of each rank. Unless the job names nodes, the first makes
	// its distribution arbitrary. The second is the last resort of one that is.
	HostFile, JobRankNodes string
	// The bindings are for the job's steps, which get each one's text in a variable.
	MemoryBinding                     *peer.MemoryBinding
	GPUBinding                        *peer.GpuBinding
	MemoryBindingText, GPUBindingText string

	Export Export
	// ExportFile, unless it is nil, takes the place of the origin's environment. Each entry is NAME=value.
	ExportFile []string
	Propagate  Propagate
}

// Script is what a batch job runs.
type Script struct {
	Text []byte
	// Path is the script's file as the user named it, for display only.
	Path      string
	Arguments []string
}

// Memory holds a size in MiB for each unit in which one was given. A size of zero means all of a node's memory.
type Memory [PerGPU + 1]*uint64

// MemoryUnit is what a size of memory is for.
type MemoryUnit int

// A job asks for memory on each node, for each CPU, or for each GPU.
const (
	PerNode MemoryUnit = iota
	PerCPU
	PerGPU
)

// NamesGPUs reports whether some option says how many GPUs to take, even if that is none.
func (o *Options) NamesGPUs() bool {
	return o.Gres.Given || o.GPUs.Given || o.GPUsPerNode.Given || o.GPUsPerTask.Given || o.GPUsPerSocket.Given || o.TasksPerGPU > 0
}
