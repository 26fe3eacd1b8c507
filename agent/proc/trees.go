package proc

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Trees are acted on together, so that they share one scan of the host's processes.
type Trees []*Tree

// Live returns those that are not gone.
func (all Trees) Live() Trees {
	return slices.DeleteFunc(slices.Clone(all), func(tree *Tree) bool {
		select {
		case <-tree.gone:
			return true
		default:
			return false
		}
	})
}

// Gone returns a channel that is closed when every process has ended.
func (all Trees) Gone() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		for _, tree := range all {
			<-tree.gone
		}
		close(gone)
	}()
	return gone
}

// members returns each live process once, though a stray may count for several trees.
func (all Trees) members() (members []process) {
	asked, seen := time.Now(), map[processKey]bool{}
	for _, tree := range all.Live() {
		own, _ := tree.reaper.membersOf(tree, asked)
		for _, p := range own {
			if !seen[p.processKey] {
				seen[p.processKey] = true
				members = append(members, p)
			}
		}
	}
	return members
}

// Signal sends the signals, in order, to every process.
func (all Trees) Signal(signals ...syscall.Signal) {
	for _, p := range all.members() {
		p.signal(signals...)
	}
}

// SignalExcept sends a signal to every process but those that run a program of this name.
func (all Trees) SignalExcept(name string, signal syscall.Signal) {
	for _, p := range all.members() {
		if p.name != name {
			p.signal(signal)
		}
	}
}

// Terminate asks every process to end, waking those that are stopped.
func (all Trees) Terminate() {
	all.end()
	all.Signal(unix.SIGCONT, unix.SIGTERM)
}

// Kill sends SIGKILL to every process. It does not wait, and one that is being born may be missed, so
// a caller repeats it until the trees are gone.
func (all Trees) Kill() {
	all.end()
	// The scan comes first, because once a root is dead its children no longer show as its descendants.
	members := all.members()
	for _, tree := range all {
		tree.withRoot(func(pid int) { _ = unix.Kill(-pid, unix.SIGKILL) })
	}
	killAll(members)
}

func (all Trees) end() {
	for _, tree := range all {
		tree.ending.Store(true)
	}
}
