package request

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Hint is the value of --hint, or empty.
type Hint string

// The hints.
const (
	ComputeBound  Hint = "compute_bound"
	MemoryBound   Hint = "memory_bound"
	Multithread   Hint = "multithread"
	NoMultithread Hint = "nomultithread"
)

// ParseHint reads the value of --hint.
func ParseHint(s string) (Hint, error) {
	switch hint := Hint(strings.ToLower(s)); hint {
	case ComputeBound, MemoryBound, Multithread, NoMultithread:
		return hint, nil
	}
	return "", fmt.Errorf("%.40q is not one of %s, %s, %s, %s", s, ComputeBound, MemoryBound, Multithread, NoMultithread)
}

// resolveCores applies the hint, and what else decides how the job lies on cores and sockets. It warns of a hint that
// other options contradict.
func resolveCores(o *Options, res *rpc.Resources) (warnings []string) {
	switch {
	case o.Hint == "" || o.Hint == Multithread:
	case res.ThreadsPerCore > 1 || res.TasksPerCore > 1:
		warnings = append(warnings, fmt.Sprintf("--hint=%s is overruled by the number of threads or tasks for each core", o.Hint))
	default:
		res.ThreadsPerCore = 1
	}
	sockets := o.Distribution.Sockets
	res.SpreadOverSockets = o.Hint == MemoryBound ||
		sockets == peer.CpuDistribution_CPU_DISTRIBUTION_CYCLIC || sockets == peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC

	// As in Slurm, a whole shape without a number of tasks means a task for each thread.
	threads := min(uint64(res.SocketsPerNode)*uint64(res.CoresPerSocket), math.MaxInt32) * uint64(o.Resources.ThreadsPerCore)
	if threads > 0 && res.Tasks|res.TasksPerNode == 0 && res.MaxNodes <= res.MinNodes {
		res.TasksPerNode = uint32(min(max(1, threads/uint64(max(1, res.CpusPerTask))), math.MaxInt32))
	}
	return warnings
}

// RankNodes returns the node of each rank, or nil unless the distribution is arbitrary and there is a list.
func (o *Options) RankNodes() ([]string, error) {
	list := o.HostFile
	if o.Resources.RequiredNodes != "" {
		list = ""
	}
	if o.Distribution.Nodes == notation.Arbitrary {
		list = cmp.Or(o.Resources.RequiredNodes, o.HostFile, o.JobRankNodes)
	}
	names, err := hostlist.Expand(list)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	tasks := cmp.Or(int(o.Resources.Tasks), len(names))
	if tasks > len(names) {
		return nil, fmt.Errorf("the list of nodes for an arbitrary distribution has %d entries, and there are %d tasks", len(names), tasks)
	}
	return names[:tasks], nil
}

// resolveRankNodes has a job with an arbitrary distribution ask for just the tasks that each node is listed for.
func resolveRankNodes(names []string, res *rpc.Resources) error {
	if names == nil {
		return nil
	}
	var nodes []string
	places := map[string]int{}
	for _, name := range names {
		if _, seen := places[name]; !seen {
			places[name], nodes, res.RequiredNodeTasks = len(nodes), append(nodes, name), append(res.RequiredNodeTasks, 0)
		}
		res.RequiredNodeTasks[places[name]]++
	}
	if int(res.MinNodes) > len(nodes) {
		return fmt.Errorf("the list of nodes for an arbitrary distribution has %d different ones, and --nodes asks for %d", len(nodes), res.MinNodes)
	}
	res.RequiredNodes, res.Tasks, res.TasksPerNode = hostlist.Compress(nodes), uint32(len(names)), 0
	return nil
}

// stepDefaults returns the variables, as NAME and value, by which a job's options reach its steps.
func stepDefaults(o *Options, rankNodes []string) (variables [][2]string, err error) {
	add := func(name, value string) {
		if value != "" && value != "0" {
			variables = append(variables, [2]string{name, value})
		}
	}
	distribution := o.Distribution.Text
	if rankNodes != nil {
		distribution = "arbitrary"
		add("SLURM_ARBITRARY_NODELIST", hostlist.Compress(rankNodes))
	}
	add("SLURM_DISTRIBUTION", distribution)
	if o.Distribution.Nodes == notation.Plane {
		if o.PlaneSize() == 0 {
			return nil, errors.New("a distribution by planes needs their size, as in plane=2")
		}
		add("SLURM_DIST_PLANESIZE", fmt.Sprint(o.PlaneSize()))
	}
	add("SLURM_MEM_BIND", o.MemoryBindingText)
	add("SLURM_GPU_BIND", o.GPUBindingText)
	add("SLURM_NTASKS_PER_GPU", fmt.Sprint(o.TasksPerGPU))
	if o.Resources.Overcommit {
		add("SLURM_OVERCOMMIT", "1")
	}
	return variables, nil
}

// PlaneSize returns how many ranks a node gets at a time, or zero unless they go by planes.
func (o *Options) PlaneSize() uint32 {
	if o.Distribution.Nodes != notation.Plane {
		return 0
	}
	return cmp.Or(o.Distribution.PlaneSize, o.DefaultPlaneSize)
}
