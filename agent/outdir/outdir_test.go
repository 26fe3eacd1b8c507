package outdir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestMake(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.Symlink(dir+"/target", dir+"/link"), os.WriteFile(dir+"/file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if existing, err := Check(dir+"/a/b/out", Open); existing != dir+"/" || err != nil {
		t.Errorf("Check gives %q, %v", existing, err)
	}
	for _, test := range []struct{ file, workDir, refusal string }{
		{dir + "/link/logs/out", dir, dir + "/link is not made, because it is a link whose target is missing"},
		{dir + "/work/logs/out", dir + "/work", "a missing working directory is never made"},
		{dir + "/up/logs/out", dir + "/up/work", "a missing working directory is never made"},
		{dir + "/new/../other/out", dir, "leaves it again"},
		{dir + "/file/logs/out", dir, "not a directory"},
		{dir + "/new/", dir, "no such file"},
		{"/quorate-has-no-such-mount/logs/out", dir, "may be a mount that is missing"},
	} {
		if err := Make(test.file, test.workDir, Open); err == nil || !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s: %v, want %s", test.file, err, test.refusal)
		}
	}
	if made, _ := os.ReadDir(dir); len(made) != 2 {
		t.Errorf("a check or a refusal has made something: %v", made)
	}

	defer unix.Umask(unix.Umask(0o027))
	for range 2 {
		if err := Make(dir+"/a/./b//out", dir, Open); err != nil {
			t.Fatal(err)
		}
	}
	if info, err := os.Stat(dir + "/a/b"); err != nil || info.Mode().Perm() != 0o750 {
		t.Errorf("the directory is %v, %v", info, err)
	}
}

func TestUnmounted(t *testing.T) {
	dir := t.TempDir()
	table := filepath.Join(dir, "fstab")
	lines := "# s:/x DIR/old nfs\n/dev/a / ext4\n/dev/b none swap\n\nproc /proc proc\ns:/x\tDIR/my\\040data/\tnfs defaults 0 0\r\ns:/y DIR/gone nfs\n"
	if err := errors.Join(os.WriteFile(table, []byte(strings.ReplaceAll(lines, "DIR", dir)), 0o600), os.Mkdir(dir+"/my data", 0o700)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		dir + "/my data/logs": dir + "/my data", dir + "/gone": dir + "/gone",
		dir + "/my database": "", dir + "/old/logs": "", "/proc/logs": "",
	} {
		if got := unmounted(table, path); got != want {
			t.Errorf("%s is below %q, want %q", path, got, want)
		}
	}
}

func TestADirectoryThatAnotherTaskFillsIsNoMountPoint(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		if !staysEmpty(dir, fillWait) {
			t.Error("an empty directory is taken for a used one")
		}
		time.AfterFunc(fillWait/2, func() { _ = os.Mkdir(dir+"/next", 0o700) })
		if staysEmpty(dir, fillWait) {
			t.Error("a directory that has been filled is taken for an empty one")
		}
	})
}
