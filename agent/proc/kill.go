package proc

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// KillDescendants sends SIGKILL to everything below this process, and returns how many it found.
func KillDescendants() (int, error) {
	t, err := readTable()
	if err != nil {
		return 0, fmt.Errorf("list processes: %w", err)
	}
	return killAll(t.withDescendants(t[os.Getpid()]...)), nil
}

// KillMarked sends SIGKILL to what a dead Reaper with this label left behind, and returns how many it
// found: the processes that carry the label in a cgroup's name or in their marker, those in the sessions
// of the latter, the children of adopter if that is not zero, and the descendants of all these.
func KillMarked(label string, adopter int) (int, error) {
	t, err := readTable()
	if err != nil {
		return 0, fmt.Errorf("list processes: %w", err)
	}
	sessions := map[int]bool{}
	for _, children := range t {
		for _, p := range children {
			if strings.HasPrefix(p.marker(), label+".") {
				sessions[p.session] = true
			}
		}
	}
	var tops []process
	for parent, children := range t {
		for _, p := range children {
			if sessions[p.session] || adopter != 0 && parent == adopter || strings.Contains(p.cgroups(), label) {
				tops = append(tops, p)
			}
		}
	}
	return killAll(t.withDescendants(tops...)), nil
}

func killAll(processes []process) int {
	for _, p := range processes {
		p.signal(syscall.SIGKILL)
	}
	return len(processes)
}
