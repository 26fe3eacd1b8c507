package glob

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPrograms(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"10-a", "20-b", "Z", "a", ".hidden", "sub/x"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string]string{
		"*": "a Z 20-b 10-a", "[!0-9]": "a Z", "?0-*": "20-b 10-a", ".h*": ".hidden", "*/x": "sub/x", "*.sh": "", "plain": "plain",
	} {
		found, err := Programs(dir + "/" + pattern)
		if got := strings.ReplaceAll(strings.Join(found, " "), dir+"/", ""); got != want || err != nil {
			t.Errorf("%s gives %q and %v, not %q", pattern, got, err, want)
		}
	}
	if _, err := Programs(dir + "/gone/*"); !os.IsNotExist(err) {
		t.Errorf("a directory that is missing gives %v", err)
	}
}
