package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

// Pool is an attempt's resources, as its steps share them.
type Pool struct {
	whole, free []nodeResources
	lost        []string // the nodes that have been taken out of those
	dropped     []string // those of them that the job gave up by shrinking
	job         *rpc.Resources
	site        *rpc.CpuConfig
	attempt     uint32
	next        uint32
}

// NewPool returns the pool of an attempt, from its launch on its first node.
func NewPool(attempt uint32, launch *peer.Launch, site *rpc.CpuConfig) *Pool {
	p := &Pool{attempt: attempt, whole: newNodes(launch), job: launch.GetSpec().GetResources(), site: site}
	p.free = slices.Clone(p.whole)
	return p
}

// Take numbers a step and gives it its share.
func (p *Pool) Take(asked *peer.StepShape) (*peer.Layout, error) {
	var shape *peer.StepShape
	var err error
	for _, shape = range p.completed(asked) {
		if _, err = place(shape, p.whole, p.whole); err == nil {
			break
		}
	}
	if err != nil {
		return nil, p.withTotals(p.explained(err, shape))
	}
	free := p.free
	if shape.GetOverlap() {
		free = p.whole
	}
	nodes, err := place(shape, free, p.whole)
	if err != nil && shape.GetImmediate() {
		return nil, p.withTotals(fmt.Errorf("%w\nother steps leave %s free", ErrBusy, totalsOf(p.free)))
	} else if err != nil {
		return nil, ErrBusy
	}
	layout := &peer.Layout{Attempt: p.attempt, Step: p.next, Name: shape.GetName(), Nodes: nodes, Shape: shape}
	p.next++
	picker := cpuPicker{shape: shape}
	p.each(layout, func(r *nodeResources, share *peer.Placement) {
		picker.pick(*r, share)
		r.take(share, shape)
	})
	return layout, nil
}

// Lose takes a node out of the job, so that no later step gets it. A repeat changes nothing.
func (p *Pool) Lose(node string) {
	if i := slices.IndexFunc(p.whole, func(r nodeResources) bool { return r.name == node }); i >= 0 {
		p.whole, p.free, p.lost = slices.Delete(p.whole, i, i+1), slices.Delete(p.free, i, i+1), append(p.lost, node)
	}
}

// Drop is Lose for a node that the job has given up.
func (p *Pool) Drop(node string) {
	p.Lose(node)
	p.dropped = append(p.dropped, node)
}

// shrink lowers the counts that a step has inherited from its job to what the job still has on nodes with the step's features.
func (p *Pool) shrink(shape *peer.StepShape) {
	if len(p.lost) == 0 && shape.Constraint == "" {
		return
	}
	features, _ := constraintOf(shape) // If that fails, so will the layout.
	usable := slices.DeleteFunc(slices.Clone(p.whole), func(r nodeResources) bool { return !r.meets(features) })
	if len(p.lost) == 0 && len(usable) == len(p.whole) {
		return
	}
	if shape.InheritsNodes {
		shape.MinNodes = min(shape.MinNodes, uint32(len(usable)))
	}
	if shape.InheritsTasks {
		var tasks uint32
		for _, r := range usable {
			tasks += r.tasks
		}
		shape.Tasks = min(shape.Tasks, max(tasks, shape.MinNodes, 1))
	}
}

var defaultBindings = map[rpc.DefaultBinding]peer.CpuBinding_Kind{
	rpc.DefaultBinding_DEFAULT_BINDING_NONE:    peer.CpuBinding_KIND_NONE,
	rpc.DefaultBinding_DEFAULT_BINDING_THREADS: peer.CpuBinding_KIND_THREADS,
	rpc.DefaultBinding_DEFAULT_BINDING_CORES:   peer.CpuBinding_KIND_CORES,
	rpc.DefaultBinding_DEFAULT_BINDING_SOCKETS: peer.CpuBinding_KIND_SOCKETS,
	rpc.DefaultBinding_DEFAULT_BINDING_LDOMS:   peer.CpuBinding_KIND_LDOMS,
}

// completed returns a shape with what it leaves to its job and its site filled in. The job's limits on the tasks of a core
// or a socket were for the job's own tasks, so a second shape may follow that does without them.
func (p *Pool) completed(asked *peer.StepShape) []*peer.StepShape {
	shape := proto.CloneOf(asked)
	if shape.Constraint == p.job.GetConstraint() {
		shape.Constraint = ""
	}
	p.shrink(shape)
	shape.ThreadsPerCore = cmp.Or(shape.ThreadsPerCore, p.job.GetThreadsPerCore())
	shape.FillNodes = cmp.Or(shape.FillNodes, new(p.site.GetFillNodes()))
	if kind, set := defaultBindings[p.site.GetBind()]; set && shape.GetCpuBinding().GetKind() == 0 {
		shape.CpuBinding = &peer.CpuBinding{Kind: kind, Verbose: shape.GetCpuBinding().GetVerbose()}
	}
	if p.site.GetFillSockets() && shape.SocketDistribution == 0 {
		shape.SocketDistribution = peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK
	}
	// GPUs that the job has only because it has whole nodes are not its steps' to hold.
	shape.Exclusive = shape.Exclusive && p.job.GetGpus()|p.job.GetGpusPerNode()|p.job.GetGpusPerTask()|p.job.GetGpusPerSocket() != 0

	limited := proto.CloneOf(shape)
	limited.TasksPerCore = cmp.Or(shape.TasksPerCore, cores.TasksPerCore(p.job, p.site))
	limited.TasksPerSocket = cmp.Or(shape.TasksPerSocket, p.job.GetTasksPerSocket())
	if limited.TasksPerCore == shape.TasksPerCore && limited.TasksPerSocket == shape.TasksPerSocket {
		return []*peer.StepShape{shape}
	}
	return []*peer.StepShape{limited, shape}
}

// explained adds a line to Slurm's words for a refusal, which says what the job has.
func (p *Pool) explained(err error, shape *peer.StepShape) error {
	const mostNamed = 4
	var has []string
	for _, r := range p.whole[:min(len(p.whole), mostNamed)] {
		var what string
		switch {
		case errors.Is(err, errNoCPUs):
			what = describeCPUs(r, shape)
		case errors.Is(err, errNoMemory):
			what = fmt.Sprint(r.memoryMB, " MiB")
		case errors.Is(err, errNoGPUs):
			what = describeGres(r)
		case errors.Is(err, errNoNodes) && shape.GetConstraint() != "":
			what = cmp.Or(strings.Join(r.features.GetNames(), "&"), "no feature")
		case errors.Is(err, errNoNodes):
			has = append(has, r.name)
			continue
		default:
			return err
		}
		has = append(has, what+" on "+r.name)
	}
	if len(p.whole) > mostNamed {
		has = append(has, fmt.Sprint(len(p.whole)-mostNamed, " more nodes"))
	}
	wants := ""
	if errors.Is(err, errNoCPUs) && shape.GetCpusPerTask() > 1 {
		wants = fmt.Sprintf("each task needs %d CPUs, and ", shape.GetCpusPerTask())
	}
	if errors.Is(err, errNoCPUs) && shape.GetMinCpusPerNode() > 1 {
		wants = fmt.Sprintf("each node needs %d CPUs, and ", shape.GetMinCpusPerNode())
	}
	if errors.Is(err, errNoNodes) && shape.GetConstraint() != "" {
		wants = fmt.Sprintf("the step needs nodes with %.80s, and ", shape.GetConstraint())
	}
	if errors.Is(err, errNoCPUs) && shape.GetThreadsPerCore() == 1 && p.job.GetThreadsPerCore() != 1 {
		wants = "the step uses one thread of each core, which its job did not ask for; " + wants
	}
	if len(p.dropped) > 0 {
		has = append(has, "and has given up "+hostlist.Compress(p.dropped))
	}
	if failed := slices.DeleteFunc(slices.Clone(p.lost), func(node string) bool { return slices.Contains(p.dropped, node) }); len(failed) > 0 {
		has = append(has, "and has lost "+hostlist.Compress(failed))
	}
	return fmt.Errorf("%w\n%sthe job has %s", err, wants, strings.Join(has, ", "))
}

// withTotals ends a refusal with a line that sums up the job.
func (p *Pool) withTotals(err error) error {
	return fmt.Errorf("%w\nin all the job has %s, %s", err, counted(len(p.whole), "node"), totalsOf(p.whole))
}

func totalsOf(nodes []nodeResources) string {
	var cpus, gpus int
	var memoryMB uint64
	for _, r := range nodes {
		cpus, gpus, memoryMB = cpus+int(r.cpus), gpus+len(r.gpus), memoryMB+r.memoryMB
	}
	return fmt.Sprintf("%s, %d MiB of memory and %s", counted(cpus, "CPU"), memoryMB, counted(gpus, "GPU"))
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func describeCPUs(r nodeResources, shape *peer.StepShape) string {
	text := counted(len(*r.outline), "CPU")
	if !r.packing(shape).Dense() {
		text = counted(r.outline.Cores(), "core")
	}
	if shape.GetTasksPerSocket() > 0 {
		text += " in " + counted(r.outline.Sockets(), "socket")
	}
	return text
}

// describeGres lists a node's GPUs and generic resources as --gres would.
func describeGres(r nodeResources) string {
	counts := map[string]uint64{}
	for _, gpu := range r.gpus {
		name := "gpu"
		if types := r.hardware.GetGpuTypes(); int(gpu) < len(types) && types[gpu] != "" {
			name += ":" + types[gpu]
		}
		counts[name]++
	}
	var items []string
	for _, some := range []map[string]uint64{counts, r.gres} {
		for name, count := range some {
			if count > 0 {
				items = append(items, fmt.Sprintf("%s:%d", name, count))
			}
		}
	}
	slices.Sort(items)
	return cmp.Or(strings.Join(items, ","), "no GPU or other generic resource")
}

// Return takes a step's share back.
func (p *Pool) Return(layout *peer.Layout) {
	p.each(layout, func(r *nodeResources, share *peer.Placement) { r.giveBack(share, layout.GetShape()) })
}

// each visits what is free on each node of a layout.
func (p *Pool) each(layout *peer.Layout, visit func(*nodeResources, *peer.Placement)) {
	shares := layout.GetNodes()
	if len(p.lost) > 0 {
		shares = slices.DeleteFunc(slices.Clone(shares), func(share *peer.Placement) bool { return slices.Contains(p.lost, share.GetNode()) })
	}
	for i := 0; i < len(p.free) && len(shares) > 0; i++ {
		if p.free[i].name == shares[0].GetNode() {
			visit(&p.free[i], shares[0])
			shares = shares[1:]
		}
	}
}

// Usable returns what a step may use. That is its Totals, plus the job's memory or GPUs on each node where it takes none.
func (p *Pool) Usable(layout *peer.Layout) *rpc.Totals {
	totals, shares := Totals(layout), layout.GetNodes()
	for _, r := range p.whole {
		if len(shares) == 0 || r.name != shares[0].GetNode() {
			continue
		}
		if shares[0].GetMemoryMb() == 0 {
			totals.MemoryMb += r.memoryMB
		}
		if len(shares[0].GetGpus()) == 0 && !layout.GetShape().GetNoGpus() {
			totals.Gpus += uint32(len(r.gpus))
		}
		shares = shares[1:]
	}
	return totals
}
