package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// kfdDir has a directory for each processor and each GPU that AMD's compute driver knows. ROCm counts GPUs in the order of
// their numbers here, which need not be that of their buses or of their device files.
const kfdDir = "sys/class/kfd/kfd/topology/nodes"

// instinctTypes has AMD's accelerators by PCI device id. One id serves both the MI250 and the MI250X, and one both the
// MI50 and the MI60, so a card's own product name comes first.
var instinctTypes = map[uint64]string{
	0x66a1: "mi50", 0x738c: "mi100", 0x7408: "mi250x", 0x740c: "mi250", 0x740f: "mi210",
	0x74a0: "mi300a", 0x74a1: "mi300x", 0x74a2: "mi308x", 0x74a5: "mi325x", 0x74a8: "mi308x", 0x74a9: "mi300x",
	0x74b5: "mi300x", 0x74b6: "mi308x", 0x74bd: "mi300x",
}

// integratedTargets are the instruction sets that only the GPUs within desktop and mobile processors have.
var integratedTargets = regexp.MustCompile(`^gfx(70[03]|801|810|90[29c]|1013|103[3567]|1103|115.)$`)

// leastComputeMemory is in bytes. A card with less is taken to be there for a screen.
const leastComputeMemory = 3 << 30

var instinctName = regexp.MustCompile(`\bmi\d+[a-z]?\b`)

// AMDGPUs returns the GPUs that AMD's compute driver has now, in the order in which ROCm counts them.
func AMDGPUs(root string) []GPU { return tree(root).amdGPUs() }

func (t tree) amdGPUs() (gpus []GPU) {
	console := -1
	for _, node := range t.numbered(kfdDir, "") {
		// The kernel refuses the file to a process that may not open the GPU.
		properties := t.optional(fmt.Sprint(kfdDir, "/", node, "/properties"))
		if numberAfter(properties, "simd_count") == 0 {
			continue
		}
		gpu := t.amdGPU(properties)
		if t.optional(pciDir+"/"+gpu.Address+"/boot_vga") == "1" && !instinctName.MatchString(gpu.Type) {
			console = len(gpus)
		}
		gpus = append(gpus, gpu)
	}
	if console >= 0 && t.isOddOneOut(gpus, console) {
		gpus[console].ForDisplay = true
	}
	return gpus
}

// isOddOneOut reports whether the host has GPUs to compute on other than one of these, and none of its type.
func (t tree) isOddOneOut(gpus []GPU, index int) bool {
	others := slices.Concat(gpus[:index], gpus[index+1:], t.nvidiaGPUs())
	others = slices.DeleteFunc(others, func(other GPU) bool { return other.ForDisplay })
	return len(others) > 0 && !slices.ContainsFunc(others, func(other GPU) bool { return other.Type == gpus[index].Type })
}

func (t tree) amdGPU(properties string) GPU {
	// The partitions of one card differ in the last three bits of the location, and are all its function 0.
	location := numberAfter(properties, "location_id")
	address := fmt.Sprintf("%04x:%02x:%02x.0", numberAfter(properties, "domain"), location>>8&0xff, location>>3&0x1f)
	device := pciDir + "/" + address
	instinct := cmp.Or(instinctName.FindString(strings.ToLower(t.optional(device+"/product_name"))), instinctTypes[numberAfter(properties, "device_id")])
	target := gfxTarget(numberAfter(properties, "gfx_target_version"))
	gpu := GPU{
		Vendor: AMD, Address: address, Type: cmp.Or(instinct, target), NearCPUs: NearCPUs(string(t), address),
		File: fmt.Sprint("/dev/dri/renderD", numberAfter(properties, "drm_render_minor")),
	}
	if instinct == "" {
		memory, err := strconv.ParseUint(t.optional(device+"/mem_info_vram_total"), 10, 64)
		integrated := numberAfter(properties, "cpu_cores_count") > 0 || integratedTargets.MatchString(target)
		gpu.ForDisplay = integrated || err == nil && memory < leastComputeMemory
	}
	return gpu
}

// gfxTarget returns the name that compilers have for an instruction set: 90010 is gfx90a. Old kernels give no version.
func gfxTarget(version uint64) string {
	if version == 0 {
		return ""
	}
	return fmt.Sprintf("gfx%d%x%x", version/10000, version/100%100, version%100)
}
