package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/wire"
)

// Plain files stand in for those of version 2, since a test cannot fill the host.
func TestWhoIsBlamedForAKill(t *testing.T) {
	cgroups.TestMode = true
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		t.Fatal(err)
	}
	total := host.Totalram * uint64(host.Unit)
	for name, test := range map[string]struct {
		kills, limitEvents, peak uint64
		want                     OOMKill
	}{
		"no kill":            {0, 0, total, NotKilled},
		"at its limit":       {1, 1, total / 2, KilledAtLimit},
		"within its limit":   {1, 0, total / 2, KilledByHost},
		"it filled the host": {1, 0, total / 100 * 95, KilledAtLimit},
	} {
		base := &wire.Cgroups{Unified: true}
		attempt := &Group{base: base, dirs: map[string]string{Memory: t.TempDir()}}
		subgroup := &Group{base: base, parent: attempt, dirs: map[string]string{Memory: t.TempDir()}}
		write := func(g *Group, file, format string, value uint64) {
			if err := os.WriteFile(filepath.Join(g.dirs[Memory], file), fmt.Appendf(nil, format, value), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		write(attempt, "memory.events.local", "oom %d\n", 0)
		subgroup.startOOMCounter()
		write(attempt, "memory.events.local", "oom %d\n", test.limitEvents)
		write(attempt, "memory.peak", "%d\n", test.peak)
		write(subgroup, "memory.events", "oom 0\noom_kill %d\n", test.kills)
		if got := subgroup.OOMKill(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
