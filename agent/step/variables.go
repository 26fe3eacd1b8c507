package step

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// Variables is a list of NAME=value, in which a later entry overrides an earlier one.
type Variables [][]byte

// Text gives each of the names a value.
func (v *Variables) Text(value string, names ...string) {
	for _, name := range names {
		*v = append(*v, []byte(name+"="+value))
	}
}

// Number gives each of the names a value.
func (v *Variables) Number(value uint64, names ...string) {
	v.Text(strconv.FormatUint(value, 10), names...)
}

// TextIf is Text, unless the value is empty.
func (v *Variables) TextIf(value string, names ...string) {
	if value != "" {
		v.Text(value, names...)
	}
}

// CountIf is Number, unless the value is zero.
func (v *Variables) CountIf(value uint32, names ...string) {
	if value != 0 {
		v.Number(uint64(value), names...)
	}
}

// The variables by which each vendor's libraries select GPUs. A job gets only its own vendor's: AMD's runtime
// applies CUDA_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL to what ROCR_VISIBLE_DEVICES has left, and some frameworks
// refuse to start if two are set.
const (
	NVIDIAVariable = "CUDA_VISIBLE_DEVICES"
	AMDVariable    = "ROCR_VISIBLE_DEVICES"
	IntelVariable  = "ZE_AFFINITY_MASK"
)

var deviceVariables = []string{NVIDIAVariable, AMDVariable, IntelVariable, "GPU_DEVICE_ORDINAL"}

// Devices tells GPU libraries to use these GPUs.
func (v *Variables) Devices(gpus []*wire.Gpu) {
	for _, name := range deviceVariables {
		var ordinals []uint32
		for _, gpu := range gpus {
			if gpu.GetVariable() == name {
				ordinals = append(ordinals, gpu.GetOrdinal())
			}
		}
		v.TextIf(List(ordinals), name)
	}
}

// Superseded returns the variables that a job with these GPUs must not take from its submitter.
func Superseded(gpus []*wire.Gpu) []string {
	if len(gpus) == 0 {
		return nil
	}
	return deviceVariables
}

// Inherited returns an environment less these names, and less the GPUs of any job that it came from.
func Inherited(environment [][]byte, dropped ...string) Variables {
	if slices.ContainsFunc(environment, func(entry []byte) bool { return bytes.HasPrefix(entry, []byte("SLURM_JOB_GPUS=")) }) {
		dropped = slices.Concat(dropped, deviceVariables, []string{"SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"})
	}
	return slices.DeleteFunc(slices.Clone(environment), func(entry []byte) bool {
		name, _, _ := bytes.Cut(entry, []byte("="))
		return slices.Contains(dropped, string(name))
	})
}

// Strings returns the list with each name once.
func (v Variables) Strings() []string {
	var environment []string
	places := map[string]int{}
	for _, raw := range v {
		entry := string(raw)
		name, _, _ := strings.Cut(entry, "=")
		if place, ok := places[name]; ok {
			environment[place] = entry
		} else {
			places[name] = len(environment)
			environment = append(environment, entry)
		}
	}
	return environment
}

// List joins numbers with commas.
func List(numbers []uint32) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.FormatUint(uint64(number), 10)
	}
	return strings.Join(words, ",")
}

// PerNode writes a count for each node in Slurm's way: 2(x3),1.
func PerNode[Node any](nodes []Node, count func(Node) uint32) string {
	var runs []string
	for start, end := 0, 0; start < len(nodes); start = end {
		value := count(nodes[start])
		for end < len(nodes) && count(nodes[end]) == value {
			end++
		}
		run := strconv.FormatUint(uint64(value), 10)
		if end-start > 1 {
			run += fmt.Sprintf("(x%d)", end-start)
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ",")
}

// StepVariables returns what all of a step's tasks on this task's node are told.
func (t Task) StepVariables() (v Variables) {
	layout, here, totals := t.Layout, t.placement(), Totals(t.Layout)
	v.Number(uint64(layout.GetStep()), "SLURM_STEP_ID", "SLURM_STEPID")
	v.Text(Nodes(layout), "SLURM_STEP_NODELIST")
	v.Number(uint64(totals.GetNodes()), "SLURM_STEP_NUM_NODES", "SLURM_NNODES")
	v.Number(uint64(totals.GetTasks()), "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS")
	v.Text(PerNode(layout.GetNodes(), func(p *peer.Placement) uint32 { return uint32(len(p.GetRanks())) }),
		"SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE")
	v.Text(map[bool]string{false: "block", true: "cyclic"}[layout.GetShape().GetCyclic()], "SLURM_DISTRIBUTION")
	v.CountIf(layout.GetShape().GetCpusPerTask(), "SLURM_CPUS_PER_TASK")
	v.Number(uint64(t.NodeIndex), "SLURM_NODEID")
	v.Number(uint64(here.GetCpus()), "SLURM_CPUS_ON_NODE")
	v.Text(List(here.GetRanks()), "SLURM_GTIDS")
	v.TextIf(List(here.GetGpus()), "SLURM_STEP_GPUS")
	v.CountIf(uint32(len(here.GetGpus())), "SLURM_GPUS_ON_NODE")
	return v
}

// OwnVariables returns what this task alone is told, given its job's GPUs on the node.
func (t Task) OwnVariables(ofJob []*wire.Gpu) (v Variables) {
	v.Number(uint64(t.Rank()), "SLURM_PROCID")
	v.Number(uint64(t.Local), "SLURM_LOCALID")
	gpus := t.placement().GetGpus()
	if each := int(t.Layout.GetShape().GetGpusPerTask()); each > 0 && (t.Local+1)*each <= len(gpus) {
		gpus = gpus[t.Local*each:][:each]
	}
	v.Devices(slices.DeleteFunc(slices.Clone(ofJob), func(gpu *wire.Gpu) bool {
		return len(gpus) > 0 && !slices.Contains(gpus, gpu.GetIndex()) // A step that takes none sees all of the job's.
	}))
	return v
}
