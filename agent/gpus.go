package agent

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
)

// vendor is the maker of a GPU.
type vendor int

const (
	unknownVendor vendor = iota
	nvidia
	amd
	intel
)

// variable returns the variable by which the vendor's libraries select GPUs. NVIDIA's stands in for an
// unknown one, since AMD's HIP reads it too.
func (v vendor) variable() string {
	switch v {
	case amd:
		return variables.AMDDevices
	case intel:
		return variables.IntelDevices
	default:
		return variables.NVIDIADevices
	}
}

// gpu is one GPU. Whatever is not known of it is zero.
type gpu struct {
	vendor  vendor
	model   string
	file    string   // the device file that is its alone
	address string   // on the PCI bus
	near    []uint32 // the CPUs that it is near
	uuid    string   // as nvidia-smi gives it

	isMIG       bool
	sharedFiles []string // what a MIG instance also needs: the files of its card and of its GPU instance
}

func hasFile(g gpu) bool { return g.file != "" }

func gpuFiles(gpus []gpu) (files []string) {
	for _, g := range gpus {
		files = append(files, g.file)
	}
	return files
}

func gpuModels(gpus []gpu) (models []string) {
	for _, g := range gpus {
		models = append(models, g.model)
	}
	return models
}

var (
	nvidiaFile = regexp.MustCompile(`/nvidia\d+$`)
	amdModel   = regexp.MustCompile(`(?i)^(mi\d|gfx\d|rx\d)|amd|radeon|instinct`)
	intelModel = regexp.MustCompile(`(?i)^(pvc|max[-_]?\d|flex[-_]?\d|arc([-_]|[ab]\d|$))|intel`)
)

// declaredGPU returns a GPU that the document or the agent's settings describe. It takes the vendor from the device
// file if it can, and otherwise guesses it from the model.
func (h host) declaredGPU(model, file string) gpu {
	found := slices.Concat(h.detected, h.rocm)
	if at := slices.Index(gpuFiles(found), file); at >= 0 && file != "" {
		found[at].model = model
		return found[at]
	}
	g := gpu{model: model, file: file}
	known := slices.Index(gpuFiles(h.renderNodes), file)
	switch {
	case known >= 0:
		g.vendor = h.renderNodes[known].vendor
	case nvidiaFile.MatchString(file):
		g.vendor = nvidia
	case amdModel.MatchString(model):
		g.vendor = amd
	case intelModel.MatchString(model):
		g.vendor = intel
	case strings.HasPrefix(file, "/dev/dri/"):
		g.vendor = renderVendor(file)
	}
	return g
}

// renderVendor returns the vendor of a file in /dev/dri that is not a render node's own name, such as a card's
// or a link. NVIDIA's libraries do not use those files.
func renderVendor(file string) vendor {
	target, _ := filepath.EvalSymlinks(file) // A file that is missing drains the node.
	if maker := vendorOfDevice(filepath.Join("/sys/class/drm", filepath.Base(target), "device")); maker != unknownVendor {
		return maker
	}
	return amd
}

// declaredGPUs returns the GPUs that the document gives the node, by index.
func (p *planner) declaredGPUs() (gpus []gpu) {
	models := p.settings.GetDeclared().GetGpuTypes()
	for index, file := range p.settings.GetGpuFiles() {
		var model string
		if index < len(models) { // A leader of cluster version 1 sends only the files.
			model = models[index]
		}
		gpus = append(gpus, p.host.declaredGPU(model, file))
	}
	return gpus
}

// offeredGPUs returns the node's GPUs, by index. The list may also hold detected GPUs that the document leaves out.
func (p *planner) offeredGPUs() []gpu {
	gpus := p.declaredGPUs()
	isIntel := func(g gpu) bool { return g.vendor == intel }
	switch {
	case slices.ContainsFunc(gpus, hasFile):
		return gpus
	case len(p.host.detected) > 0, len(p.host.amd) >= max(len(gpus), 1) && !slices.ContainsFunc(gpus, isIntel):
		return slices.Concat(p.host.detected, p.host.amd)
	case len(gpus) == 0:
		return p.host.claimed
	}
	// GPUs that the document gives without files, and that nvidia-smi does not find, must be among the kernel's render nodes.
	// They are the last ones, because a GPU that is built into the processor comes first.
	if spare := len(p.host.renderNodes) - len(gpus); spare >= 0 && len(p.host.claimed) == 0 {
		for i := range gpus {
			gpus[i].vendor = cmp.Or(gpus[i].vendor, p.host.renderNodes[spare+i].vendor)
		}
	}
	return gpus
}

// heldGPUs returns the indexes of the GPUs that an allocation holds, whole or in part.
func heldGPUs(allocation *rpc.Allocation) []uint32 {
	indexes := slices.Clone(allocation.GetGpuIndexes())
	for index, shards := range allocation.GetGpuShards() {
		if shards > 0 {
			indexes = append(indexes, uint32(index))
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// deniedDevices returns the files of the GPUs that an allocation does not hold, less those that its own share with them.
func (p *planner) deniedDevices(allocation *rpc.Allocation) (denied []string) {
	offered, held := p.offeredGPUs(), heldGPUs(allocation)
	all, needed := slices.Clone(p.host.migCards), []string{""}
	for index, g := range offered {
		// Either every other job's GPU is denied or none is. If some had no known file and stayed open, the numbers by which
		// the job selects its own could not be worked out. MIG instances are not selected by number.
		if g.file == "" && !g.isMIG {
			return nil
		}
		files := append([]string{g.file}, g.sharedFiles...)
		all = append(all, files...)
		if slices.Contains(held, uint32(index)) {
			needed = append(needed, files...)
		}
	}
	for _, file := range all {
		if !slices.Contains(needed, file) && !slices.Contains(denied, file) {
			denied = append(denied, file)
		}
	}
	return denied
}

// selectGPUs says how the job's processes select each of its GPUs, if they are denied these device files, and which of
// the offered cores each is near. A vendor's libraries number the devices of that vendor which they can open, in the host's order.
func (p *planner) selectGPUs(allocation *rpc.Allocation, denied []string, cores *wire.Processors) (selected []*wire.Gpu) {
	offered, onHost := p.offeredGPUs(), p.host.inLibraryOrder()
	for _, index := range heldGPUs(allocation) {
		if int(index) >= len(offered) { // The node lacks it, so the launch will fail.
			selected = append(selected, &wire.Gpu{Index: index, Variable: unknownVendor.variable(), Ordinal: index})
			continue
		}
		own := offered[index]
		before := offered[:index]
		if place := slices.Index(gpuFiles(onHost), own.file); own.file != "" && place >= 0 {
			before = onHost[:place]
		}
		entry := &wire.Gpu{Index: index, Variable: own.vendor.variable(), NearCpus: p.nearCPUs(index, own, cores)}
		for _, other := range before {
			if other.vendor.variable() == entry.Variable && !slices.Contains(denied, other.file) {
				entry.Ordinal++
			}
		}
		if len(p.host.migCards) > 0 { // How CUDA numbers devices beside MIG instances depends on its version.
			entry.Id = own.uuid
		}
		selected = append(selected, entry)
	}
	return selected
}

// inLibraryOrder returns the host's GPUs, with each vendor's in the order in which its libraries count them.
func (h host) inLibraryOrder() []gpu {
	rest := slices.DeleteFunc(slices.Clone(h.renderNodes), func(g gpu) bool { return g.vendor == amd && len(h.rocm) > 0 })
	return slices.Concat(h.detected, h.rocm, rest)
}

// nearCPUs returns the CPUs that an offered GPU is near, or nil if none of these cores has one. The leader's word on its
// sockets wins over what was detected, since the document may override that.
func (p *planner) nearCPUs(index uint32, g gpu, cores *wire.Processors) []uint32 {
	near := p.host.nearCPUs(g)
	detected := topology.SocketsOf(cores, near)
	if sockets := p.settings.GetOffered().GetGpuSockets(); int(index) < len(sockets) && sockets[index] != detected {
		return topology.CPUsOf(cores, sockets[index])
	}
	if detected == 0 {
		return nil
	}
	return near
}

// nearCPUs returns the CPUs of the host's shape that a GPU is near. A real GPU is near no imaginary CPU.
func (h host) nearCPUs(g gpu) []uint32 {
	if h.processors.GetImaginary() && len(h.claimed) == 0 {
		return nil
	}
	return g.near
}
