package layout

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// Layout is the nodes with what they offer, and the partitions.
type Layout struct {
	Config     *rpc.Config
	Machines   []*Machine   // every node that has joined or is configured, in natural order
	Partitions []*Partition // in the order of the document
	byName     map[string]*Machine
}

// Machine is a node as jobs see it: what it detected, amended by the configuration.
type Machine struct {
	Name     string
	Index    int           // its place in Layout.Machines
	Hardware *rpc.Hardware // without CPUs if the node has never joined and none are configured
	Declared *rpc.Hardware // what the configuration says that it must have; nil if it has no entry for the node
	Features []string
	Weight   uint32
	GPUFiles []string    // the device file of each GPU, or ""; empty unless the configuration gives the GPUs
	Joined   bool        // its agent has connected at least once
	Power    *PowerTerms // nil unless power saving applies to it

	detected    *rpc.Hardware   // from which Hardware was worked out
	entry       *rpc.NodeConfig // all of the configuration's entries for the node in one; nil if there is none
	defaultUnit rpc.CpuUnit
}

// Partition is a configured partition and its members.
type Partition struct {
	*rpc.PartitionConfig
	Machines []*Machine // in natural order
}

// Machine returns the node of this name, or nil.
func (l *Layout) Machine(name string) *Machine { return l.byName[name] }

// Partition returns the partition of this name, the default one for "", or nil.
func (l *Layout) Partition(name string) *Partition {
	for _, partition := range l.Partitions {
		if partition.Name == name || name == "" && partition.Default {
			return partition
		}
	}
	return nil
}

// Has reports whether the machine is in the partition.
func (p *Partition) Has(machine *Machine) bool {
	_, found := slices.BinarySearchFunc(p.Machines, machine, compareMachines)
	return found
}

func compareMachines(a, b *Machine) int { return cmp.Compare(a.Index, b.Index) }

// Build returns the layout of a configuration, given the name and the detected hardware of each node that has joined.
func Build(config *rpc.Config, joined iter.Seq2[string, *rpc.Hardware]) *Layout {
	l := &Layout{Config: config, byName: map[string]*Machine{}}
	for name, hardware := range joined {
		machine := l.add(name)
		machine.detected, machine.Joined = hardware, true
	}
	for _, entry := range l.Config.GetNodes() {
		for _, name := range Expand(entry.Names) {
			l.add(name).amend(entry)
		}
	}
	for _, entry := range config.GetPartitions() {
		partition := &Partition{PartitionConfig: entry}
		for _, name := range Expand(entry.Nodes) {
			partition.Machines = append(partition.Machines, l.add(name))
		}
		l.Partitions = append(l.Partitions, partition)
	}
	for _, name := range Expand(config.GetPower().GetNodes()) {
		l.add(name)
	}

	l.Machines = slices.SortedFunc(maps.Values(l.byName), func(a, b *Machine) int { return hostlist.Compare(a.Name, b.Name) })
	for i, machine := range l.Machines {
		machine.Index, machine.defaultUnit = i, config.GetCpus().GetUnit()
		machine.Hardware = machine.Offer(machine.detected)
	}
	for _, partition := range l.Partitions {
		if partition.Nodes == "" {
			partition.Machines = l.Machines
			continue
		}
		slices.SortFunc(partition.Machines, compareMachines)
		partition.Machines = slices.Compact(partition.Machines)
	}
	l.applyPower()
	return l
}

func (l *Layout) add(name string) *Machine {
	if l.byName[name] == nil {
		l.byName[name] = &Machine{Name: name, Weight: 1}
	}
	return l.byName[name]
}

// Expand expands a host list that the leader validated before it was logged.
func Expand(list string) []string {
	names, err := hostlist.Expand(list)
	if err != nil {
		panic(fmt.Sprintf("layout: the log holds an invalid host list: %v", err))
	}
	return names
}
