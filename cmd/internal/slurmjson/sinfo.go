package slurmjson

import (
	"slices"

	"github.com/quorate/quorate/cmd/internal/view"
)

// SinfoResponse lists groups of nodes that are alike. Only sinfo gives it, so Slurm's documents do not describe it.
type SinfoResponse struct {
	Sinfo List[NodeGroup] `json:"sinfo"`
	Envelope
}

// NodeGroup is nodes of one partition that are alike.
type NodeGroup struct {
	Port int `json:"port"`
	Node struct {
		State []string `json:"state"`
	} `json:"node"`
	Nodes struct {
		Counts
		Hostnames []string `json:"hostnames"`
		Addresses []string `json:"addresses"`
		Nodes     []string `json:"nodes"`
	} `json:"nodes"`
	CPUs struct {
		Counts
		Range
		Load    Range `json:"load"`
		PerNode struct {
			Max Number `json:"max"`
		} `json:"per_node"`
	} `json:"cpus"`
	Sockets Range `json:"sockets"`
	Cores   Range `json:"cores"`
	Threads Range `json:"threads"`
	Disk    Range `json:"disk"`
	Memory  struct {
		Range
		Free struct {
			Minimum Number `json:"minimum"`
			Maximum Number `json:"maximum"`
		} `json:"free"`
		Allocated uint64 `json:"allocated"`
	} `json:"memory"`
	Weight   Range `json:"weight"`
	Features struct {
		Total  string `json:"total"`
		Active string `json:"active"`
	} `json:"features"`
	Gres struct {
		Total string `json:"total"`
		Used  string `json:"used"`
	} `json:"gres"`
	Cluster string `json:"cluster"`
	Comment string `json:"comment"`
	Extra   string `json:"extra"`
	Reason  struct {
		Description string `json:"description"`
		Time        int64  `json:"time"`
		User        string `json:"user"`
	} `json:"reason"`
	Reservation string    `json:"reservation"`
	Partition   Partition `json:"partition"`
}

// Counts are of nodes or of their CPUs. Other counts those that are neither allocated nor in service.
type Counts struct {
	Allocated uint32 `json:"allocated"`
	Idle      uint32 `json:"idle"`
	Other     uint32 `json:"other"`
	Total     uint32 `json:"total"`
}

// Range is the lowest and the highest value of any node.
type Range struct {
	Minimum uint64 `json:"minimum"`
	Maximum uint64 `json:"maximum"`
}

// Sinfo returns the answer that lists those nodes of some partitions that pick picks. With eachNode, no two share a group.
func (e *Encoder) Sinfo(partitions []view.Partition, pick func(view.Node) bool, eachNode bool) *SinfoResponse {
	groups := func(yield func(NodeGroup) bool) {
		for _, p := range partitions {
			partition := e.partition(p)
			for _, nodes := range groupAlike(p.Members, pick, eachNode) {
				if !yield(nodeGroup(partition, nodes)) {
					return
				}
			}
		}
	}
	return &SinfoResponse{Sinfo: groups, Envelope: e.Envelope}
}

// likeness is what the nodes of a group agree in: all that a NodeGroup has one value for, and their hardware.
type likeness struct {
	name, states, features, gres, gresUsed, reason, markedBy, reservation, shape string
	comment, extra                                                               string
	port                                                                         int
	markTime                                                                     int64
	cpus, weight                                                                 uint32
	memory, allocatedMemory, disk                                                uint64
}

func groupAlike(nodes []view.Node, pick func(view.Node) bool, eachNode bool) (groups [][]view.Node) {
	indexes := map[likeness]int{}
	for _, n := range nodes {
		if !pick(n) {
			continue
		}
		h := n.GetHardware()
		key := likeness{
			states: commas(n.States()...), features: commas(n.GetFeatures()...), gres: n.Gres(), gresUsed: n.GresUsed(),
			reason: n.Mark().GetReason(), markedBy: markedBy(n), markTime: n.Mark().GetTime().GetSeconds(), reservation: n.GetReservation(),
			comment: n.GetNotes().GetComment(), extra: n.GetNotes().GetExtra(),
			shape: n.Shape(), port: port(n), cpus: h.GetCpus(), weight: n.GetWeight(),
			memory: h.GetMemoryMb(), allocatedMemory: n.GetAllocatedMemoryMb(), disk: h.GetTmpDiskMb(),
		}
		if eachNode {
			key.name = n.GetName()
		}
		i, found := indexes[key]
		if !found {
			i, indexes[key] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], n)
	}
	return groups
}

func nodeGroup(partition Partition, nodes []view.Node) NodeGroup {
	n, h := nodes[0], nodes[0].GetHardware()
	same := func(value uint32) Range { return Range{uint64(value), uint64(value)} }
	sockets, cores, threads := n.Layout()
	g := NodeGroup{
		Port: port(n), Sockets: same(sockets), Cores: same(cores), Threads: same(threads), Disk: Range{h.GetTmpDiskMb(), h.GetTmpDiskMb()},
		Weight: same(n.GetWeight()), Reservation: n.GetReservation(), Partition: partition,
	}
	g.Node.State, g.Comment, g.Extra = n.States(), n.GetNotes().GetComment(), n.GetNotes().GetExtra()
	g.Nodes.Counts, g.Nodes.Nodes = counts(view.CountNodes(nodes)), view.Each(nodes, view.Node.GetName)
	g.Nodes.Hostnames, g.Nodes.Addresses = g.Nodes.Nodes, view.Each(nodes, view.Node.Host)
	g.CPUs.Counts, g.CPUs.Range, g.CPUs.PerNode.Max = counts(view.CountCPUs(nodes)), same(h.GetCpus()), Infinite()
	g.Memory.Range, g.Memory.Allocated = Range{h.GetMemoryMb(), h.GetMemoryMb()}, n.GetAllocatedMemoryMb()
	g.Features.Total, g.Features.Active = commas(n.GetFeatures()...), commas(n.GetFeatures()...)
	g.Gres.Total, g.Gres.Used = orEmpty(n.Gres()), orEmpty(n.GresUsed())
	g.Reason.Description, g.Reason.Time, g.Reason.User = n.Mark().GetReason(), n.Mark().GetTime().GetSeconds(), markedBy(n)

	measured := slices.DeleteFunc(slices.Clone(nodes), func(n view.Node) bool { return n.GetLoad() == nil })
	if len(measured) > 0 {
		loads, free := view.Each(measured, cpuLoad), view.Each(measured, func(n view.Node) uint64 { return n.GetLoad().GetFreeMemoryMb() })
		g.CPUs.Load = Range{slices.Min(loads), slices.Max(loads)}
		g.Memory.Free.Minimum, g.Memory.Free.Maximum = Set(slices.Min(free)), Set(slices.Max(free))
	}
	return g
}

func counts(t view.Tally) Counts { return Counts{t.Allocated, t.Idle, t.Other, t.Total()} }
