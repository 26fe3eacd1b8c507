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
// Each child belongs to the thread that started it, which lives as long, and the kernel hands orphans
// to the main thread. So one call on that thread tells whether anything has been orphaned at all.
type Reaper struct {
	label   string
	queries chan chan bool
	limits  inheritance

	mu       sync.Mutex
	families map[*Tree]bool

	censusMu   sync.Mutex
	censusTime time.Time
	members    map[*Tree][]process
	strays     []stray
	known      map[identity]*Tree
}

// A stray is an orphan, with its descendants, that has left its session, dropped its marker, and is in no
// family's cgroup.
type stray struct {
	processes []process
	suspects  []*Tree // those that could have started it
}

// NewReaper makes this process adopt its descendants' orphans. The label starts their markers.
func NewReaper(label string) (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	limits, err := readInheritance()
	if err != nil {
		return nil, fmt.Errorf("read the resource limits: %w", err)
	}
	return &Reaper{label: label, limits: limits, queries: make(chan chan bool), families: map[*Tree]bool{}}, nil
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

// membersOf returns a family's live processes, parents first, from a census begun after the time
// asked. Callers that arrive together share one. A stray counts if it can be nobody else's, or if every
// family that it may belong to is ending.
func (r *Reaper) membersOf(f *Tree, asked time.Time) ([]process, error) {
	r.censusMu.Lock()
	defer r.censusMu.Unlock()
	if !r.censusTime.After(asked) {
		begun := time.Now()
		t, err := readTable()
		if err != nil {
			return nil, err
		}
		r.attribute(t)
		r.censusTime = begun
	}
	members := slices.Clone(r.members[f])
	for _, s := range r.strays {
		suspected := len(s.suspects) == 0 || slices.Contains(s.suspects, f)
		onlySuspect := len(s.suspects) == 1
		allEnding := !slices.ContainsFunc(s.suspects, func(other *Tree) bool { return !other.ending.Load() })
		if suspected && (onlySuspect || allEnding && f.ending.Load()) {
			members = append(members, s.processes...)
		}
	}
	return members, nil
}

// attribute sorts this process's children, each with its descendants, into families and strays.
func (r *Reaper) attribute(t table) {
	families := map[*Tree]bool{} // true for one that is being started
	sessions, markers := map[int]*Tree{}, map[string]*Tree{}
	r.mu.Lock()
	for f := range r.families {
		families[f] = !f.started
		markers[f.marker] = f
		if f.root != 0 {
			sessions[f.root] = f
		}
	}
	r.mu.Unlock()

	known := r.known
	ownSession, _ := unix.Getsid(0)
	r.members, r.known, r.strays = map[*Tree][]process{}, map[identity]*Tree{}, nil
	claim := func(f *Tree, child process) {
		for _, p := range t.withDescendants(child) {
			r.members[f] = append(r.members[f], p)
			r.known[p.identity] = f
			if p.session != ownSession { // where a new root is for an instant
				sessions[p.session] = f
			}
		}
	}
	var unclaimed []process
	for _, child := range t[os.Getpid()] {
		f := cmp.Or(sessions[child.pid], sessions[child.session], known[child.identity])
		if f == nil {
			f = markers[child.marker()]
		}
		if f == nil {
			f = byCgroup(families, child)
		}
		if f == nil {
			unclaimed = append(unclaimed, child)
		} else {
			claim(f, child)
		}
	}
	for _, child := range unclaimed {
		if f := sessions[child.session]; f != nil {
			claim(f, child)
		} else if processes := t.withDescendants(child); len(processes) > 0 {
			r.strays = append(r.strays, stray{processes, suspects(families, child)})
		}
	}
}

func byCgroup(families map[*Tree]bool, p process) *Tree {
	listing := p.cgroups()
	for f := range families {
		if f.cgroup != "" && strings.Contains(listing, "/"+f.cgroup+"\n") {
			return f
		}
	}
	return nil
}

// suspects returns the families that are older than the process and of its user, or if it has changed
// its user, all that are older. A family that is being started has a child that is not yet its user's.
func suspects(families map[*Tree]bool, p process) []*Tree {
	uid := p.uid()
	var older, sameUser []*Tree
	for f, starting := range families {
		if f.born > p.start || (f.helper || f.cgroup != "") && !starting {
			continue
		}
		older = append(older, f)
		if f.uid == uid || starting {
			sameUser = append(sameUser, f)
		}
	}
	if len(sameUser) > 0 {
		return sameUser
	}
	return older
}
