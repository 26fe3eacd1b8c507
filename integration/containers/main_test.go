package containers

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// stored returns the entries in a node's store whose names match a pattern.
func stored(c *harness.Cluster, node, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(c.Dir, node, "containers", pattern))
	return found
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, result harness.Result, want string) {
	t.Helper()
	if result.Code != 0 || result.Stdout != want+"\n" {
		t.Errorf("want %q; got exit status %d\n%s%s", want, result.Code, result.Stdout, result.Stderr)
	}
}
