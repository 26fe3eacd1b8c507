package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"

	"github.com/quorate/quorate/agent/wire"
)

// Group is an attempt's cgroup, or that of its script or one of its steps. A nil Group confines nothing.
//
// systemd removes a unit's empty cgroups when it stops the unit, so a group is made again, with its limits,
// whenever it is needed and missing.
type Group struct {
	base   *wire.Cgroups
	parent *Group // the attempt's group, for a subgroup
	name   string // its path below base
	limits Limits
	dirs   map[string]string // by controller; a subgroup shares some with its attempt
	own    []string          // the directories that it does not share, each once

	mu      sync.Mutex
	removed bool
	oom     oomCounter // only for a subgroup
}

// Limits are what an attempt may use. A zero value sets none.
type Limits struct {
	MemoryMB      uint64
	CPUs          []uint32
	DeniedDevices []string
}

// New makes an attempt's group. It returns nil if the host offers no controller.
func New(base *wire.Cgroups, name string, limits Limits) (*Group, error) {
	if len(base.GetDirectories()) == 0 {
		return nil, nil
	}
	g := &Group{base: base, name: name, limits: limits, dirs: map[string]string{}}
	wanted := map[string]bool{Memory: true, times: true, CPUs: len(limits.CPUs) > 0, Devices: len(limits.DeniedDevices) > 0}
	for controller, dir := range base.GetDirectories() {
		if wanted[controller] {
			g.place(controller, filepath.Join(dir, name))
		}
	}
	if err := g.ensure(); err != nil {
		return nil, fmt.Errorf("cannot make the job's cgroup: %w", errors.Join(err, g.Remove()))
	}
	return g, nil
}

// Subgroup makes a group within an attempt's, whose use is counted apart, with its own memory limit unless
// that is zero. Processes are started only in subgroups. The caller must Close it.
func (g *Group) Subgroup(name string, memoryMB uint64) (*Group, error) {
	if g == nil {
		return nil, nil
	}
	subgroup := &Group{base: g.base, parent: g, name: g.name + "/" + name, limits: Limits{MemoryMB: memoryMB}, dirs: maps.Clone(g.dirs)}
	for controller, dir := range g.dirs {
		if g.base.GetUnified() || controller == Memory || controller == times {
			subgroup.place(controller, filepath.Join(dir, name))
		}
	}
	if err := subgroup.ensure(); err != nil {
		subgroup.Close()
		return nil, fmt.Errorf("cannot make a cgroup: %w", errors.Join(err, subgroup.Remove()))
	}
	return subgroup, nil
}

func (g *Group) place(controller, dir string) {
	g.dirs[controller] = dir
	if !slices.Contains(g.own, dir) {
		g.own = append(g.own, dir)
	}
}

// ensure makes whichever directories of the group and its parent are missing.
func (g *Group) ensure() error {
	if g.parent != nil {
		if err := g.parent.ensure(); err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.removed {
		return fmt.Errorf("the cgroup %s has been removed", g.name)
	}
	for _, dir := range g.own {
		err := os.Mkdir(dir, 0o755)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return err
		}
		if err := g.configure(dir); err != nil {
			return errors.Join(err, os.Remove(dir)) // If it stayed without its limits, the next call would take it for configured.
		}
	}
	return nil
}

// configure sets the limits of the controllers that a new directory has.
func (g *Group) configure(dir string) error {
	if dir == g.dirs[Memory] {
		if err := g.limitMemory(g.limits.MemoryMB); err != nil {
			return err
		}
	}
	if g.parent != nil {
		if dir == g.dirs[Memory] {
			g.startOOMCounter()
		}
		return nil
	}
	var errs []error
	if dir == g.dirs[Memory] {
		errs = append(errs, g.shareMemory())
	}
	if dir == g.dirs[CPUs] {
		errs = append(errs, g.pin(g.limits.CPUs))
	}
	if dir == g.dirs[Devices] {
		errs = append(errs, deny(g.base.GetUnified(), dir, g.limits.DeniedDevices))
	}
	return errors.Join(errs...)
}

// limitMemory also keeps the job from going on in swap, where the kernel counts that.
func (g *Group) limitMemory(mb uint64) error {
	dir := g.dirs[Memory]
	if mb == 0 {
		return nil
	}
	bytes := strconv.FormatUint(mb<<20, 10)
	limit, swap, swapValue := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes
	if g.base.GetUnified() {
		limit, swap, swapValue = "memory.max", "memory.swap.max", "0"
	}
	if err := cgroups.WriteFile(dir, limit, bytes); err != nil {
		return err
	}
	if err := cgroups.WriteFile(dir, swap, swapValue); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// shareMemory makes the limit cover the subgroups, and has each of them counted.
func (g *Group) shareMemory() error {
	dir := g.dirs[Memory]
	if g.base.GetUnified() {
		return cgroups.WriteFile(dir, "cgroup.subtree_control", "+memory")
	}
	if hierarchical, _ := cgroups.ReadFile(dir, "memory.use_hierarchy"); hierarchical == "0\n" {
		return cgroups.WriteFile(dir, "memory.use_hierarchy", "1")
	}
	return nil
}

func (g *Group) pin(cpus []uint32) error {
	dir := g.dirs[CPUs]
	if !g.base.GetUnified() { // In version 1 a new set has no memory nodes, and takes no process until it has.
		nodes, err := cgroups.ReadFile(filepath.Dir(dir), "cpuset.mems")
		if err := errors.Join(err, cgroups.WriteFile(dir, "cpuset.mems", nodes)); err != nil {
			return err
		}
	}
	list := make([]string, len(cpus))
	for i, cpu := range cpus {
		list[i] = strconv.FormatUint(uint64(cpu), 10)
	}
	return cgroups.WriteFile(dir, "cpuset.cpus", strings.Join(list, ","))
}

// Name returns the end of the group's path.
func (g *Group) Name() string { return g.name }

// Entrances returns the files to which a process's main thread writes "0", just before an exec, in order to enter the group.
func (g *Group) Entrances() ([]string, error) {
	if g.base.GetUnified() {
		return g.files("cgroup.procs")
	}
	// This moves only the thread, and so does not hold up every fork on the host. The exec ends the other threads.
	return g.files("tasks")
}

// files returns the path of a file in each of the group's directories, which it makes again if they are missing.
func (g *Group) files(name string) ([]string, error) {
	if err := g.ensure(); err != nil {
		return nil, fmt.Errorf("cannot make the job's cgroup again: %w", err)
	}
	var files []string
	for _, dir := range slices.Compact(slices.Sorted(maps.Values(g.dirs))) {
		files = append(files, filepath.Join(dir, name))
	}
	return files, nil
}

// Remove removes a group that holds no process, with its subgroups.
func (g *Group) Remove() (err error) {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.removed = true
	for _, dir := range g.own {
		err = errors.Join(err, cgroups.RemovePath(dir))
	}
	return err
}

// RemoveAll removes the groups whose names have a prefix.
func RemoveAll(base *wire.Cgroups, prefix string) (err error) {
	for _, dir := range base.GetDirectories() {
		entries, _ := os.ReadDir(dir) // It is gone after a reboot, and with it the groups.
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				err = errors.Join(err, cgroups.RemovePath(filepath.Join(dir, entry.Name())))
			}
		}
	}
	return err
}
