package launch

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// cpuAllocator gives each attempt CPUs of its own. After an upgrade two keepers run jobs side by side, so a keeper takes
// a CPU by locking one byte of a file that they share.
type cpuAllocator struct {
	mu    sync.Mutex
	file  *os.File
	taken map[uint32]bool
}

func newCPUAllocator(path string) (*cpuAllocator, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	return &cpuAllocator{file: file, taken: map[uint32]bool{}}, err
}

// take returns the first free CPUs, or none if there are too few, as when the configuration claims more
// than the host has.
func (a *cpuAllocator) take(all []uint32, count int) (cpus []uint32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, cpu := range all {
		if len(cpus) < count && !a.taken[cpu] && a.lock(cpu, unix.F_WRLCK) == nil {
			a.taken[cpu] = true
			cpus = append(cpus, cpu)
		}
	}
	if len(cpus) < count {
		a.free(cpus)
		return nil
	}
	return cpus
}

func (a *cpuAllocator) release(cpus []uint32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free(cpus)
}

func (a *cpuAllocator) free(cpus []uint32) {
	for _, cpu := range cpus {
		_ = a.lock(cpu, unix.F_UNLCK) // At worst it stays locked until this keeper exits.
		delete(a.taken, cpu)
	}
}

func (a *cpuAllocator) lock(cpu uint32, kind int16) error {
	return unix.FcntlFlock(a.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(cpu), Len: 1})
}
