package proc

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Tree is a process that a Reaper started, called its root, and all that descends from it.
type Tree struct {
	reaper *Reaper
	marker string
	uid    int
	born   time.Duration
	helper bool
	cgroup string

	root    int  // guarded by reaper.mu; zero once the id may be reused
	started bool // guarded by reaper.mu
	ending  atomic.Bool

	status Status
	usage  Usage // guarded by reaper.mu
	exited chan struct{}
	gone   chan struct{}
}

// Status is how a process ended.
type Status struct {
	Code   uint32
	Signal syscall.Signal
}

// Usage is CPU time, and memory in bytes.
type Usage struct {
	User, System time.Duration
	Memory       uint64
}

// add adds what other processes used at the same time.
func (u *Usage) add(other Usage) {
	u.User, u.System, u.Memory = u.User+other.User, u.System+other.System, u.Memory+other.Memory
}

// Exited is closed when the root has ended.
func (f *Tree) Exited() <-chan struct{} { return f.exited }

// Gone is closed when every process of the family has ended.
func (f *Tree) Gone() <-chan struct{} { return f.gone }

// Status returns how the root ended, if it has.
func (f *Tree) Status() (Status, bool) {
	select {
	case <-f.exited:
		return f.status, true
	case <-f.gone: // which may be closed an instant sooner
		return f.status, true
	default:
		return Status{}, false
	}
}

// SignalRoot sends a signal to the root alone.
func (f *Tree) SignalRoot(signal syscall.Signal) {
	f.withRoot(func(pid int) { _ = unix.Kill(pid, signal) })
}

func (f *Tree) withRoot(do func(pid int)) {
	f.reaper.mu.Lock()
	defer f.reaper.mu.Unlock()
	if f.root != 0 {
		do(f.root)
	}
}

// follow runs on the thread that started the root, until the family is gone. The root stays unreaped
// while others may live, which keeps the id of its session from being reused.
func (f *Tree) follow(pid int) {
	f.status = awaitExit(pid)
	alone := f.helper || !f.reaper.hasOrphans()
	if alone {
		f.reapRoot(pid)
		// A process can also make a sibling, which is this thread's child.
		alone = !reapThread()
	}
	if !alone {
		f.ending.Store(true) // Or it would seem gone while a stray that may be its own lives.
		close(f.exited)
		f.awaitEmpty()
		f.reapRoot(pid)
	}
	f.forget()
	close(f.gone)
	if alone {
		close(f.exited)
	}
}

// awaitEmpty wants two empty censuses in a row, since one can miss a process whose parent dies during it.
func (f *Tree) awaitEmpty() {
	pause := time.Millisecond
	for empty := 0; empty < 2; empty++ {
		if members, err := f.reaper.membersOf(f, time.Now()); err != nil || len(members) > 0 {
			empty = -1
			time.Sleep(pause)
			pause = min(2*pause, 250*time.Millisecond)
		}
	}
}

func (f *Tree) reapRoot(pid int) {
	f.withRoot(func(int) {
		f.root = 0
		var used, own unix.Rusage
		_, _ = unix.Wait4(pid, nil, unix.WNOHANG, &used)
		// A child starts with its parent's peak, so one that is no higher says nothing of the child.
		if unix.Getrusage(unix.RUSAGE_SELF, &own) == nil && used.Maxrss <= own.Maxrss {
			used.Maxrss = 0
		}
		f.usage = Usage{time.Duration(used.Utime.Nano()), time.Duration(used.Stime.Nano()), uint64(used.Maxrss) << 10}
	})
}

func (f *Tree) forget() {
	f.reaper.mu.Lock()
	defer f.reaper.mu.Unlock()
	delete(f.reaper.families, f)
}

// childInfo is the start of the siginfo_t that waitid fills in.
type childInfo struct {
	_, _, code   int32
	_            [0]uintptr // aligns what follows as C does
	_, _, status int32
}

const childExited = 1 // CLD_EXITED

// awaitExit waits for a child to end, and leaves it unreaped.
func awaitExit(pid int) Status {
	var raw unix.Siginfo
	for {
		err := unix.Waitid(unix.P_PID, pid, &raw, unix.WEXITED|unix.WNOWAIT, nil)
		if err == nil {
			break
		}
		if !errors.Is(err, unix.EINTR) {
			panic("wait for a child: " + err.Error())
		}
	}
	info := (*childInfo)(unsafe.Pointer(&raw))
	if info.code == childExited {
		return Status{Code: uint32(info.status)}
	}
	return Status{Signal: syscall.Signal(info.status)}
}
