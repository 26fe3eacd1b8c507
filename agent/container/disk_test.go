package container

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var alice, bob = &syscall.Credential{Uid: 1}, &syscall.Credential{Uid: 2}

// fullStore is on a disk that lacks 1 MiB of its reserve, whatever is removed.
type fullStore struct {
	*Store
	t *testing.T
}

func newFullStore(t *testing.T) fullStore {
	s := NewStore(t.TempDir(), os.RemoveAll)
	s.free = func(string) space { return space{reserve: 8 * mib, missing: mib} }
	return fullStore{s, t}
}

func (s fullStore) container(owner *syscall.Credential, bytes int) *Entry {
	entry, err := s.Scratch(owner)
	must(s.t, errors.Join(err, fillWith(bytes)(entry)))
	return entry
}

func (s fullStore) image(owner *syscall.Credential, bytes int) *Entry {
	entry, err := s.Image(s.t.Context(), owner, "id", fillWith(bytes))
	must(s.t, err)
	return entry
}

func (s fullStore) expectEvicted(entries ...*Entry) {
	s.t.Helper()
	var want []string
	for _, entry := range entries {
		want = append(want, entry.name)
	}
	if got := slices.Collect(maps.Keys(s.chooseEvictions())); !slices.Equal(got, want) {
		s.t.Errorf("%v must go; want %v", got, want)
	}
}

func TestOnAFullDiskUnusedImagesGoAndOnlyTheLargestWriterIsStopped(t *testing.T) {
	s := newFullStore(t)
	must(t, s.image(alice, 16).Release())
	small, large := s.container(alice, mib), s.container(alice, 2*mib)
	if err := s.Guard(t.Context(), nil, large); err == nil || !strings.Contains(err.Error(), "take 3 MiB") {
		t.Errorf("the largest gets %v", err)
	}
	s.expectEvicted(large)
	expectEntries(t, s.Store, small, large)
}

func TestManySmallContainersCountTogether(t *testing.T) {
	s := newFullStore(t)
	s.container(bob, 2*mib)
	for range 5 {
		s.container(alice, mib/2)
	}
	s.expectEvicted(s.container(alice, 3*mib/4))
}

func TestAnImageInUseCountsAsItIsNow(t *testing.T) {
	s := newFullStore(t)
	image := s.image(alice, 2*mib)
	s.container(alice, 16)
	s.expectEvicted() // Something else has filled the disk.
	s.container(bob, 3*mib)
	must(t, fillWith(4*mib)(image))
	s.expectEvicted(image)
}

func TestAFetchGivesWayToRunningContainers(t *testing.T) {
	s := newFullStore(t)
	s.container(alice, 3*mib)
	_, err := s.Image(t.Context(), bob, "id", func(e *Entry) error {
		must(t, fillWith(2*mib)(e))
		s.expectEvicted(e)
		return nil
	})
	must(t, err)
}

func TestNothingIsStoppedWhileARemovalMakesTheRoom(t *testing.T) {
	s := newFullStore(t)
	s.container(alice, 3*mib)
	must(t, s.container(bob, 2*mib).Release())
	s.expectEvicted()
}

func TestLinksAreNotFollowedAndDepthHidesNothing(t *testing.T) {
	s := newFullStore(t)
	large, other := s.container(bob, 2*mib), s.container(alice, 16)
	must(t, errors.Join(os.Symlink(large.path, other.Path("one")), os.Symlink(large.path, other.Path("two"))))
	s.expectEvicted(large)
	must(t, os.MkdirAll(other.Path(strings.Repeat("d/", deepest+1)), 0o700))
	s.expectEvicted(other)
}

func TestAFetchIsSeenToGrowByAnotherKeeper(t *testing.T) {
	dir := t.TempDir()
	grew := make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := NewStore(dir, os.RemoveAll).Image(ctx, nil, "id", func(e *Entry) error {
		go NewStore(dir, os.RemoveAll).WatchFetch(ctx, nil, "id", time.Millisecond, func() {
			select {
			case grew <- struct{}{}:
			case <-ctx.Done():
			}
		})
		<-grew
		must(t, fillWith(mib)(e))
		<-grew
		return nil
	})
	must(t, err)
}
