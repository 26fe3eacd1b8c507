package view

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// Layout returns the node's sockets, the cores in each, and the threads in each core. The cores include those that are kept
// for the system. If the sockets differ, it is their mean, rounded up.
func (n Node) Layout() (sockets, cores, threads uint32) {
	h := n.GetHardware()
	sockets, threads = max(h.GetSockets(), 1), max(h.GetThreadsPerCore(), 1)
	if offered := n.offeredCores(); offered > 0 {
		return sockets, (offered + h.GetReservedCores() + sockets - 1) / sockets, threads
	}
	if n.TotalCPUs()%(sockets*threads) != 0 { // the count of CPUs was overridden
		sockets, threads = 1, 1
	}
	return sockets, n.TotalCPUs() / sockets / threads, threads
}

// offeredCores returns zero if the node's shape is not known.
func (n Node) offeredCores() (cores uint32) {
	for _, count := range n.GetHardware().GetSocketCores() {
		cores += count
	}
	return cores
}

// TotalCPUs returns the CPUs that jobs can get, and those of the cores that are kept for the system.
func (n Node) TotalCPUs() uint32 {
	h := n.GetHardware()
	perCore := max(h.GetThreadsPerCore(), 1)
	if cores := n.offeredCores(); cores > 0 {
		perCore = h.GetCpus() / cores
	}
	return h.GetCpus() + h.GetReservedCores()*perCore
}

// Shape writes the sockets, cores and threads as S:C:T.
func (n Node) Shape() string {
	sockets, cores, threads := n.Layout()
	return fmt.Sprintf("%d:%d:%d", sockets, cores, threads)
}

// CPULoad returns the host's load average, or N/A.
func (n Node) CPULoad() string {
	if n.GetLoad() == nil {
		return "N/A"
	}
	return strconv.FormatFloat(n.GetLoad().GetCpuLoad(), 'f', 2, 64)
}

// FreeMemory returns the MiB that programs on the host could still get, or N/A.
func (n Node) FreeMemory() string {
	if n.GetLoad() == nil {
		return "N/A"
	}
	return strconv.FormatUint(n.GetLoad().GetFreeMemoryMb(), 10)
}

// Gres lists the node's GPUs by type with the sockets that they are near, and then its other counted resources, as in
// gpu:a100:2(S:0),scratch:10G.
func (n Node) Gres() string {
	h := n.GetHardware()
	var items []string
	for _, model := range n.gpuModels() {
		indexes := n.gpusOfModel(model)
		items = append(items, gres(model, uint64(len(indexes)))+n.nearSockets(indexes))
	}
	for _, other := range h.GetGres() {
		items = append(items, gresName(other)+":"+units.FormatCount(other.GetCount()))
	}
	return OrNull(strings.Join(items, ","))
}

// GresUsed lists what jobs hold of the same, as in gpu:a100:1(IDX:0),scratch:1024. As in Slurm, only GPUs that have a type show
// their indexes, and counts have no suffix.
func (n Node) GresUsed() string {
	var items []string
	for _, model := range n.gpuModels() {
		held := slices.DeleteFunc(n.gpusOfModel(model), func(index uint32) bool { return !slices.Contains(n.GetAllocatedGpuIndexes(), index) })
		item := gres(model, uint64(len(held)))
		if model != "" {
			item += "(IDX:" + cmp.Or(idlist.Format(held), "N/A") + ")"
		}
		items = append(items, item)
	}
	for _, other := range n.GetHardware().GetGres() {
		var count uint64
		for _, held := range n.GetAllocatedGres() {
			if gresName(held) == gresName(other) {
				count += held.GetCount()
			}
		}
		items = append(items, gresName(other)+":"+strconv.FormatUint(count, 10))
	}
	return OrNull(strings.Join(items, ","))
}

// GresHeld lists what a job holds of the same on one node, as in gpu:a100:2(IDX:0-1). If the node's hardware is not known, the GPUs
// have the type that the job asked for.
func (j Job) GresHeld(held *rpc.Allocation, hardware *rpc.Hardware) string {
	var models, items []string
	byModel := map[string][]uint32{}
	for _, index := range held.GetGpuIndexes() {
		model := j.Resources().GetGpuType()
		if types := hardware.GetGpuTypes(); int(index) < len(types) {
			model = types[index]
		}
		if byModel[model] == nil {
			models = append(models, model)
		}
		byModel[model] = append(byModel[model], index)
	}
	for _, model := range models {
		items = append(items, gres(model, uint64(len(byModel[model])))+"(IDX:"+idlist.Format(byModel[model])+")")
	}
	for _, other := range held.GetGres() {
		items = append(items, gresName(other)+":"+strconv.FormatUint(other.GetCount(), 10))
	}
	return strings.Join(items, ",")
}

func gresName(resource *rpc.GenericResource) string {
	return strings.TrimSuffix(resource.GetName()+":"+resource.GetType(), ":")
}

// gpuModels returns each type of GPU once, in order of index.
func (n Node) gpuModels() (models []string) {
	for _, model := range n.GetHardware().GetGpuTypes() {
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models
}

func (n Node) gpusOfModel(model string) (indexes []uint32) {
	for index, other := range n.GetHardware().GetGpuTypes() {
		if other == model {
			indexes = append(indexes, uint32(index))
		}
	}
	return indexes
}

// nearSockets writes the sockets that some GPUs are near, as in (S:0-1), or returns "" if that is not known.
func (n Node) nearSockets(gpus []uint32) string {
	var sockets []uint32
	for index, near := range n.GetHardware().GetGpuSockets() {
		for ; near != 0 && slices.Contains(gpus, uint32(index)); near &= near - 1 {
			sockets = append(sockets, uint32(bits.TrailingZeros64(near)))
		}
	}
	if len(sockets) == 0 {
		return ""
	}
	return "(S:" + idlist.Format(sockets) + ")"
}
