package fsm

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A damaged snapshot is refused, or gives a state that comes back unchanged from a snapshot of its own.
// The seeds are the states that the scenarios reach halfway.
func FuzzRestore(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.txt")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		s := &scenario{t: f, state: New(), now: int64(time.Hour)}
		s.apply(&Command{Op: &Command_Init{&Init{ClusterVersion: Version, Config: s.parseConfig("")}}})
		steps := strings.Split("\n"+string(text), "\n> ")[1:]
		for _, step := range steps[:len(steps)/2] {
			line, _, _ := strings.Cut(step, "\n")
			s.step(strings.Fields(line))
		}
		f.Add(snapshotOf(f, s.state))
	}
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		if s, err := Restore(bytes.NewReader(snapshot)); err == nil {
			restored(t, s)
		}
	})
}
