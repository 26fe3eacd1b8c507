package proc

import (
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// othersLife is how long an id counts as that of a process that does not descend from this one. It might be reused meanwhile, so
// only samples rely on that, and never signals.
const othersLife = 30 * time.Second

// sampleScans are the scans that are made for samples. They cost little on a host with many processes, since they read only
// this process's descendants and what is new.
type sampleScans struct {
	last          time.Time
	took          atomic.Int64 // how long the last one did
	members       map[*Tree][]process
	others        map[int]bool
	othersExpired time.Time
}

// sampledMembers returns a tree's live processes, parents first, from a scan begun after the time asked. A stray counts if it can
// be nobody else's.
func (r *Reaper) sampledMembers(tree *Tree, asked time.Time) []process {
	r.scanMu.Lock()
	defer r.scanMu.Unlock()
	s := &r.sampleScans
	if begun := time.Now(); !s.last.After(asked) {
		t, err := s.readTable(begun)
		if err != nil {
			return nil
		}
		r.attribute(t)
		s.last, s.members, r.scanTime = begun, r.members, time.Time{}
		s.took.Store(int64(time.Since(begun)))
		for _, stray := range r.strays {
			if len(stray.candidates) == 1 {
				s.members[stray.candidates[0]] = append(s.members[stray.candidates[0]], stray.processes...)
			}
		}
	}
	members := slices.Clone(s.members[tree])
	if len(members) == 0 { // The tree may be younger than the scan.
		var pid int
		tree.withRoot(func(root int) { pid = root })
		if root, err := readProcess(pid); err == nil && root.parent == os.Getpid() {
			members = append(members, root)
		}
	}
	return members
}

// life returns for how long a scan serves the periodic samples. It keeps scans to a tenth of a CPU while many tasks start.
func (s *sampleScans) life() time.Duration { return min(10*time.Duration(s.took.Load()), time.Second) }

func (s *sampleScans) readTable(now time.Time) (table, error) {
	if now.After(s.othersExpired) {
		s.others, s.othersExpired = map[int]bool{}, now.Add(othersLife)
	}
	t, err := readTableExcept(s.others)
	// The children of another process are others too. One whose parent was not seen may be an orphan on its way here.
	for queue := slices.Concat(t[0], s.childrenOfOthers(t)); len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; p.pid != os.Getpid() && !s.others[p.pid] {
			s.others[p.pid] = true
			queue = append(queue, t[p.pid]...)
		}
	}
	return t, err
}

func (s *sampleScans) childrenOfOthers(t table) (children []process) {
	for parent, own := range t {
		if s.others[parent] {
			children = append(children, own...)
		}
	}
	return children
}
