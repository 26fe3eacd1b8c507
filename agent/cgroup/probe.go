package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/wire"
)

// The controllers, by their names in version 1.
const (
	Memory  = "memory"
	CPUs    = "cpuset"
	Devices = "devices"
	times   = "cpuacct"
)

// daemonGroup holds the agent and its keepers under version 2, where a group that gives controllers to
// its children may hold no process itself.
const daemonGroup = "quorate-daemon"

// Probe finds where this process can make groups, and says why not for each controller that it cannot use.
func Probe() (*wire.Cgroups, map[string]error) {
	if cgroups.IsCgroup2UnifiedMode() {
		return probeUnified()
	}
	found, missing := &wire.Cgroups{Directories: map[string]string{}}, map[string]error{}
	for _, controller := range []string{Memory, CPUs, Devices, times} {
		dir, err := cgroups.GetOwnCgroupPath(controller)
		if err == nil {
			err = tryChild(dir, func(child string) error {
				if controller != Devices {
					return nil
				}
				return tryDenial(false, child)
			})
		}
		if err != nil {
			missing[controller] = err
		} else {
			found.Directories[controller] = dir
		}
	}
	return found, missing
}

func probeUnified() (*wire.Cgroups, map[string]error) {
	found, missing := &wire.Cgroups{Unified: true, Directories: map[string]string{}}, map[string]error{}
	dir, err := unifiedBase()
	if err == nil {
		err = tryChild(dir, func(string) error { return nil })
	}
	if err != nil {
		return found, map[string]error{Memory: err, CPUs: err, Devices: err}
	}
	if pids, err := cgroups.GetPids(dir); err == nil && slices.Equal(pids, []int{os.Getpid()}) {
		leaf := filepath.Join(dir, daemonGroup)
		if err := os.MkdirAll(leaf, 0o755); err == nil {
			_ = cgroups.WriteCgroupProc(leaf, os.Getpid()) // If it fails, so does what follows.
		}
	}
	missing[Memory] = delegate(dir, Memory)
	missing[CPUs] = delegate(dir, CPUs)
	missing[Devices] = tryChild(dir, func(child string) error { return tryDenial(true, child) })
	for _, controller := range []string{Memory, CPUs, Devices, times} {
		if missing[controller] == nil {
			delete(missing, controller)
			found.Directories[controller] = dir
		}
	}
	return found, missing
}

// unifiedBase returns the directory of version 2 below which this process would make groups.
func unifiedBase() (string, error) {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	return strings.TrimSuffix(filepath.Join("/sys/fs/cgroup", own[""]), "/"+daemonGroup), err
}

// ForKeeper returns where a keeper should make groups, given where its agent would. Under systemd each agent has
// a scope of its own, which is removed when no process is left in it. So a keeper that an earlier agent started
// makes its groups in its own scope, if that has the same controllers.
func ForKeeper(base *wire.Cgroups) *wire.Cgroups {
	if !base.GetUnified() {
		return base
	}
	dir, err := unifiedBase()
	if err != nil || dir == base.GetDirectories()[times] || unix.Access(dir, unix.W_OK) != nil {
		return base
	}
	delegated, _ := cgroups.ReadFile(dir, "cgroup.subtree_control") // One that cannot be read has none.
	own := &wire.Cgroups{Unified: true, Directories: map[string]string{}}
	for controller := range base.GetDirectories() {
		if (controller == Memory || controller == CPUs) && !slices.Contains(strings.Fields(delegated), controller) {
			return base
		}
		own.Directories[controller] = dir
	}
	return own
}

// tryDenial denies a device to an empty group. Its error leaves out the group's random name.
func tryDenial(unified bool, dir string) error {
	err := deny(unified, dir, []string{os.DevNull})
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fmt.Errorf("no device can be denied: %w", errno)
	}
	return err
}

// LacksPeakMemory reports whether groups would limit memory without counting its peak, as under version 2 before Linux 5.19.
func LacksPeakMemory(base *wire.Cgroups) bool {
	dir := base.GetDirectories()[Memory]
	if !base.GetUnified() || dir == "" {
		return false
	}
	return errors.Is(tryChild(dir, func(child string) error { return unix.Access(filepath.Join(child, "memory.peak"), unix.F_OK) }), fs.ErrNotExist)
}

func delegate(dir, controller string) error {
	// If the group holds processes, the kernel would accept "+cpuset", but no child group could then take a process.
	if _, err := os.Stat(filepath.Join(dir, "cgroup.type")); err == nil {
		if pids, _ := cgroups.GetPids(dir); len(pids) > 0 {
			return errors.New("the agent shares its cgroup with other processes")
		}
	}
	if cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+controller) != nil {
		if offered, _ := cgroups.ReadFile("/sys/fs/cgroup", "cgroup.controllers"); !slices.Contains(strings.Fields(offered), controller) {
			return fmt.Errorf("the host offers no %s controller under cgroup v2", controller) // cpuset came with Linux 5.0.
		}
		return errors.New("the controller is not delegated to the agent's cgroup")
	}
	return nil
}

func tryChild(dir string, use func(child string) error) error {
	child := filepath.Join(dir, "quorate-probe-"+rand.Text())
	if err := os.Mkdir(child, 0o755); err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
		return fmt.Errorf("no cgroup can be made: %w", err)
	}
	return errors.Join(use(child), os.Remove(child))
}
