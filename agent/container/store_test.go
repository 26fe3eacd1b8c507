package container

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const mib = 1 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fillWith(bytes int) func(*Entry) error {
	return func(e *Entry) error {
		content := make([]byte, bytes)
		_, _ = rand.Read(content) // It never fails. A file system might compress anything else.
		return os.WriteFile(e.Path("file"), content, 0o600)
	}
}

func expectEntries(t *testing.T, s *Store, entries ...*Entry) {
	t.Helper()
	got, _ := filepath.Glob(filepath.Join(s.dir, "*"))
	var want []string
	for _, entry := range entries {
		want = append(want, entry.path)
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the store has %v; want %v", got, want)
	}
}

func TestKeepersShareOneFetchAndTakeOverAFailedOne(t *testing.T) {
	dir := t.TempDir()
	var fills, failures atomic.Int32
	var keepers sync.WaitGroup
	for range 4 {
		keepers.Go(func() {
			entry, err := NewStore(dir, os.RemoveAll).Image(t.Context(), nil, "id", func(e *Entry) error {
				if fills.Add(1) == 1 {
					return errors.Join(os.WriteFile(e.Path("half"), nil, 0o600), context.Canceled)
				}
				return fillWith(16)(e)
			})
			if err != nil {
				failures.Add(1)
				return
			}
			files, _ := filepath.Glob(entry.Path("*"))
			if !slices.Equal(files, []string{entry.Path("file"), entry.Path(sizeFile)}) || entry.Release() != nil {
				t.Errorf("the image has %v", files)
			}
		})
	}
	keepers.Wait()
	if fills.Load() != 2 || failures.Load() != 1 {
		t.Errorf("%d fetches, and %d failures", fills.Load(), failures.Load())
	}
}

func TestTrimKeepsWhatIsInUseAndWhatWasUsedLast(t *testing.T) {
	s := NewStore(t.TempDir(), os.RemoveAll)
	image := func(id string, bytes int, age time.Duration) *Entry {
		entry, err := s.Image(t.Context(), nil, id, fillWith(bytes))
		must(t, err)
		if age > 0 {
			must(t, entry.Release())
			must(t, os.Chtimes(entry.Path(sizeFile), time.Time{}, time.Now().Add(-age)))
		}
		return entry
	}
	used, recent := image("used", 3*mib, 0), image("recent", mib, time.Hour)
	image("large", 3*mib, time.Minute)
	image("old", mib, 2*time.Hour)
	running, err := s.Scratch(nil)
	must(t, err)
	dead, err := s.Scratch(nil)
	must(t, errors.Join(err, dead.unlock()))

	must(t, s.Trim(2*mib))
	expectEntries(t, s, used, recent, running)
	must(t, errors.Join(used.Release(), running.Release(), s.Trim(0)))
	expectEntries(t, s)
}

func TestADeadKeepersFetchIsNotServed(t *testing.T) {
	s := NewStore(t.TempDir(), os.RemoveAll)
	entry, err := s.Image(t.Context(), nil, "id", fillWith(16))
	must(t, errors.Join(err, os.Remove(entry.Path(sizeFile)), entry.unlock()))
	entry, err = s.Image(t.Context(), nil, "id", func(*Entry) error { return nil })
	must(t, errors.Join(err, s.Trim(math.MaxUint64)))
	expectEntries(t, s, entry)
	if _, err := os.Stat(entry.Path("file")); err == nil {
		t.Error("the half-made image was used")
	}
}

func TestReleaseLeavesTheRemovalToTheBackground(t *testing.T) {
	removing := make(chan string)
	s := NewStore(t.TempDir(), func(path string) error {
		removing <- path
		return nil
	})
	entry, err := s.Scratch(nil)
	must(t, errors.Join(err, entry.Release()))
	s.TrimLater(0, func(error) {})
	if path := <-removing; !strings.HasPrefix(filepath.Base(path), "removed-") {
		t.Errorf("%s is removed", path)
	}
}
