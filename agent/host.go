package agent

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
)

// host is what an agent finds out as it starts.
type host struct {
	processors  []processor
	claimed     []gpu // the GPUs in the agent's settings; if there are any, none is detected
	detected    []gpu // NVIDIA's
	renderNodes []gpu // AMD's and Intel's, which are offered only if the document declares them
	cgroups     *wire.Cgroups
	pinnable    []uint32 // the CPUs to give out, if jobs are held to their own
	unenforced  []string
}

// detectHost finds the host's CPUs, GPUs and cgroups. It also returns what nvidia-smi said, if that was run.
func detectHost(ctx context.Context, settings config.Daemon, log *slog.Logger) (host, detection) {
	h := host{processors: processors(), renderNodes: renderNodes()}
	var missing map[string]error
	h.cgroups, missing = cgroup.Probe()
	for _, model := range settings.GPUs {
		h.claimed = append(h.claimed, h.declaredGPU(model, ""))
	}
	var found detection
	if len(h.claimed) == 0 {
		found = detectGPUs(ctx)
		h.detected = found.gpus
	}
	if found.err != nil {
		log.Warn("cannot detect GPUs", "error", found.err)
	}
	if int(settings.CPUs) > len(h.processors) {
		missing[cgroup.CPUs] = fmt.Errorf("the node claims %d and the host has %d", settings.CPUs, len(h.processors))
	}
	if missing[cgroup.CPUs] == nil {
		for _, p := range h.processors {
			h.pinnable = append(h.pinnable, p.number)
		}
	}
	note := func(what string, cause error) {
		if cause != nil {
			h.unenforced = append(h.unenforced, wire.Detail(what+": "+cause.Error()))
		}
	}
	note("memory", missing[cgroup.Memory])
	note("CPUs", missing[cgroup.CPUs])
	note("devices", missing[cgroup.Devices])
	return h, found
}
