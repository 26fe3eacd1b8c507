package agent

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
)

// host is what an agent finds out as it starts.
type host struct {
	processors         []processor
	gpuTypes, gpuFiles []string // the files are known only for GPUs that were detected
	cgroups            *wire.Cgroups
	pinnable           []uint32 // the CPUs to give out, if jobs are held to their own
	unenforced         []string
}

func survey(ctx context.Context, settings config.Daemon, log *slog.Logger) host {
	h := host{processors: processors(), gpuTypes: settings.GPUs}
	var missing map[string]error
	h.cgroups, missing = cgroup.Probe()
	if len(h.gpuTypes) == 0 {
		var err error
		if h.gpuTypes, h.gpuFiles, err = detectGPUs(ctx); err != nil {
			log.Error("cannot detect GPUs, so none is offered", "error", err)
		}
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
	note("resource limits", proc.CanSetLimits())
	return h
}
