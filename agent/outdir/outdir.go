package outdir

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An Opener is open(2) for a path that exists.
type Opener func(path string, flags int) (fd int, err error)

// Open is the Opener of a process that runs as the user.
func Open(path string, flags int) (int, error) { return unix.Open(path, flags|unix.O_CLOEXEC, 0) }

// Make makes the missing directories above a file, whose path is absolute, for a job that works in workDir.
func Make(file, workDir string, open Opener) error {
	dir, missing, err := plan(file, workDir, open)
	if err != nil {
		return err
	}
	for _, name := range missing {
		if err := makeIn(dir, name, open); err != nil {
			return fmt.Errorf("cannot make the directory %s: %w", dir+name, err)
		}
		dir += name + "/"
	}
	return nil
}

func makeIn(dir, name string, open Opener) error {
	fd, err := open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Mkdirat(fd, name, 0o777); !errors.Is(err, unix.EEXIST) { // Another task may have been first.
		return err
	}
	return nil
}

// Check makes nothing. It returns the last directory above a file that exists, unless Make would refuse to make the others.
func Check(file string, open Opener) (dir string, err error) {
	dir, _, err = plan(file, "", open)
	return dir, err
}

// plan returns the last directory above a file that exists, with a slash at its end, and the names of those that are missing.
func plan(file, workDir string, open Opener) (dir string, missing []string, err error) {
	dir, base := filepath.Split(file)
	if base == "" || !filepath.IsAbs(dir) {
		return "", nil, unix.ENOENT
	}
	for {
		fd, err := open(dir, unix.O_PATH|unix.O_DIRECTORY)
		if err == nil {
			_ = unix.Close(fd) // Nothing can be written through it.
			break
		}
		if !errors.Is(err, unix.ENOENT) || strings.Trim(dir, "/") == "" {
			return "", nil, err
		}
		var name string
		dir, name = filepath.Split(strings.TrimRight(dir, "/"))
		missing = append(missing, name)
	}
	slices.Reverse(missing)
	missing = slices.DeleteFunc(missing, func(name string) bool { return name == "." })
	if len(missing) == 0 {
		return dir, nil, nil
	}
	if why := whyNotMade(dir, missing, workDir); why != "" {
		return "", nil, fmt.Errorf("%w, and %s is not made, because %s", unix.ENOENT, dir+missing[0], why)
	}
	return dir, missing, nil
}

// whyNotMade returns "" if the missing directories may be made in dir.
func whyNotMade(dir string, missing []string, workDir string) string {
	var first unix.Stat_t
	if unix.Lstat(dir+missing[0], &first) == nil && first.Mode&unix.S_IFMT == unix.S_IFLNK {
		return "it is a link whose target is missing"
	}
	if slices.Contains(missing, "..") {
		return "the path leaves it again by .."
	}
	if workDir != "" && within(filepath.Clean(workDir), filepath.Join(dir, missing[0])) {
		return "a missing working directory is never made"
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err.Error()
	}
	rest := filepath.Join(missing...)
	if point := unmounted(fstab, filepath.Join(dir, rest), filepath.Join(resolved, rest)); point != "" {
		return fmt.Sprintf("%s lists %s, which is not mounted", fstab, point)
	}
	if resolved == "/" {
		return "it may be a mount that is missing"
	}
	if !isExempt(resolved, workDir) && looksLikeMountPoint(resolved) {
		return resolved + " is an empty directory of root's, which may be a mount point with nothing mounted"
	}
	return ""
}

// isExempt reports whether a directory is in one that is known to be what it should be.
func isExempt(dir, workDir string) bool {
	for _, known := range []string{"/tmp", "/var/tmp", workDir} {
		resolved, err := filepath.EvalSymlinks(known)
		if err == nil && resolved != "/" && within(dir, resolved) {
			return true
		}
	}
	return false
}

// within reports whether a path is a directory or lies below it. Both are clean.
func within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }
