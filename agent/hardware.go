package agent

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// introduce describes this host to the leader.
func introduce(settings config.Daemon, spoolID string) (*peer.Hello, error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, fmt.Errorf("uname: %w", err)
	}
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, fmt.Errorf("sysinfo: %w", err)
	}
	bootID, err := readBootID(settings.DataDir)
	if err != nil {
		return nil, err
	}
	hardware := &rpc.Hardware{
		Cpus: settings.CPUs, Sockets: 1, ThreadsPerCore: 1, Gpus: settings.GPUs,
		MemoryMb: cmp.Or(settings.MemoryMB, info.Totalram*uint64(info.Unit)>>20),
	}
	if hardware.Cpus == 0 {
		hardware.Cpus = uint32(runtime.NumCPU())
		hardware.Sockets, hardware.ThreadsPerCore = cpuLayout()
	}
	return &peer.Hello{
		Hardware: hardware,
		Agent: &rpc.AgentInfo{
			Version:      release.Version,
			Address:      settings.Listen,
			Architecture: unix.ByteSliceToString(system.Machine[:]),
			Os:           unix.ByteSliceToString(system.Sysname[:]) + " " + unix.ByteSliceToString(system.Release[:]),
			BootTime:     timestamppb.New(time.Now().Add(-proc.Uptime()).Round(time.Second)),
			StartTime:    timestamppb.Now(),
		},
		BootId:  bootID,
		SpoolId: spoolID,
	}, nil
}

// cpuLayout describes the CPUs that this process may use. Where the kernel does not say, they are
// single cores in one socket.
func cpuLayout() (sockets, threadsPerCore uint32) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return 1, 1
	}
	packages, cores := map[string]bool{}, map[string]bool{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		left--
		topology := fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/", cpu)
		socket, socketErr := os.ReadFile(topology + "physical_package_id")
		core, coreErr := os.ReadFile(topology + "thread_siblings_list")
		if socketErr != nil || coreErr != nil {
			return 1, 1
		}
		packages[string(socket)], cores[string(core)] = true, true
	}
	return uint32(len(packages)), uint32(allowed.Count() / len(cores))
}
