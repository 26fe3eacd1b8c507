package keeper

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// dealer deals out the host's CPUs. After an upgrade two keepers run jobs side by side, so a CPU that is
// taken is a lock on one byte of a file that they share.
type dealer struct {
	mu    sync.Mutex
	file  *os.File
	taken map[uint32]bool
}

func newDealer(path string) (*dealer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	return &dealer{file: file, taken: map[uint32]bool{}}, err
}

// take returns the first free CPUs, or none if there are too few, as when the configuration claims more
// than the host has.
func (d *dealer) take(all []uint32, count int) (cpus []uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, cpu := range all {
		if len(cpus) < count && !d.taken[cpu] && d.lock(cpu, unix.F_WRLCK) == nil {
			d.taken[cpu], cpus = true, append(cpus, cpu)
		}
	}
	if len(cpus) < count {
		d.free(cpus)
		return nil
	}
	return cpus
}

func (d *dealer) give(cpus []uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free(cpus)
}

func (d *dealer) free(cpus []uint32) {
	for _, cpu := range cpus {
		_ = d.lock(cpu, unix.F_UNLCK) // At worst it stays locked until this keeper exits.
		delete(d.taken, cpu)
	}
}

func (d *dealer) lock(cpu uint32, kind int16) error {
	return unix.FcntlFlock(d.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(cpu), Len: 1})
}
