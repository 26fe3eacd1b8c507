package proc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Reaper adopts the orphans of the processes that it starts, and knows whose they are. A process may
// have one Reaper, and must start no children but through it.
//
// Each child belongs to the thread that started it, and that thread lives as long as the child. The kernel hands
// orphans to the main thread. So one wait call on the main thread tells whether anything has been orphaned at all.
type Reaper struct {
	label   string
	queries chan chan bool
	limits  childLimits

	mu    sync.Mutex
	trees map[*Tree]bool

	scanMu      sync.Mutex
	scanTime    time.Time
	members     map[*Tree][]process
	strays      []stray
	known       map[processKey]*Tree
	sampleScans sampleScans
}

// A stray is an orphan, with its descendants, that has left its session, dropped its marker, and is in no
// tree's cgroup.
type stray struct {
	processes  []process
	candidates []*Tree // those that could have started it
}

// NewReaper makes this process adopt its descendants' orphans. The label starts their markers.
func NewReaper(label string) (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	limits, err := readChildLimits()
	if err != nil {
		return nil, fmt.Errorf("read the resource limits: %w", err)
	}
	return &Reaper{label: label, limits: limits, queries: make(chan chan bool), trees: map[*Tree]bool{}}, nil
}

// Serve reaps orphans until done is closed. It must run on a goroutine that is locked to the main thread.
func (r *Reaper) Serve(done <-chan struct{}) {
	if unix.Gettid() != os.Getpid() {
		panic("Reaper.Serve is not on the main thread")
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	for {
		select {
		case <-exits:
			reapThread()
		case answer := <-r.queries:
			answer <- reapThread()
		case <-done:
			return
		}
	}
}

// reapThread reaps the calling thread's dead children, and reports whether it has live ones.
func reapThread() bool {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WNOTHREAD|unix.WALL, nil)
		if pid <= 0 && !errors.Is(err, unix.EINTR) {
			return !errors.Is(err, unix.ECHILD)
		}
	}
}

func (r *Reaper) hasOrphans() bool {
	answer := make(chan bool)
	r.queries <- answer
	return <-answer
}

// membersOf returns a tree's live processes, parents first, from a scan of /proc begun after the time
// asked. Callers that arrive together share a scan. A stray counts if it can be nobody else's, or if every
// tree that it may belong to is ending.
func (r *Reaper) membersOf(tree *Tree, asked time.Time) ([]process, error) {
	r.scanMu.Lock()
	defer r.scanMu.Unlock()
	if !r.scanTime.After(asked) {
		begun := time.Now()
		t, err := readTable()
		if err != nil {
			return nil, err
		}
		r.attribute(t)
		r.scanTime = begun
	}
	members := slices.Clone(r.members[tree])
	for _, s := range r.strays {
		isCandidate := len(s.candidates) == 0 || slices.Contains(s.candidates, tree)
		onlyCandidate := len(s.candidates) == 1
		allEnding := !slices.ContainsFunc(s.candidates, func(other *Tree) bool { return !other.ending.Load() })
		if isCandidate && (onlyCandidate || allEnding && tree.ending.Load()) {
			members = append(members, s.processes...)
		}
	}
	return members, nil
}

// attribute sorts this process's children, each with its descendants, into trees and strays.
func (r *Reaper) attribute(t table) {
	trees := map[*Tree]bool{} // true for one that is being started
	sessions, markers := map[int]*Tree{}, map[string]*Tree{}
	r.mu.Lock()
	for tree := range r.trees {
		trees[tree] = !tree.started
		markers[tree.marker] = tree
		if tree.root != 0 {
			sessions[tree.root] = tree
		}
	}
	r.mu.Unlock()

	known := r.known
	ownSession, _ := unix.Getsid(0)
	r.members, r.known, r.strays = map[*Tree][]process{}, map[processKey]*Tree{}, nil
	claim := func(tree *Tree, child process) {
		for _, p := range t.withDescendants(child) {
			r.members[tree] = append(r.members[tree], p)
			r.known[p.processKey] = tree
			if p.session != ownSession { // A new root is in this process's session for an instant.
				sessions[p.session] = tree
			}
		}
	}
	var unclaimed []process
	for _, child := range t[os.Getpid()] {
		tree := cmp.Or(sessions[child.pid], sessions[child.session], known[child.processKey])
		if tree == nil {
			tree = markers[child.marker()]
		}
		if tree == nil {
			tree = byCgroup(trees, child)
		}
		if tree == nil {
			unclaimed = append(unclaimed, child)
		} else {
			claim(tree, child)
		}
	}
	for _, child := range unclaimed {
		if tree := sessions[child.session]; tree != nil {
			claim(tree, child)
		} else if processes := t.withDescendants(child); len(processes) > 0 {
			r.strays = append(r.strays, stray{processes, candidates(trees, child)})
		}
	}
}

func byCgroup(trees map[*Tree]bool, p process) *Tree {
	listing := p.cgroups()
	for tree := range trees {
		if tree.cgroup != "" && strings.Contains(listing, "/"+tree.cgroup+"\n") {
			return tree
		}
	}
	return nil
}

// candidates returns the trees that may have started a process: those that are older than it and of its user. If there are
// none, it has changed its user, and all older trees count. A tree that is being started counts whatever its user, because its
// root has the keeper's user until just before the exec.
func candidates(trees map[*Tree]bool, p process) []*Tree {
	uid := p.uid()
	var older, sameUser []*Tree
	for tree, starting := range trees {
		if tree.born > p.start || (tree.helper || tree.cgroup != "") && !starting {
			continue
		}
		older = append(older, tree)
		if tree.uid == uid || starting {
			sameUser = append(sameUser, tree)
		}
	}
	if len(sameUser) > 0 {
		return sameUser
	}
	return older
}
