package launch

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/wire"
)

// cpuAllocator gives each attempt CPUs of its own. After an upgrade two keepers run jobs side by side, so a keeper takes
// a hardware thread by locking one byte of a file that they share.
type cpuAllocator struct {
	mu    sync.Mutex
	file  *os.File
	taken map[uint32]bool
}

func newCPUAllocator(path string) (*cpuAllocator, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	return &cpuAllocator{file: file, taken: map[uint32]bool{}}, err
}

// take returns the CPUs of an attempt. If another keeper turns out to have some of its choice, it chooses again.
func (a *cpuAllocator) take(plan *wire.Plan) (placement.CPUs, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	node, foreign := placement.OfNode(plan.GetProcessors()), map[uint32]bool{}
	free := func(cpu placement.CPU) bool {
		return !slices.ContainsFunc(cpu.Threads, func(thread uint32) bool { return a.taken[thread] || foreign[thread] })
	}
	for {
		cpus, err := placement.Choose(node, free, plan.GetLaunch().GetAllocation(), plan.GetGpus())
		if err != nil {
			return nil, err
		}
		known := len(foreign)
		for _, thread := range cpus.Threads() {
			a.taken[thread] = true
			if a.lock(thread, unix.F_WRLCK) != nil {
				foreign[thread] = true
			}
		}
		if len(foreign) == known {
			return cpus, nil
		}
		a.free(cpus)
	}
}

func (a *cpuAllocator) release(cpus placement.CPUs) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free(cpus)
}

func (a *cpuAllocator) free(cpus placement.CPUs) {
	for _, thread := range cpus.Threads() {
		_ = a.lock(thread, unix.F_UNLCK) // At worst it stays locked until this keeper exits.
		delete(a.taken, thread)
	}
}

func (a *cpuAllocator) lock(thread uint32, kind int16) error {
	return unix.FcntlFlock(a.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(thread), Len: 1})
}
