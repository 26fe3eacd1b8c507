//go:build upgrade

package upgrade

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/simulation"
	"github.com/quorate/quorate/rpc/testseed"
)

// Until a cluster is finalized, controllers of both releases apply one log.
func TestTheLastReleaseMakesTheSameStateOfASimulatedLog(t *testing.T) {
	const logs = 200
	dir, source := t.TempDir(), oldSource(t)
	if err := os.CopyFS(filepath.Join(source, "replay"), os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	replay, snapshots := []string{"go", "run", "-buildvcs=false", "./replay"}, map[string][]byte{}
	for seed := testseed.Or(t, 1); len(snapshots) < logs; seed++ {
		log, snapshot := simulation.LogAtVersion1(seed)
		if log == nil {
			continue
		}
		path := filepath.Join(dir, fmt.Sprint("seed", seed))
		if err := os.WriteFile(path, log, 0o600); err != nil {
			t.Fatal(err)
		}
		replay, snapshots[path] = append(replay, path), snapshot
	}
	run(t, source, nil, replay...)
	for path, ours := range snapshots {
		if theirs, err := os.ReadFile(path + ".snapshot"); err != nil || !bytes.Equal(ours, theirs) {
			t.Errorf("with %s, the snapshots differ: %v", filepath.Base(path), err)
		}
	}
}
