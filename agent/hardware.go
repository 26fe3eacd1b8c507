package agent

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// newHello describes this host to the leader.
func newHello(settings config.Daemon, spoolID string, h host) (*peer.Hello, error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, fmt.Errorf("uname: %w", err)
	}
	bootID, err := readBootID(settings.DataDir)
	if err != nil {
		return nil, err
	}
	return &peer.Hello{
		Hardware: describeHardware(settings, h),
		Program:  release.Program(),
		Agent: &rpc.AgentInfo{
			Version:      release.Version,
			Address:      settings.Listen,
			Architecture: unix.ByteSliceToString(system.Machine[:]),
			Os:           unix.ByteSliceToString(system.Sysname[:]) + " " + unix.ByteSliceToString(system.Release[:]),
			BootTime:     timestamppb.New(time.Now().Add(-proc.Uptime()).Round(time.Second)),
			Unenforced:   h.unenforced,
			StartTime:    timestamppb.Now(),
		},
		BootId:  bootID,
		SpoolId: spoolID,
	}, nil
}

// DefaultReservedMemoryMB returns what a node that detects its memory keeps for the system, unless the cluster document says.
func DefaultReservedMemoryMB(memoryMB uint64) uint64 { return min(memoryMB/16, 4096) }

// describeHardware returns what the host has, or what the agent's settings claim.
func describeHardware(settings config.Daemon, h host) *rpc.Hardware {
	_, hardware := h.shape.Describe()
	hardware.Cpus = cmp.Or(settings.CPUs, hardware.Cpus)
	if settings.MemoryMB != 0 {
		hardware.MemoryMb = settings.MemoryMB
	} else {
		hardware.ReservedMemoryMb = DefaultReservedMemoryMB(hardware.MemoryMb)
	}
	gpus := slices.Concat(h.claimed, h.detected, h.amd)
	hardware.GpuTypes, hardware.GpuFiles, hardware.GpuSockets = gpuModels(gpus), gpuFiles(gpus), nil
	for _, g := range gpus {
		hardware.GpuSockets = append(hardware.GpuSockets, topology.SocketsOf(h.processors, h.nearCPUs(g)))
	}
	return hardware
}
