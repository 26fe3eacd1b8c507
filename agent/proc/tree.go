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
	pid    int // set before Start returns

	root    int  // guarded by reaper.mu; zero once the id may be reused
	started bool // guarded by reaper.mu
	ending  atomic.Bool

	status Status
	meter  meter
	exited chan struct{}
	gone   chan struct{}
}

// Status is how a process ended.
type Status struct {
	Code   uint32
	Signal syscall.Signal
}

// Exited is closed when the root has ended.
func (tree *Tree) Exited() <-chan struct{} { return tree.exited }

// Gone is closed when every process of the tree has ended.
func (tree *Tree) Gone() <-chan struct{} { return tree.gone }

// Status returns how the root ended, if it has.
func (tree *Tree) Status() (Status, bool) {
	select {
	case <-tree.exited:
		return tree.status, true
	case <-tree.gone: // which may be closed an instant sooner
		return tree.status, true
	default:
		return Status{}, false
	}
}

// SignalRoot sends a signal to the root alone.
func (tree *Tree) SignalRoot(signal syscall.Signal) {
	tree.withRoot(func(pid int) { _ = unix.Kill(pid, signal) })
}

// PID returns the id that the root has or had.
func (tree *Tree) PID() int { return tree.pid }

func (tree *Tree) withRoot(do func(pid int)) {
	tree.reaper.mu.Lock()
	defer tree.reaper.mu.Unlock()
	if tree.root != 0 {
		do(tree.root)
	}
}

// follow runs on the thread that started the root, until the tree is gone. The root stays unreaped
// while others may live, which keeps the id of its session from being reused.
func (tree *Tree) follow(pid int) {
	if !tree.helper {
		tree.startMeter(pid)
	}
	tree.status = awaitExit(pid)
	alone := tree.helper || !tree.reaper.hasOrphans()
	if alone {
		tree.reapRoot(pid)
		// With CLONE_PARENT the root may have made a sibling, which is this thread's child and no orphan.
		alone = !reapThread()
	}
	if !alone {
		tree.ending.Store(true) // Otherwise it would count as gone while a stray that may belong to it lives.
		close(tree.exited)
		tree.awaitEmpty()
		tree.reapRoot(pid)
	}
	tree.forget()
	close(tree.gone)
	if alone {
		close(tree.exited)
	}
}

// awaitEmpty waits for two empty scans in a row, since one scan can miss a process whose parent dies during it.
func (tree *Tree) awaitEmpty() {
	pause := time.Millisecond
	for empty := 0; empty < 2; empty++ {
		if members, err := tree.reaper.membersOf(tree, time.Now()); err != nil || len(members) > 0 {
			empty = -1
			time.Sleep(pause)
			pause = min(2*pause, 250*time.Millisecond)
		}
	}
}

func (tree *Tree) reapRoot(pid int) {
	tree.finishMeter(func(used *unix.Rusage) {
		tree.withRoot(func(int) {
			tree.root = 0
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, used)
		})
	})
}

func (tree *Tree) forget() {
	tree.reaper.mu.Lock()
	defer tree.reaper.mu.Unlock()
	delete(tree.reaper.trees, tree)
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
