package cgroup

import (
	"errors"
	"time"

	"github.com/opencontainers/cgroups/fscommon"
)

// Times returns the CPU time that the group has used, if that is counted.
func (g *Group) Times() (user, system time.Duration, counted bool) {
	if g == nil || g.dirs[times] == "" {
		return 0, 0, false
	}
	dir := g.dirs[times]
	if g.base.GetUnified() {
		user, userErr := fscommon.GetValueByKey(dir, "cpu.stat", "user_usec")
		system, systemErr := fscommon.GetValueByKey(dir, "cpu.stat", "system_usec")
		return time.Duration(user) * time.Microsecond, time.Duration(system) * time.Microsecond, userErr == nil && systemErr == nil
	}
	total, totalErr := fscommon.GetCgroupParamUint(dir, "cpuacct.usage")
	inUser, userErr := fscommon.GetCgroupParamUint(dir, "cpuacct.usage_user")
	inSystem, systemErr := fscommon.GetCgroupParamUint(dir, "cpuacct.usage_sys")
	user, system = splitTime(time.Duration(total), inUser, inSystem)
	return user, system, errors.Join(totalErr, userErr, systemErr) == nil
}

// splitTime divides CPU time in the proportion of two samples. Version 1 measures only the total. It samples user and
// system time at each tick, and on a busy host their sum can be a quarter off. Under version 2 the kernel does this itself.
func splitTime(total time.Duration, inUser, inSystem uint64) (user, system time.Duration) {
	if inSystem > 0 {
		system = time.Duration(float64(total) * (float64(inSystem) / float64(inUser+inSystem)))
	}
	return total - system, system
}

// PeakMemory returns the most bytes that the group has held, cached files included, if that is counted.
func (g *Group) PeakMemory() (bytes uint64, counted bool) {
	if g == nil || g.dirs[Memory] == "" {
		return 0, false
	}
	file := "memory.max_usage_in_bytes"
	if g.base.GetUnified() {
		file = "memory.peak"
	}
	bytes, err := fscommon.GetCgroupParamUint(g.dirs[Memory], file)
	return bytes, err == nil
}
