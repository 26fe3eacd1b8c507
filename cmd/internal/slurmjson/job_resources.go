package slurmjson

import (
	"context"
	"maps"
	"slices"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
)

// JobResources is what a job holds or held.
type JobResources struct {
	SelectType []string `json:"select_type"`
	Nodes      struct {
		Count      int          `json:"count"`
		SelectType []string     `json:"select_type"`
		List       string       `json:"list"`
		Whole      bool         `json:"whole"`
		Allocation []Allocation `json:"allocation"`
	} `json:"nodes"`
	CPUs           uint32 `json:"cpus"`
	ThreadsPerCore Number `json:"threads_per_core"`
}

// Allocation is what a job holds on one node. Its steps use a part of that.
type Allocation struct {
	Index int    `json:"index"`
	Name  string `json:"name"`
	CPUs  struct {
		Count uint32 `json:"count"`
		Used  uint32 `json:"used"`
	} `json:"cpus"`
	Memory struct {
		Used      uint64 `json:"used"`
		Allocated uint64 `json:"allocated"`
	} `json:"memory"`
	Sockets []Socket `json:"sockets"`
}

// Socket says how many cores a job holds on one socket. Only the node knows which they are, so here they are the first.
type Socket struct {
	Index int        `json:"index"`
	Cores List[Core] `json:"cores"`
}

// Core is one core of a Socket.
type Core struct {
	Index  uint32   `json:"index"`
	Status []string `json:"status"`
}

// mostNamed is how many jobs or nodes are asked for by name. Beyond it, asking for all is no more work.
const mostNamed = 500

// holdings is what the answer needs to know of started jobs, beyond the jobs themselves.
type holdings struct {
	hardware map[string]*rpc.Hardware // by node. It lacks those that are private, or have been deleted.
	steps    map[uint64]stepSummary   // by the id of a running job
}

type stepSummary struct {
	running      []view.Step
	code, signal uint32 // the highest of any step
}

func (e *Encoder) fetchHoldings(ctx context.Context, jobs []view.Job) (*holdings, error) {
	nodes := map[string]bool{}
	var running []*rpc.JobRef
	for _, j := range jobs {
		for _, allocation := range j.Current().GetAllocations() {
			nodes[allocation.GetNode()] = true
		}
		if j.Current() != nil && !j.GetState().Finished() {
			running = append(running, &rpc.JobRef{Id: j.GetId()})
		}
	}
	hardware, err := e.fetchHardware(ctx, slices.Collect(maps.Keys(nodes)))
	if err != nil {
		return nil, err
	}
	steps, err := e.fetchSteps(ctx, running)
	return &holdings{hardware, steps}, err
}

// fetchHardware returns the hardware of at least those of the named nodes that the caller can see.
func (e *Encoder) fetchHardware(ctx context.Context, names []string) (_ map[string]*rpc.Hardware, err error) {
	if len(names) == 0 || e.allHardware != nil {
		return e.allHardware, nil
	}
	if len(names) <= mostNamed {
		hardware, err := e.listHardware(ctx, hostlist.Compress(names))
		if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_UNKNOWN_NODE {
			return hardware, err
		}
	}
	e.allHardware, err = e.listHardware(ctx, "")
	return e.allHardware, err
}

func (e *Encoder) listHardware(ctx context.Context, nodes string) (map[string]*rpc.Hardware, error) {
	hardware := map[string]*rpc.Hardware{}
	for node, err := range e.cluster.Nodes(ctx, &rpc.ListNodesRequest{Nodes: nodes}) {
		if err != nil {
			return nil, err
		}
		hardware[node.GetName()] = node.GetHardware()
	}
	return hardware, nil
}

func (e *Encoder) fetchSteps(ctx context.Context, jobs []*rpc.JobRef) (map[uint64]stepSummary, error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	filter := &rpc.JobFilter{}
	if len(jobs) <= mostNamed {
		filter.Jobs = jobs
	}
	summaries := map[uint64]stepSummary{}
	err := view.LiveRuns(ctx, e, e.Style, filter, func(run view.Run) {
		var summary stepSummary
		summary.code, summary.signal = run.DerivedExit()
		summary.running = slices.Clone(slices.DeleteFunc(run.Steps, func(s view.Step) bool { return s.Batch || s.GetEndTime() != nil }))
		summaries[run.GetId()] = summary
	})
	return summaries, err
}

// derivedExitCode is not known once a job has finished, since its steps are then only in the history.
func (h *holdings) derivedExitCode(j view.Job) ExitCode {
	summary, known := h.steps[j.GetId()]
	if !known && j.Current() != nil {
		return unknownExitCode()
	}
	return exitCode(summary.code, summary.signal)
}

func (h *holdings) resources(j view.Job) *JobResources {
	r := &JobResources{SelectType: selectType(), CPUs: j.GetTotals().GetCpus(), ThreadsPerCore: OrUnset(j.Resources().GetThreadsPerCore())}
	r.Nodes.List, r.Nodes.SelectType = j.GetNodes(), []string{"ONE_ROW"}
	if j.Resources().GetExclusive() {
		r.Nodes.Whole, r.Nodes.SelectType = true, []string{"RESERVED"}
	}
	for i, held := range j.Allocations() {
		a := Allocation{Index: i, Name: held.GetNode(), Sockets: sockets(held, h.hardware[held.GetNode()])}
		a.CPUs.Count, a.Memory.Allocated = held.GetCpus(), held.GetMemoryMb()
		r.Nodes.Allocation = append(r.Nodes.Allocation, a)
	}
	r.Nodes.Count = len(r.Nodes.Allocation)
	addUse(r.Nodes.Allocation, h.steps[j.GetId()].running)
	return r
}

func selectType() []string { return []string{"CPU", "MEMORY"} }

// addUse counts what some steps use of each node. A step's record has only its totals, so each of its nodes is taken to have an
// equal part of them.
func addUse(allocations []Allocation, steps []view.Step) {
	if len(steps) == 0 {
		return
	}
	byName := make(map[string]*Allocation, len(allocations))
	for i := range allocations {
		byName[allocations[i].Name] = &allocations[i]
	}
	for _, step := range steps {
		names, _ := hostlist.Expand(step.GetNodes()) // the cluster has checked it
		cpus, memory := step.GetTotals().GetCpus(), step.GetTotals().GetMemoryMb()
		for i, name := range names {
			a, left := byName[name], len(names)-i
			if a == nil {
				continue
			}
			ownCPUs := min((cpus+uint32(left)-1)/uint32(left), a.CPUs.Count)
			ownMemory := min(memory/uint64(left), a.Memory.Allocated)
			cpus, memory = cpus-ownCPUs, memory-ownMemory
			a.CPUs.Used = min(a.CPUs.Used+ownCPUs, a.CPUs.Count) // steps may overlap
			a.Memory.Used = min(a.Memory.Used+ownMemory, a.Memory.Allocated)
		}
	}
}

// sockets counts a node whose shape is not known as one socket, with a core for each CPU.
func sockets(held *rpc.Allocation, hardware *rpc.Hardware) []Socket {
	socketCPUs, socketCores := held.GetSocketCpus(), hardware.GetSocketCores()
	if len(socketCPUs) == 0 {
		socketCPUs = []uint32{held.GetCpus()}
	}
	if len(socketCores) == 0 {
		socketCores = []uint32{hardware.GetCpus()}
	}
	perCore := cores.CPUsPerCore(hardware)
	list := make([]Socket, max(len(socketCPUs), len(socketCores)))
	for i := range list {
		var allocated, all uint32
		if i < len(socketCPUs) {
			allocated = (socketCPUs[i] + perCore - 1) / perCore
		}
		if i < len(socketCores) {
			all = socketCores[i]
		}
		list[i] = Socket{Index: i, Cores: coreList(allocated, max(all, allocated))}
	}
	return list
}

func coreList(allocated, all uint32) List[Core] {
	return func(yield func(Core) bool) {
		status := []string{"ALLOCATED"}
		for i := range all {
			if i == allocated {
				status = []string{"UNALLOCATED"}
			}
			if !yield(Core{i, status}) {
				return
			}
		}
	}
}

// gresDetail has an item for each node of a job that holds generic resources.
func (h *holdings) gresDetail(j view.Job) []string {
	details := view.Each(j.Allocations(), func(held *rpc.Allocation) string { return j.GresHeld(held, h.hardware[held.GetNode()]) })
	if commas(details...) == "" {
		return nil
	}
	return details
}
