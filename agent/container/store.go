package container

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// sizeFile marks a complete image. It holds the image's bytes, and its time is that of the last use.
	sizeFile = "size"
	// fetchPoll is how often a job looks whether another has finished with the image that both want.
	fetchPoll = 100 * time.Millisecond
)

var entryName = regexp.MustCompile(`^(image-\d+-[0-9a-f]{32}|(container-\d+|removed)-[A-Z2-7]{26,})$`)

// Store is the directory of a node's unpacked images, and of what its containers have written. All keepers of the node share it.
//
// Each [Entry] is a directory there, which belongs to the keeper's user and which nobody else can list or lock. A job's owner gets
// private directories within it. Whoever uses an entry holds a lock on it: an exclusive one while the entry is filled, and a
// shared one on a complete image. So an entry that is neither locked nor complete is unwanted, and is removed.
// Entries are made, completed and renamed only under the lock of the whole store, which is never held during slow work.
type Store struct {
	dir    string
	remove func(string) error
	free   func(dir string) space
	mu     sync.Mutex // keeps all but one thread from waiting in the kernel for the store's lock

	measuring    sync.Mutex       // guards the two below
	evicted      map[string]error // what evictions returns
	evictedUntil time.Time        // when it must measure again

	trimming   sync.Mutex  // held by TrimLater's goroutine at work
	trimQueued atomic.Bool // another waits for that
}

// NewStore returns the store in a directory, which is made when it is first needed. The function removes a user's tree of files.
func NewStore(dir string, remove func(string) error) *Store {
	return &Store{dir: dir, remove: remove, free: spaceOf}
}

// Entry is an image, or a container's own files, which stays in the store until it is released.
type Entry struct {
	store *Store
	name  string // as it was claimed
	path  string
	lock  *os.File
	owner *syscall.Credential // nil for the keeper's own user
}

// Path returns the path of a directory in the entry.
func (e *Entry) Path(name string) string { return filepath.Join(e.path, name) }

// Mkdir makes directories in the entry that only its owner can enter.
func (e *Entry) Mkdir(names ...string) error {
	for _, name := range names {
		err := os.Mkdir(e.Path(name), 0o700)
		if err == nil && e.owner != nil {
			err = os.Chown(e.Path(name), int(e.owner.Uid), int(e.owner.Gid))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Remove removes a directory that Mkdir has made.
func (e *Entry) Remove(name string) error { return e.store.remove(e.Path(name)) }

// bootID is part of each image's name. Images are not synced, so none is trusted after a crash of the host.
var bootID = sync.OnceValues(func() ([]byte, error) { return os.ReadFile("/proc/sys/kernel/random/boot_id") })

func imageName(owner *syscall.Credential, id string) (string, error) {
	boot, err := bootID()
	return fmt.Sprintf("image-%d-%.16x", uidOf(owner), sha256.Sum256(append([]byte(id), boot...))), err
}

func uidOf(owner *syscall.Credential) uint32 {
	if owner == nil {
		return uint32(os.Geteuid())
	}
	return owner.Uid
}

// Image returns an owner's copy of the image with this id. If there is none, it calls fill with an empty entry, or waits for
// whoever is doing that already. If fill fails, the entry is left to Trim.
func (s *Store) Image(ctx context.Context, owner *syscall.Credential, id string, fill func(*Entry) error) (*Entry, error) {
	name, err := imageName(owner, id)
	if err != nil {
		return nil, err
	}
	for {
		entry, complete, err := s.claim(name, owner)
		if errors.Is(err, unix.EWOULDBLOCK) {
			select {
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-time.After(fetchPoll):
				continue
			}
		}
		if err != nil || complete {
			return entry, err
		}
		if err = fill(entry); err == nil {
			err = entry.complete()
		}
		if err != nil {
			_ = entry.Release() // Trim removes it even so.
			return nil, err
		}
		return entry, nil
	}
}

// Scratch returns an empty entry that Trim removes once it is released.
func (s *Store) Scratch(owner *syscall.Credential) (*Entry, error) {
	entry, _, err := s.claim(fmt.Sprintf("container-%d-%s", uidOf(owner), rand.Text()), owner)
	return entry, err
}

// claim locks the complete entry of a name, or a new and empty one. It returns EWOULDBLOCK while another caller fills it.
func (s *Store) claim(name string, owner *syscall.Credential) (entry *Entry, complete bool, err error) {
	if err := makePassable(s.dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, false, err
	}
	path := filepath.Join(s.dir, name)
	err = s.locked(func() error {
		complete = touch(path) == nil
		if complete {
			entry, err = s.lockEntry(path, unix.LOCK_SH)
			return err
		}
		abandoned, err := s.lockEntry(path, unix.LOCK_EX)
		if err == nil {
			err = errors.Join(abandoned.moveAside(), abandoned.unlock()) // The next Trim removes it.
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := makePassable(path); err != nil {
			return err
		}
		entry, err = s.lockEntry(path, unix.LOCK_EX)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	entry.owner = owner
	return entry, complete, nil
}

// makePassable makes a directory through which users can pass, whatever the umask.
func makePassable(dir string) error {
	if err := os.Mkdir(dir, 0o711); err != nil {
		return err
	}
	return os.Chmod(dir, 0o711)
}

// touch notes a use of a complete image, and fails for any other entry.
func touch(entry string) error {
	now := time.Now()
	return os.Chtimes(filepath.Join(entry, sizeFile), now, now)
}

func (s *Store) locked(do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := flock(dir, unix.LOCK_EX); err != nil {
		return err
	}
	return errors.Join(do(), flock(dir, unix.LOCK_UN))
}

func flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

func (s *Store) lockEntry(path string, how int) (*Entry, error) {
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := flock(lock, how|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Entry{store: s, name: filepath.Base(path), path: path, lock: lock}, nil
}

// unlock does not rely on closing, since a child between its fork and its exec holds the file too.
func (e *Entry) unlock() error { return errors.Join(flock(e.lock, unix.LOCK_UN), e.lock.Close()) }

func (e *Entry) complete() error {
	size := strconv.FormatUint(measure(e.path).bytes, 10)
	return e.store.locked(func() error {
		if err := os.WriteFile(e.Path(sizeFile), []byte(size), 0o600); err != nil {
			_ = os.Remove(e.Path(sizeFile)) // It may not have been made.
			return err
		}
		return flock(e.lock, unix.LOCK_SH)
	})
}

// moveAside frees the entry's name, and leaves it incomplete.
func (e *Entry) moveAside() error {
	_ = os.Remove(e.Path(sizeFile)) // Only an image has one.
	aside := filepath.Join(e.store.dir, "removed-"+rand.Text())
	if err := os.Rename(e.path, aside); err != nil {
		return err
	}
	e.path = aside
	return nil
}

// Release ends the use of an entry, and is quick. A complete image stays for the next user. Anything else is left to Trim.
func (e *Entry) Release() error {
	if touch(e.path) == nil {
		return e.unlock()
	}
	return errors.Join(e.store.locked(e.moveAside), e.unlock())
}

// recordedSize returns the bytes that an image had when it was completed.
func recordedSize(entry string) (bytes uint64, complete bool) {
	text, _ := os.ReadFile(filepath.Join(entry, sizeFile)) // Without it, the entry is not complete.
	bytes, err := strconv.ParseUint(string(text), 10, 64)
	return bytes, err == nil
}

// TrimLater is Trim in the background, since a large tree takes minutes to remove. Calls that come while one waits count as that one.
func (s *Store) TrimLater(keep uint64, failed func(error)) {
	if s.trimQueued.Swap(true) {
		return
	}
	go func() {
		s.trimming.Lock()
		defer s.trimming.Unlock()
		s.trimQueued.Store(false)
		if err := s.Trim(keep); err != nil {
			failed(err)
		}
	}()
}

// Trim removes what was released or left by a dead keeper, and the images that nobody uses but for those last used that fit in so many bytes.
func (s *Store) Trim(keep uint64) error {
	var unwanted []*Entry
	err := s.locked(func() error {
		paths, err := s.lastUsedFirst()
		for _, path := range paths {
			entry, lockErr := s.lockEntry(path, unix.LOCK_EX)
			if lockErr != nil {
				continue
			}
			if size, complete := recordedSize(path); complete && size <= keep {
				keep -= size
				err = errors.Join(err, entry.unlock())
				continue
			}
			err = errors.Join(err, entry.moveAside())
			unwanted = append(unwanted, entry)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) && len(unwanted) == 0 { // No container has run here.
		return nil
	}
	for _, entry := range unwanted {
		err = errors.Join(err, s.remove(entry.path), entry.unlock())
	}
	return err
}

// lastUsedFirst returns the paths of the store's entries. It leaves out whatever else a site keeps there.
func (s *Store) lastUsedFirst() ([]string, error) {
	names, err := os.ReadDir(s.dir)
	var paths []string
	used := map[string]time.Time{}
	for _, name := range names {
		if !entryName.MatchString(name.Name()) {
			continue
		}
		path := filepath.Join(s.dir, name.Name())
		paths = append(paths, path)
		if info, err := os.Stat(filepath.Join(path, sizeFile)); err == nil {
			used[path] = info.ModTime()
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return used[b].Compare(used[a]) })
	return paths, err
}
