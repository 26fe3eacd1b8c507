package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// scratch holds the programs and every cluster of this test process. All users may enter it.
var scratch string

// prebuilt is the directory of the programs in the emulated host, which has no compiler. Elsewhere it is empty.
var prebuilt = os.Getenv("TEST_PROGRAMS")

// linkPrebuilt keeps quorate dev from copying the programs into a cluster's directory. The emulator would translate each copy anew.
func linkPrebuilt(cluster string) error {
	if prebuilt == "" {
		return nil
	}
	bin := filepath.Join(cluster, "bin")
	err := os.MkdirAll(bin, 0o755)
	for _, program := range []string{"quorate", "quorate-slurm"} {
		err = errors.Join(err, os.Link(filepath.Join(prebuilt, program), filepath.Join(bin, program)))
	}
	return err
}

// Main runs a package's tests. Its TestMain must call it.
func Main(m *testing.M) {
	var err error
	scratch, err = os.MkdirTemp("", "quorate-test-")
	if err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(scratch, "race")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	races, _ := filepath.Glob(filepath.Join(scratch, "race.*"))
	for _, race := range races {
		report, _ := os.ReadFile(race)
		fmt.Fprintf(os.Stderr, "a daemon or a command has a data race:\n%s", report)
		code = 1
	}
	if err := os.RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Quorate returns the path of a quorate built from this source, with quorate-slurm and quorate-pmix beside it. Under
// go test -race, they have the race detector too.
func Quorate(t testing.TB) string {
	t.Helper()
	if prebuilt != "" {
		return filepath.Join(prebuilt, "quorate")
	}
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(scratch, "bin", "quorate")
}

// Race reports whether the programs have the race detector, whose own memory defeats any bound on theirs.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var build = sync.OnceValue(func() error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	bin := filepath.Join(scratch, "bin")
	if err := os.Mkdir(bin, 0o755); err != nil {
		return err
	}
	for _, program := range []string{"quorate", "quorate-slurm", "quorate-pmix"} {
		if err := buildProgram(root, program, bin); err != nil {
			return err
		}
	}
	return dependOnSource(root)
})

// buildProgram puts one of the module's programs into the directory bin. Unlike go build, go run keeps the linked
// program in Go's build cache, so only the first package of tests pays for linking it. With -exec, go run hands
// the program to cp in place of running it.
func buildProgram(root, program, bin string) error {
	cmd := exec.Command("go", "run", "-buildvcs=false", "-tags=grpcnotrace", "-exec=cp", "./cmd/"+program, filepath.Join(bin, program))
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if Race() {
		cmd.Args, cmd.Env = slices.Insert(cmd.Args, 2, "-race"), append(cmd.Env, "CGO_ENABLED=1")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", program, err, output)
	}
	return nil
}

// dependOnSource opens every directory of the source. The cache of go test notes what a test opens,
// and otherwise would not know that the result depends on the programs.
func dependOnSource(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil
		}
		return err
	})
}

// TempDir returns a directory that is removed after the test. Unlike that of t.TempDir, its path is
// short, and every user may enter it.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(scratch, "")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
