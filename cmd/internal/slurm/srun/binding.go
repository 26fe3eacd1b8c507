package srun

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc/peer"
)

const cpuBindingHelp = `CPU bind options:
  none            each task may use all of its step's CPUs
  threads         just as many threads as it has CPUs
  cores           the cores of those threads
  sockets         what the step has of their sockets
  ldoms           what the step has of their NUMA nodes
  rank            as threads, in the order of the ranks
  rank_ldom       the step's NUMA nodes in turn
  map_cpu:LIST    a CPU for each task on a node, such as 0,2 or 0*2,2*2
  mask_cpu:LIST   a mask of CPUs for each, such as 0x3,0xc
  map_ldom:LIST   a NUMA node for each
  mask_ldom:LIST  a mask of NUMA nodes for each
  verbose         report each task's binding; quiet does not
`

const acceleratorBindingHelp = `Accelerator bind options:
  g  each task sees the GPUs that are near its CPUs
  v  report each task's binding
`

func (s *settings) setCPUBinding(value string) error {
	if value == "" {
		return nil
	}
	if s.cpuBinding == nil {
		s.cpuBinding = new(peer.CpuBinding)
	}
	return notation.ParseCPUBinding(value, s.cpuBinding)
}

// setAcceleratorBinding reads the letters of --accel-bind.
func (s *settings) setAcceleratorBinding(value string) error {
	if strings.Trim(value, "gv") != "" || value == "" {
		return fmt.Errorf("%.40q: only g, for the closest GPUs, and v are supported; network cards are not scheduled", value)
	}
	s.acceleratorBinding = &peer.GpuBinding{Verbose: strings.Contains(value, "v")}
	if strings.Contains(value, "g") {
		s.acceleratorBinding.Kind = peer.GpuBinding_KIND_CLOSEST
	}
	return nil
}

// lookupVariable is LookupEnv for the variables that stand for options. A task is told its step's masks in
// SLURM_CPU_BIND, and those ask nothing of a step that it starts.
func (s *command) lookupVariable(name string) (string, bool) {
	value, set := s.LookupEnv(name)
	if kind, told := s.LookupEnv("SLURM_CPU_BIND_TYPE"); name == "SLURM_CPU_BIND" && told &&
		value == s.Getenv("SLURM_CPU_BIND_VERBOSE")+","+kind+s.Getenv("SLURM_CPU_BIND_LIST") {
		return "", false
	}
	return value, set
}

// bindGPUs gives a step the binding that its other options imply, unless it has one.
func (s *command) bindGPUs(shape *peer.StepShape, tasksPerGPU uint32) {
	if shape.GpuBinding == nil {
		shape.GpuBinding = s.acceleratorBinding
	}
	if tasksPerGPU > 0 && shape.GetGpuBinding().GetKind() == peer.GpuBinding_KIND_UNSPECIFIED {
		shape.GpuBinding = &peer.GpuBinding{Kind: peer.GpuBinding_KIND_SINGLE, Count: tasksPerGPU, Verbose: shape.GetGpuBinding().GetVerbose()}
	}
}

// checkBindings asks each node whether the step's maps and masks fit what the job has there, so that no task starts unless
// all can. A node that gives no answer is dealt with when its tasks are started.
//
// A job that began before an upgrade keeps a keeper that has no such call, and would run the tasks without PMIx or bindings.
func (s *command) checkBindings(ctx context.Context, job allocation.Job, layout *peer.Layout) error {
	shape := layout.GetShape()
	if len(shape.GetCpuBinding().GetSets()) == 0 && shape.GetMemoryBinding().GetKind() == peer.MemoryBinding_KIND_UNSPECIFIED && s.mpi != "pmix" {
		return nil
	}
	var calls errgroup.Group
	calls.SetLimit(view.FanOut)
	refusals := make([]error, len(layout.GetNodes()))
	for i, share := range layout.GetNodes() {
		calls.Go(func() error {
			_, refusals[i] = job.Steps.Check(peer.ToNode(ctx, peer.Node{Name: share.GetNode(), Address: share.GetAddress()}, job.ID), &peer.CheckRequest{Layout: layout})
			return nil
		})
	}
	_ = calls.Wait() // None fails.
	for _, err := range refusals {
		if status.Code(err) == codes.InvalidArgument {
			return s.unableToCreate(job.ID, status.Convert(err).Message())
		}
	}
	if slices.ContainsFunc(refusals, func(err error) bool { return status.Code(err) == codes.Unimplemented }) {
		if s.mpi == "pmix" {
			return s.unableToCreate(job.ID, "the job began under an older release, which serves no PMIx")
		}
		s.Notef("Warning: job %d began under an older release, which binds no task", job.ID)
	}
	return nil
}
