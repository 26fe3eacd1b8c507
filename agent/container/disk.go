package container

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// diskPoll is how often a guard looks at the disk. The reserve must outlast that much writing.
	diskPoll = 250 * time.Millisecond
	// unmeasured is what a tree counts as if it is too deep to measure: more than any other.
	unmeasured = 1 << 48
)

// space is how full a disk is.
type space struct {
	reserve uint64 // the bytes that containers must leave free, along with a hundredth of the inodes
	missing uint64 // the bytes by which less is free; an inode counts as leastFile
}

func spaceOf(dir string) space {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return space{}
	}
	reserve := min(disk.Blocks*uint64(disk.Bsize)/20, 2<<30)
	return space{reserve, max(excess(reserve, disk.Bavail*uint64(disk.Bsize)), excess(disk.Files/100, disk.Ffree)*leastFile)}
}

func excess(a, b uint64) uint64 { return a - min(a, b) }

// AwaitShortage returns true once the disk's reserve is touched, and false if ctx ends first.
func (s *Store) AwaitShortage(ctx context.Context) (short bool) {
	poll(ctx, diskPoll, func() bool {
		short = s.free(s.dir).missing > 0
		return short
	})
	return short
}

// Guard keeps entries from filling the disk, on which other jobs and the node's own records depend. A complete image needs it
// too, since its owner can write to it. When the reserve is touched, every unused image is removed. If that is not enough, and
// one of these entries is to go, Guard returns an error. The caller must then stop whatever uses them, and release them.
// It returns nil when ctx ends. An entry may be nil.
func (s *Store) Guard(ctx context.Context, entries ...*Entry) (err error) {
	poll(ctx, diskPoll, func() bool {
		evicted := s.evictions()
		for _, entry := range entries {
			if entry != nil && err == nil {
				err = evicted[entry.name]
			}
		}
		return err != nil
	})
	return err
}

// evictions returns the names of the entries that must go, with the causes. Guards that ask together share one measurement.
func (s *Store) evictions() map[string]error {
	asked := time.Now()
	s.measuring.Lock()
	defer s.measuring.Unlock()
	if s.free(s.dir).missing == 0 {
		return nil
	}
	if asked.After(s.evictedUntil) {
		begun := time.Now()
		_ = s.Trim(0) // What it could not remove counts below.
		s.evicted = s.chooseEvictions()
		s.evictedUntil = time.Now().Add(max(diskPoll, time.Since(begun)))
	}
	return s.evicted
}

// measured is an entry, and what it takes of the disk.
type measured struct {
	name, uid string
	fetching  bool
	bytes     uint64
	weight    uint64 // its bytes, or unmeasured
	written   uint64 // the part of its weight that it did not have as a new image
}

// chooseEvictions ends fetches first, since another node can repeat those. If that cannot be enough, it takes the user whose
// entries are largest, and of those the one to which most was written. Nothing goes if something else has filled the disk.
func (s *Store) chooseEvictions() map[string]error {
	// In this order, what is released or removed meanwhile is never missed.
	entries := s.measureInUse()
	freed := s.measureRemoved()
	disk := s.free(s.dir)
	weights, bytes := map[string]uint64{}, map[string]uint64{}
	var written uint64
	for _, entry := range entries {
		weights[entry.uid] += entry.weight
		bytes[entry.uid] += entry.bytes
		written += entry.written
	}
	if disk.missing == 0 || written < max(disk.reserve/8, 1) {
		return nil
	}
	evicted := map[string]error{}
	evict := func(entry measured) {
		evicted[entry.name] = fmt.Errorf("its user's images and containers take %d MiB, and the disk of %s is nearly full", bytes[entry.uid]>>20, s.dir)
	}
	for _, entry := range entries {
		if entry.fetching {
			evict(entry)
			freed += entry.bytes
		}
	}
	if freed < disk.missing {
		evict(slices.MaxFunc(entries, func(a, b measured) int {
			return cmp.Or(cmp.Compare(weights[a.uid], weights[b.uid]), cmp.Compare(a.uid, b.uid), cmp.Compare(a.written, b.written), cmp.Compare(a.name, b.name))
		}))
	}
	return evicted
}

// measureRemoved returns the bytes of the entries that are being removed.
func (s *Store) measureRemoved() (bytes uint64) {
	paths, _ := s.lastUsedFirst() // It returns those that it could list.
	for _, path := range paths {
		if strings.HasPrefix(filepath.Base(path), "removed-") {
			bytes += measure(path).bytes
		}
	}
	return bytes
}

func (s *Store) measureInUse() (entries []measured) {
	paths, _ := s.lastUsedFirst() // It returns those that it could list.
	for _, path := range paths {
		name := filepath.Base(path)
		kind, rest, _ := strings.Cut(name, "-")
		if kind == "removed" {
			continue
		}
		used := measure(path)
		uid, _, _ := strings.Cut(rest, "-")
		recorded, complete := recordedSize(path)
		entry := measured{name: name, uid: uid, fetching: kind == "image" && !complete, bytes: used.bytes, weight: used.bytes}
		if used.tooDeep {
			entry.weight = unmeasured
		}
		entry.written = excess(entry.weight, recorded)
		entries = append(entries, entry)
	}
	return entries
}
