package cgroup

import (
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
	inUser, userErr := fscommon.GetCgroupParamUint(dir, "cpuacct.usage_user")
	inSystem, systemErr := fscommon.GetCgroupParamUint(dir, "cpuacct.usage_sys")
	return time.Duration(inUser), time.Duration(inSystem), userErr == nil && systemErr == nil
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
