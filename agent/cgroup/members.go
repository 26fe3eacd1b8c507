package cgroup

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// Gather moves running processes into a subgroup, for each controller under which they are not there already.
func (g *Group) Gather(pids []int) error {
	if g == nil || len(pids) == 0 {
		return nil
	}
	files, err := g.files(cgroups.CgroupProcesses)
	if err != nil {
		return err
	}
	for _, file := range files {
		dir := filepath.Dir(file)
		present, _ := cgroups.GetPids(dir) // If it cannot be read, all are moved.
		for _, pid := range pids {
			if slices.Contains(present, pid) {
				continue
			}
			if err := cgroups.WriteFile(dir, cgroups.CgroupProcesses, strconv.Itoa(pid)); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("cannot move process %d into the job's cgroup: %w", pid, err)
			}
		}
	}
	return nil
}

// Members returns the ids of a subgroup's processes, some perhaps twice.
func (g *Group) Members() (pids []int) {
	if g == nil {
		return nil
	}
	for _, dir := range g.own {
		listed, _ := cgroups.GetPids(dir) // A group that systemd has removed was empty.
		pids = append(pids, listed...)
	}
	return pids
}
