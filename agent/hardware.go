package agent

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/proc"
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
	memoryMB, err := hostMemoryMB()
	if err != nil {
		return nil, err
	}
	bootID, err := readBootID(settings.DataDir)
	if err != nil {
		return nil, err
	}
	hardware := &rpc.Hardware{
		Cpus: settings.CPUs, Sockets: 1, ThreadsPerCore: 1, GpuTypes: gpuModels(slices.Concat(h.claimed, h.detected)),
		MemoryMb: cmp.Or(settings.MemoryMB, memoryMB),
	}
	if hardware.Cpus == 0 {
		hardware.Cpus = uint32(runtime.NumCPU())
		hardware.Sockets, hardware.ThreadsPerCore = cpuLayout(h.processors)
	}
	return &peer.Hello{
		Hardware: hardware,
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

func hostMemoryMB() (uint64, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return 0, fmt.Errorf("sysinfo: %w", err)
	}
	return info.Totalram * uint64(info.Unit) >> 20, nil
}

// hostCPUs returns how many CPUs this process may use now, which is fewer once some have gone offline.
func hostCPUs() uint32 {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &allowed) != nil { // There are more than the set can hold.
		return uint32(runtime.NumCPU())
	}
	return uint32(allowed.Count())
}

// processor is one of the CPUs that this process may use.
type processor struct {
	number       uint32
	socket, core int
}

// processors returns the CPUs that this process may use, sorted by socket and core. Where the kernel gives no topology,
// each CPU counts as a core of its own, all in one socket.
func processors() (all []processor) {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // It fails only with more CPUs than the set can hold.
	for cpu := 0; len(all) < allowed.Count(); cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		p := processor{number: uint32(cpu), core: cpu}
		for file, first := range map[string]*int{"physical_package_id": &p.socket, "thread_siblings_list": &p.core} {
			text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, file))
			_, _ = fmt.Sscanf(string(text), "%d", first)
		}
		all = append(all, p)
	}
	slices.SortStableFunc(all, func(a, b processor) int { return cmp.Or(cmp.Compare(a.socket, b.socket), cmp.Compare(a.core, b.core)) })
	return all
}

func cpuLayout(all []processor) (sockets, threadsPerCore uint32) {
	packages, cores := map[int]bool{}, map[int]bool{}
	for _, p := range all {
		packages[p.socket], cores[p.core] = true, true
	}
	return uint32(max(len(packages), 1)), uint32(max(len(all)/max(len(cores), 1), 1))
}
