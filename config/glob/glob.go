package glob

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// IsPattern reports whether a path has any of the marks *, ? and [.
func IsPattern(path string) bool { return strings.ContainsAny(path, "*?[") }

// Programs returns the files that an absolute path stands for, in the order in which they are run: the reverse of the
// order of their bytes. As in a shell, only a dot matches the first dot of a name, and [! begins a set of characters to leave out.
// Directories are passed over. It fails if the directory that the pattern begins in cannot be read, since that would hide
// programs that should run.
func Programs(path string) ([]string, error) {
	if !IsPattern(path) {
		return []string{path}, nil
	}
	pattern := strings.ReplaceAll(filepath.Clean(path), "[!", "[^")
	if _, err := os.ReadDir(filepath.Dir(pattern[:strings.IndexAny(pattern+"*", "*?[")] + "x")); err != nil {
		return nil, err
	}
	matches, err := filepath.Glob(pattern)
	matches = slices.DeleteFunc(matches, func(match string) bool {
		info, err := os.Stat(match)
		return err == nil && info.IsDir() || isHidden(match, pattern)
	})
	slices.Sort(matches)
	slices.Reverse(matches)
	return matches, err
}

func isHidden(match, pattern string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(match, "/") {
		if strings.HasPrefix(name, ".") && !strings.HasPrefix(parts[i], ".") {
			return true
		}
	}
	return false
}
