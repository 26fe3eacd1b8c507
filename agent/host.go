package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
)

// host is what an agent finds out as it starts.
type host struct {
	root       string           // the directory that holds sys, proc and dev
	shape      *topology.Host   // what the agent may use, in the shape that its settings claim
	processors *wire.Processors // the cores of shape that can be offered
	cpus       uint32           // the CPUs that it offers unless the document says otherwise

	claimed     []gpu    // the GPUs in the agent's settings; if there are any, none is detected
	detected    []gpu    // NVIDIA's whole cards and MIG instances
	migCards    []string // the file, or "", of each card that is in MIG mode
	amd         []gpu    // AMD's that are offered, after NVIDIA's
	rocm        []gpu    // all of AMD's that its libraries count, in their order
	renderNodes []gpu    // AMD's and Intel's, in the order of their files

	cgroups    *wire.Cgroups
	unenforced []string
}

// detectHost finds the host's CPUs, GPUs and cgroups. It also returns what nvidia-smi said, if that was run.
func detectHost(ctx context.Context, settings config.Daemon, log *slog.Logger) (host, detection, error) {
	local, err := topology.Local()
	if err != nil {
		return host{}, detection{}, err
	}
	h := newHost("/", local, settings)
	var found detection
	if len(h.claimed) == 0 {
		found = detectGPUs(ctx, h.root)
		h.detected, h.migCards = found.gpus, found.migCards
	}
	if found.err != nil {
		log.Warn("cannot detect GPUs", "error", found.err)
	}

	var missing map[string]error
	h.cgroups, missing = cgroup.Probe()
	if h.shape.Imaginary {
		missing[cgroup.CPUs] = fmt.Errorf("the node claims %d and the host has %d", len(h.shape.CPUs()), len(local.CPUs()))
	}
	if missing[cgroup.Devices] == nil && slices.ContainsFunc(h.detected, func(g gpu) bool { return g.isMIG && g.file == "" }) {
		missing[cgroup.Devices] = errors.New("/proc/driver/nvidia-caps/mig-minors does not give the files of the MIG instances")
	}
	note := func(what string, cause error) {
		if cause != nil {
			h.unenforced = append(h.unenforced, wire.Detail(what+": "+cause.Error()))
		}
	}
	note("memory", missing[cgroup.Memory])
	note("CPUs", missing[cgroup.CPUs])
	note("devices", missing[cgroup.Devices])
	return h, found, nil
}

// newHost returns what the kernel's files and the agent's settings say of a host.
func newHost(root string, local *topology.Host, settings config.Daemon) host {
	h := host{root: root, shape: claimShape(local, settings), renderNodes: renderNodes(root)}
	processors, hardware := h.shape.Describe()
	h.processors, h.cpus = processors, hardware.GetCpus()
	if settings.CPUs != 0 {
		h.cpus = settings.CPUs
	}
	near := h.shape.SpreadGPUs(len(settings.GPUs))
	for index, model := range settings.GPUs {
		claimed := h.declaredGPU(model, "")
		if settings.Shape != (config.Shape{}) {
			claimed.near = near[index]
		}
		h.claimed = append(h.claimed, claimed)
	}
	if len(h.claimed) == 0 {
		h.amd, h.rocm = amdGPUs(root)
	}
	return h
}
