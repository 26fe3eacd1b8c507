package cgroup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

// OOMKill says whether the kernel has killed a process for want of memory, and why.
type OOMKill int

const (
	// NotKilled says that it has killed none.
	NotKilled OOMKill = iota
	// KilledAtLimit says that the subgroup or its attempt had reached its own limit, or filled the host.
	KilledAtLimit
	// KilledByHost says that they had not: the host, or a cgroup above the attempt's, had run out.
	KilledByHost
)

// OOMKill tells whether a process of this subgroup was killed. The kernel counts a kill whether the job or the host ran out of memory,
// so the cause comes from a second count, of the times that the job's own limits could not be kept.
func (g *Group) OOMKill() OOMKill {
	if g == nil || g.dirs[Memory] == "" {
		return NotKilled
	}
	file := "memory.oom_control"
	if g.base.GetUnified() {
		file = "memory.events"
	}
	kills, _ := fscommon.GetValueByKey(g.dirs[Memory], file, "oom_kill")
	if kills == 0 {
		return NotKilled
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.oom == nil || g.oom.limitReached() || g.parent.filledHost() {
		return KilledAtLimit
	}
	return KilledByHost
}

// filledHost reports whether an attempt has held nearly all of the host's memory. An attempt that was given all of it
// can never reach its limit, since the system takes some. The fault is still the job's: it would run out on any other node too.
func (g *Group) filledHost() bool {
	var host unix.Sysinfo_t
	peak, counted := g.PeakMemory()
	if !counted || unix.Sysinfo(&host) != nil {
		return false
	}
	return peak >= host.Totalram*uint64(host.Unit)/10*9
}

// Close frees what a subgroup holds for OOMKill.
func (g *Group) Close() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopOOMCounter()
}

// oomCounter follows one subgroup. Where the kernel offers none, every kill is put down to the limit.
type oomCounter interface {
	// limitReached reports whether the OOM killer has run for the subgroup's limit or its attempt's.
	limitReached() bool
	close()
}

func (g *Group) startOOMCounter() {
	g.stopOOMCounter()
	if g.base.GetUnified() {
		g.oom = newEventCounter(g.dirs[Memory], g.parent.dirs[Memory])
	} else {
		g.oom = newNotificationCounter(g.dirs[Memory], g.base.GetDirectories()[Memory])
	}
}

func (g *Group) stopOOMCounter() {
	if g.oom != nil {
		g.oom.close()
		g.oom = nil
	}
}

// eventCounter is for version 2, which counts an "oom" event in the group whose limit was reached.
type eventCounter struct {
	subgroup, attempt string
	before            uint64 // the attempt's events when the subgroup was made
}

func newEventCounter(subgroup, attempt string) oomCounter {
	before, err := oomEvents(attempt)
	if err != nil {
		return nil
	}
	return eventCounter{subgroup, attempt, before}
}

// oomEvents leaves out the events of the groups below. Before Linux 5.2 there is only memory.events, which then does that.
func oomEvents(dir string) (uint64, error) {
	count, err := fscommon.GetValueByKey(dir, "memory.events.local", "oom")
	if errors.Is(err, fs.ErrNotExist) {
		return fscommon.GetValueByKey(dir, "memory.events", "oom")
	}
	return count, err
}

func (c eventCounter) limitReached() bool {
	// This file also counts the groups that a container in the job has made.
	ofSubgroup, _ := fscommon.GetValueByKey(c.subgroup, "memory.events", "oom")
	ofAttempt, _ := oomEvents(c.attempt)
	return ofSubgroup > 0 || ofAttempt > c.before
}

func (eventCounter) close() {}

// notificationCounter is for version 1, which signals an eventfd of the group whose limit was reached and of
// every group below it, and none when the host runs out. So the job has reached its own limit if the subgroup
// has been signalled more often than the agent's group.
type notificationCounter struct {
	subgroupFD, baseFD int
	ofSubgroup, ofBase uint64
}

func newNotificationCounter(subgroup, base string) oomCounter {
	baseFD, err := notifyOfOOM(base)
	if err != nil {
		baseFD = -1 // The root group, which has no limit, may refuse.
	}
	subgroupFD, err := notifyOfOOM(subgroup)
	counter := &notificationCounter{subgroupFD: subgroupFD, baseFD: baseFD}
	if err != nil {
		counter.close()
		return nil
	}
	return counter
}

// notifyOfOOM returns an eventfd, or -1 with an error.
func notifyOfOOM(dir string) (int, error) {
	control, err := os.Open(filepath.Join(dir, "memory.oom_control"))
	if err != nil {
		return -1, err
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return -1, err
	}
	if err := cgroups.WriteFile(dir, "cgroup.event_control", fmt.Sprintf("%d %d", fd, control.Fd())); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (c *notificationCounter) limitReached() bool {
	// The kernel signals a parent before its children. Reading the subgroup first therefore never counts an event of the
	// agent's group for the subgroup alone.
	c.ofSubgroup += takeCount(c.subgroupFD)
	c.ofBase += takeCount(c.baseFD)
	return c.ofSubgroup > c.ofBase
}

// takeCount returns how often an eventfd has been signalled since it was last read.
func takeCount(fd int) uint64 {
	var count [8]byte
	_, _ = unix.Read(fd, count[:]) // It fails if the count is zero.
	return binary.NativeEndian.Uint64(count[:])
}

func (c *notificationCounter) close() {
	for _, fd := range []int{c.subgroupFD, c.baseFD} {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
