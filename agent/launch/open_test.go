package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// identify says which file an open gave, or why it gave none.
func identify(fd int, err error) string {
	var stat unix.Stat_t
	if err == nil {
		err = errors.Join(unix.Fstat(fd, &stat), unix.Close(fd))
	}
	return fmt.Sprint(stat.Dev, stat.Ino, err)
}

func TestPathsOpenAsInTheKernel(t *testing.T) {
	t.Chdir(t.TempDir())
	top, err := os.Getwd()
	err = errors.Join(err, os.MkdirAll("dir/dir", 0o755), os.WriteFile("file", nil, 0o644), os.WriteFile("dir/file", nil, 0o644))
	links := map[string]string{"deep": "dir/dir", "absolute": top + "/dir/", "alias": "deep/../file", "loop": "loop", "broken": "absent", "dir/alias": "../alias"}
	names := []string{"", ".", "..", "dir", "file", "absent", "deep", "absolute", "alias", "loop", "broken", strings.Repeat("n", 300)}
	for name, target := range links {
		err = errors.Join(err, os.Symlink(target, name))
	}
	if err != nil {
		t.Fatal(err)
	}
	paths := []string{"", "/", "/proc/self/cmdline", "/proc/mounts", top + "/alias", strings.Repeat("./", 2048)}
	for _, a := range names[1:] {
		paths = append(paths, a)
		for _, b := range names {
			for _, c := range names {
				paths = append(paths, a+"/"+b, a+"/"+b+"/"+c)
			}
		}
	}
	for _, path := range paths {
		for _, flags := range []int{unix.O_RDONLY, unix.O_PATH | unix.O_DIRECTORY} {
			if got, want := identify(openPath(path, flags)), identify(unix.Open(path, flags|unix.O_CLOEXEC, 0)); got != want {
				t.Errorf("%.60q with %#x: got %s, want %s", path, flags, got, want)
			}
		}
	}
	if err := tryOpen("broken", unix.O_WRONLY|unix.O_CREAT); err != nil || unix.Access("absent", unix.F_OK) != nil {
		t.Errorf("no file was made through a link: %v", err)
	}
}

func TestLinksToTheKeepersOwnFilesAreRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("/proc/self/root", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/proc/self/fd/0", "/proc/thread-self/cwd/.", "/proc/self/exe", dir + "/link/dev/null"} {
		if err := tryOpen(path, unix.O_RDONLY); !errors.Is(err, unix.ELOOP) {
			t.Errorf("opening %s: %v", path, err)
		}
		if err := mayOpen(path, unix.O_RDONLY); !errors.Is(err, unix.ELOOP) {
			t.Errorf("checking %s: %v", path, err)
		}
	}
}
