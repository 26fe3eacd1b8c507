package sreport

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// A resource is a TRES by Slurm's name. Memory is in MiB.
type resource string

const (
	cpu, memory, node, billing, gpu resource = "cpu", "mem", "node", "billing", "gres/gpu"

	gpuTypePrefix, licensePrefix = "gres/gpu:", "license/"
)

// common is the resources that every cluster has.
var common = []resource{cpu, memory, node, billing, gpu}

const resourceChoices = "cpu, mem, node, billing, gres/gpu, gres/gpu:TYPE, license/NAME or ALL"

func parseResources(list string) ([]resource, error) {
	if strings.EqualFold(list, "all") {
		return common, nil
	}
	var resources []resource
	for name := range strings.SplitSeq(list, ",") {
		r := resource(strings.ToLower(name))
		if !slices.Contains(common, r) && r.gpuType() == "" && r.license() == "" {
			return nil, fmt.Errorf("%.40q is not one of %s", name, resourceChoices)
		}
		resources = append(resources, r)
	}
	return resources, nil
}

func (r resource) after(prefix string) string {
	if rest, has := strings.CutPrefix(string(r), prefix); has {
		return rest
	}
	return ""
}

func (r resource) gpuType() string { return r.after(gpuTypePrefix) }
func (r resource) license() string { return r.after(licensePrefix) }

// of returns how much of the resource some totals have, if they tell.
func (r resource) of(t *rpc.Totals) float64 {
	switch r {
	case cpu:
		return float64(t.GetCpus())
	case memory:
		return float64(t.GetMemoryMb())
	case node:
		return float64(t.GetNodes())
	case gpu:
		return float64(t.GetGpus())
	}
	return 0
}

func (r resource) seats(licenses []*rpc.License) (seats float64) {
	for _, license := range licenses {
		if strings.EqualFold(license.GetName(), r.license()) {
			seats += float64(license.GetCount())
		}
	}
	return seats
}

// site is the cluster as it is now. The history does not record the types of a node's GPUs, the weights of billing or the seats of
// licences, so the past is measured by these.
type site struct {
	config *rpc.Config
	nodes  map[string]view.Node // nil until they are needed
}

func (s *command) fetchNodes(ctx context.Context) error {
	if s.site.nodes != nil {
		return nil
	}
	nodes, err := view.Nodes(ctx, s.Console)
	s.site.nodes = map[string]view.Node{}
	for _, n := range nodes {
		s.site.nodes[n.GetName()] = n
	}
	return err
}

// heldOn returns how much of a resource a run held on one of its nodes. What belongs to no node is divided among them.
func (s site) heldOn(r resource, run view.Run, held *rpc.Allocation) float64 {
	switch nodes := float64(len(run.Attempt.GetAllocations())); {
	case r == billing:
		return float64(run.Attempt.GetBillingThousandths()) / 1000 / nodes
	case r.license() != "":
		return r.seats(run.Resources().GetLicenses()) / nodes
	case r.gpuType() == "":
		return r.of(&rpc.Totals{Nodes: 1, Cpus: held.GetCpus(), MemoryMb: held.GetMemoryMb(), Gpus: uint32(len(held.GetGpuIndexes()))})
	}
	for _, typed := range run.Attempt.GetTypedGpus() {
		if strings.EqualFold(typed.GetName(), string(r)) {
			return float64(typed.GetCount()) / float64(len(run.Attempt.GetAllocations()))
		}
	}
	return 0
}

// held returns how much of a resource a run held in all.
func (s site) held(r resource, run view.Run) (amount float64) {
	for _, held := range run.Attempt.GetAllocations() {
		amount += s.heldOn(r, run, held)
	}
	return amount
}

// wanted returns how much of a resource a run waited for.
func (s site) wanted(r resource, run view.Run) float64 {
	if run.Attempt != nil {
		return s.held(r, run)
	}
	if kind := r.gpuType(); kind != "" && strings.EqualFold(kind, run.Resources().GetGpuType()) {
		r = gpu
	}
	return (r.of(run.GetTotals()) + r.seats(run.Resources().GetLicenses())) * float64(max(taskset.Count(run.GetArray().GetTasks()), 1))
}

// offered returns how much of a resource a node offered. Its billing is that of the dearest of its partitions.
func (s site) offered(r resource, n *rpc.NodePeriod) (amount float64) {
	now, size := s.nodes[n.GetName()], n.GetSize()
	switch {
	case r == billing:
		for _, partition := range s.config.GetPartitions() {
			if slices.Contains(now.GetPartitions(), partition.GetName()) || now.Node == nil && partition.GetDefault() {
				amount = max(amount, partition.GetBilling().Of(cpu.of(size), memory.of(size), gpu.of(size)))
			}
		}
	case r.gpuType() != "":
		for _, kind := range now.GetHardware().GetGpuTypes() {
			if strings.EqualFold(kind, r.gpuType()) && amount < gpu.of(size) {
				amount++
			}
		}
	default:
		amount = r.of(size)
	}
	return amount
}
