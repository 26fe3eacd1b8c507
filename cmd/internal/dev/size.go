package dev

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/limits"
)

func (s size) shape() config.Shape {
	return config.Shape{Sockets: s.Sockets, CoresPerSocket: s.CoresPerSocket, ThreadsPerCore: s.ThreadsPerCore}
}

// arguments returns the flags by which an agent claims the size.
func (s size) arguments() []string {
	flags := []string{fmt.Sprint("--cpus=", s.CPUs), fmt.Sprint("--memory=", s.MemoryMB), fmt.Sprint("--gpus=", s.GPUs)}
	if s.shape() == (config.Shape{}) {
		return flags
	}
	return append(flags, fmt.Sprint("--sockets=", s.Sockets),
		fmt.Sprint("--cores-per-socket=", s.CoresPerSocket), fmt.Sprint("--threads-per-core=", s.ThreadsPerCore))
}

// ownCPUs returns the CPUs that are one node's alone. It returns nil for any other daemon, and if the host has too few.
func (c *Cluster) ownCPUs(d daemon) []uint32 {
	index := slices.Index(c.nodes(), d)
	if index < 0 || c.state.Nodes == 1 {
		return nil
	}
	host, err := topology.Local()
	if err != nil { // The agent will fail in the same way, and say so.
		return nil
	}
	return shareOf(host, c.state.Size, index, c.state.Nodes)
}

// shareOf divides a host's cores evenly among some nodes, and returns the CPUs of one, unless some node would get too few.
func shareOf(host *topology.Host, claimed size, index, nodes int) (own []uint32) {
	needed := claimed.CPUs
	if claimed.shape() != (config.Shape{}) && (needed > 0 || claimed.CoresPerSocket > 0) {
		needed = claimed.shape().Filled(needed).Threads()
	}
	each := len(host.Cores) / nodes
	for node := range nodes {
		share := topology.Host{Cores: host.Cores[node*each:][:each]}
		cpus := share.CPUs()
		if needed == 0 || len(cpus) < int(needed) {
			return nil
		}
		if node == index {
			own = cpus
		}
	}
	return own
}

// startOn starts a process that may use only some CPUs, or any if none is given.
func startOn(cpus []uint32, cmd *exec.Cmd) error {
	if len(cpus) == 0 {
		return cmd.Start()
	}
	set := unix.NewCPUSet(limits.CPUsPerNode)
	for _, cpu := range cpus {
		set.Set(int(cpu))
	}
	// A child inherits the CPUs of the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := unix.NewCPUSet(limits.CPUsPerNode)
	if err := unix.SchedGetaffinityDynamic(0, before); err != nil {
		return err
	}
	if err := unix.SchedSetaffinityDynamic(0, set); err != nil {
		return err
	}
	err := cmd.Start()
	return errors.Join(err, unix.SchedSetaffinityDynamic(0, before))
}
