package outdir

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	fstab = "/etc/fstab"
	// fillWait is how long a new directory has to get its first entry. Another task of root's may have just made it.
	fillWait = 2 * time.Second
)

// unmounted returns a mount point of a table in fstab's format that is above one of some paths and has nothing mounted,
// or "". It looks at no other mount point, since any might hang.
func unmounted(table string, paths ...string) string {
	text, err := os.ReadFile(table)
	if err != nil { // Many hosts have none.
		return ""
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		point := filepath.Clean(unescape.Replace(fields[1]))
		onTheWay := slices.ContainsFunc(paths, func(path string) bool { return within(path, point) })
		if onTheWay && !isMounted(point) {
			return point
		}
	}
	return ""
}

func isMounted(point string) bool {
	resolved, err := filepath.EvalSymlinks(point)
	if err != nil {
		return false
	}
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(resolved))
	return err == nil && len(mounts) > 0
}

// looksLikeMountPoint reports whether a directory is on the root file system, belongs to root and is empty.
func looksLikeMountPoint(dir string) bool {
	var own, root unix.Stat_t
	if unix.Stat(dir, &own) != nil || unix.Stat("/", &root) != nil || own.Dev != root.Dev || own.Uid != 0 {
		return false
	}
	return staysEmpty(dir, min(fillWait-time.Since(time.Unix(own.Mtim.Unix())), fillWait)) && !isMounted(dir)
}

// staysEmpty reports whether a directory is empty, and still is after some time.
func staysEmpty(dir string, wait time.Duration) bool {
	for end := time.Now().Add(wait); isEmpty(dir); time.Sleep(10 * time.Millisecond) {
		if !time.Now().Before(end) {
			return true
		}
	}
	return false
}

func isEmpty(dir string) bool {
	listing, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer listing.Close()
	_, err = listing.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
