package notation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

// Distribution is the value of --distribution. The zero value asks for every default.
type Distribution struct {
	// Text is the value as a job's steps get it, without the size of a plane.
	Text           string
	Nodes          NodeDistribution
	PlaneSize      uint32 // zero if plane came without it
	Sockets, Cores peer.CpuDistribution
	// FillNodes is set by Pack and NoPack.
	FillNodes *bool
}

// NodeDistribution is how ranks go to nodes.
type NodeDistribution int

// The methods, each named as in --distribution.
const (
	Block NodeDistribution = iota
	Cyclic
	Plane
	Arbitrary
)

var (
	nodeDistributions = map[string]NodeDistribution{"*": Block, "": Block, "block": Block, "cyclic": Cyclic, "plane": Plane, "arbitrary": Arbitrary}
	cpuDistributions  = map[string]peer.CpuDistribution{
		"*": peer.CpuDistribution_CPU_DISTRIBUTION_UNSPECIFIED, "block": peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK,
		"cyclic": peer.CpuDistribution_CPU_DISTRIBUTION_CYCLIC, "fcyclic": peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC,
	}
)

// ParseDistribution reads NODES[:SOCKETS[:CORES]][,Pack|NoPack].
func ParseDistribution(value string) (d Distribution, err error) {
	if value == "" {
		return d, errors.New("the distribution is empty")
	}
	d.Text = strings.ToLower(value)
	methods, packing, packs := strings.Cut(d.Text, ",")
	if methods == "pack" || methods == "nopack" {
		methods, packing, packs = "", d.Text, true
	}
	if packs && packing != "pack" && packing != "nopack" {
		return d, fmt.Errorf("%.40q is neither Pack nor NoPack", packing)
	} else if packs {
		d.FillNodes = new(packing == "pack")
	}
	if size, sized := strings.CutPrefix(methods, "plane="); sized {
		d.Text, d.Nodes = "plane", Plane
		d.PlaneSize, err = ParsePlaneSize(size)
		return d, err
	}
	levels := strings.Split(methods, ":")
	var known bool
	if d.Nodes, known = nodeDistributions[levels[0]]; !known {
		return d, fmt.Errorf("%.40q is not one of block, cyclic, plane=SIZE and arbitrary", levels[0])
	}
	if len(levels) > 3 {
		return d, fmt.Errorf("%.40q has more levels than nodes, sockets and cores", value)
	}
	for i, level := range levels[1:] {
		if *[]*peer.CpuDistribution{&d.Sockets, &d.Cores}[i], known = cpuDistributions[level]; !known {
			return d, fmt.Errorf("%.40q is not one of block, cyclic, fcyclic and *", level)
		}
	}
	return d, nil
}

// ParsePlaneSize reads how many ranks a node gets at a time.
func ParsePlaneSize(s string) (uint32, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%.40q is not the size of a plane, such as plane=2", s)
	}
	return uint32(n), nil
}
