package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// Node is a compute node.
type Node struct{ *rpc.Node }

// Busy reports whether a job holds some of the node.
func (n Node) Busy() bool { return n.GetAllocatedCpus() > 0 || n.GetCompleting() }

// InService reports whether the node takes new jobs, now or once it has been woken.
func (n Node) InService() bool { return n.GetDrain() == nil && n.GetDown() == nil && !n.Silent() }

// Sleeping reports whether the node is powering down, powered down or powering up.
func (n Node) Sleeping() bool {
	return n.GetPower().GetStage() != rpc.PowerStage_POWER_STAGE_UNSPECIFIED
}

// Silent reports whether the node does not respond although it should.
func (n Node) Silent() bool { return !n.GetResponding() && !n.Sleeping() }

func (n Node) powerDownRequested() bool {
	request := n.GetPower().GetRequest()
	return request == rpc.PowerRequest_POWER_REQUEST_DOWN || request == rpc.PowerRequest_POWER_REQUEST_DOWN_ASAP
}

// powerMarks has the mark that sinfo gives to each stage in which a node sleeps.
var powerMarks = map[rpc.PowerStage]string{
	rpc.PowerStage_POWER_STAGE_POWERING_DOWN: "%", rpc.PowerStage_POWER_STAGE_POWERED_DOWN: "~", rpc.PowerStage_POWER_STAGE_POWERING_UP: "#",
}

func (n Node) rebooting() bool { return n.GetReboot().GetIssueTime() != nil }

// States returns Slurm's base state for the node, and then its flags: IDLE, DRAIN.
func (n Node) States() []string {
	states := []string{"IDLE"}
	allocated := n.GetAllocatedCpus()
	switch {
	case n.GetDown() != nil:
		states[0] = "DOWN"
	case n.GetAgent() == nil && !n.Sleeping():
		states[0] = "UNKNOWN"
	case allocated > 0 && allocated >= n.GetHardware().GetCpus():
		states[0] = "ALLOCATED"
	case allocated > 0:
		states[0] = "MIXED"
	}
	flag := func(name string, set bool) {
		if set {
			states = append(states, name)
		}
	}
	flag("COMPLETING", n.GetCompleting())
	flag("DRAIN", n.GetDrain() != nil)
	flag("MAINTENANCE", n.GetMaintenance())
	flag("POWER_DOWN", n.powerDownRequested())
	flag("POWER_UP", n.GetPower().GetRequest() == rpc.PowerRequest_POWER_REQUEST_UP)
	flag(strings.TrimPrefix(n.GetPower().GetStage().String(), "POWER_STAGE_"), n.Sleeping())
	flag("REBOOT_REQUESTED", n.GetReboot() != nil && !n.rebooting())
	flag("REBOOT_ISSUED", n.rebooting())
	flag("RESERVED", n.GetReservation() != "")
	flag("NOT_RESPONDING", n.Silent())
	return states
}

// Condition is the one word that sinfo has for a node.
type Condition struct {
	Short, Long string
	Rank        int64 // sinfo lists the highest first
}

// Condition returns the node's word. It ends in ^ if the node is rebooting, in @ if it is going to, in %, ~ or # if
// it is powering down, powered down or powering up, in ! if it is to power down, or else in * if it is not responding.
func (n Node) Condition() Condition {
	var c Condition
	base := n.States()[0]
	switch {
	case n.GetDrain() != nil && n.Busy():
		c = Condition{"drng", "draining", 8}
	case n.GetDrain() != nil:
		c = Condition{"drain", "drained", 7}
	case base == "DOWN":
		c = Condition{"down", "down", 2}
	case n.GetCompleting():
		c = Condition{"comp", "completing", 9}
	case base == "MIXED":
		c = Condition{"mix", "mixed", 5}
	case base == "ALLOCATED":
		c = Condition{"alloc", "allocated", 4}
	case n.GetMaintenance():
		c = Condition{"maint", "maint", 30}
	case n.GetReservation() != "":
		c = Condition{"resv", "reserved", 6}
	case base == "UNKNOWN":
		c = Condition{"unk", "unknown", 1}
	default:
		c = Condition{"idle", "idle", 3}
	}
	switch {
	case n.rebooting():
		c = Condition{"boot^", "reboot^", 60}
	case n.GetReboot() != nil:
		c = Condition{c.Short + "@", c.Long + "@", c.Rank + 20}
	case n.Sleeping():
		stage := n.GetPower().GetStage()
		c = Condition{c.Short + powerMarks[stage], c.Long + powerMarks[stage], c.Rank + 100*int64(stage)}
	case n.powerDownRequested():
		c = Condition{c.Short + "!", c.Long + "!", c.Rank + 400}
	case !n.GetResponding():
		c = Condition{c.Short + "*", c.Long + "*", c.Rank + 10}
	}
	return c
}

// Mark returns why the node is out of service, or nil.
func (n Node) Mark() *rpc.NodeMark {
	if down := n.GetDown(); down.GetActor() != "" || n.GetDrain() == nil {
		return down
	}
	return n.GetDrain()
}

// Actor returns who took the node out of service.
func (n Node) Actor() string {
	if n.Mark() == nil {
		return "Unknown"
	}
	return cmp.Or(n.Mark().GetActor(), "quorate")
}

// Host returns the host part of the agent's address, or the node's name if it has never joined.
func (n Node) Host() string {
	address := n.GetAgent().GetAddress()
	return cmp.Or(strings.Trim(address[:max(strings.LastIndexByte(address, ':'), 0)], "[]"), n.GetName())
}

// Billing returns what the whole node costs each second in the dearest of its partitions, in thousandths. It is not known
// if the node is in none that the caller may see.
func (n Node) Billing(config *rpc.Config) (dearest uint64, known bool) {
	whole := Partition{Members: []Node{n}}.Totals()
	for _, partition := range config.GetPartitions() {
		if slices.Contains(n.GetPartitions(), partition.GetName()) {
			dearest, known = max(dearest, partition.GetBilling().OfTotals(whole)), true
		}
	}
	return dearest, known
}

// TRES lists what the node offers to jobs, as in cpu=8,mem=16G,billing=8.
func (n Node) TRES(style *Style, config *rpc.Config) string {
	h := n.GetHardware()
	text := fmt.Sprintf("cpu=%d,mem=%s", h.GetCpus(), style.Size(h.GetMemoryMb()))
	if billing, known := n.Billing(config); known {
		text += fmt.Sprint(",billing=", billing/1000)
	}
	return text + gpuTRES(len(h.GetGpuTypes()))
}

// AllocatedTRES lists what jobs hold of it, or returns "" if they hold nothing.
func (n Node) AllocatedTRES(style *Style) string {
	if n.GetAllocatedCpus() == 0 {
		return ""
	}
	return fmt.Sprintf("cpu=%d,mem=%s%s", n.GetAllocatedCpus(), style.Size(n.GetAllocatedMemoryMb()), gpuTRES(len(n.GetAllocatedGpuIndexes())))
}

func gpuTRES(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprint(",gres/gpu=", count)
}

// Names returns the host list of some nodes.
func Names(nodes []Node) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.GetName()
	}
	return hostlist.Compress(names)
}

// Partition is a partition and its nodes.
type Partition struct {
	*rpc.PartitionConfig
	Members []Node
}

// Partitions returns the partitions in the order of the configuration.
func Partitions(config *rpc.Config, nodes []Node) []Partition {
	members := map[string][]Node{}
	for _, node := range nodes {
		for _, name := range node.GetPartitions() {
			members[name] = append(members[name], node)
		}
	}
	var partitions []Partition
	for _, partition := range config.GetPartitions() {
		partitions = append(partitions, Partition{partition, members[partition.GetName()]})
	}
	return partitions
}

// Totals sums the partition's hardware.
func (p Partition) Totals() *rpc.Totals {
	t := &rpc.Totals{Nodes: uint32(len(p.Members))}
	for _, node := range p.Members {
		h := node.GetHardware()
		t.Cpus, t.MemoryMb, t.Gpus = t.Cpus+h.GetCpus(), t.MemoryMb+h.GetMemoryMb(), t.Gpus+uint32(len(h.GetGpuTypes()))
	}
	return t
}

// Limit returns the longest time limit, or Unlimited.
func (p Partition) Limit() time.Duration { return cmp.Or(p.GetMaxTime().AsDuration(), Unlimited) }

// DefaultLimit returns the time limit of a job that names none, or Unlimited.
func (p Partition) DefaultLimit() time.Duration {
	return cmp.Or(p.GetDefaultTime().AsDuration(), p.Limit())
}

// State returns UP, DOWN, DRAIN or INACTIVE.
func (p Partition) State() string {
	return strings.TrimPrefix(cmp.Or(p.GetState(), rpc.PartitionState_PARTITION_STATE_UP).String(), "PARTITION_STATE_")
}

// PreemptMode returns OFF, REQUEUE or CANCEL.
func (p Partition) PreemptMode() string {
	return strings.TrimPrefix(cmp.Or(p.GetPreempt(), rpc.PreemptMode_PREEMPT_MODE_OFF).String(), "PREEMPT_MODE_")
}

// OverSubscribe returns Slurm's word for how the partition's jobs share nodes.
func (p Partition) OverSubscribe() string {
	if p.GetExclusive() {
		return "EXCLUSIVE"
	}
	return "NO"
}

// JobDefaults lists what a job gets for each GPU, as in DefCpuPerGPU=4, or returns "".
func (p Partition) JobDefaults() string {
	var items []string
	if cpus := p.GetDefaultCpusPerGpu(); cpus > 0 {
		items = append(items, fmt.Sprint("DefCpuPerGPU=", cpus))
	}
	if memory := p.GetDefaultMemoryPerGpu(); memory > 0 {
		items = append(items, fmt.Sprint("DefMemPerGPU=", memory))
	}
	return strings.Join(items, ",")
}

// BillingWeights lists what each resource costs, or returns "" if that is not set.
func (p Partition) BillingWeights() string {
	w := p.GetBilling()
	if w == nil {
		return ""
	}
	return fmt.Sprintf("CPU=%g,Mem=%gG,GRES/gpu=%g", w.GetCpu(), w.GetMemory(), w.GetGpu())
}
