package api

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASharedKeyIsLongAndPrivate(t *testing.T) {
	for _, file := range []struct {
		size    int
		mode    os.FileMode
		refusal string
	}{{32, 0o640, ""}, {31, 0o600, "32 bytes"}, {32, 0o604, "chmod 600"}, {32, 0o660, "chmod 600"}} {
		path := filepath.Join(t.TempDir(), "key")
		if err := errors.Join(os.WriteFile(path, make([]byte, file.size), 0o600), os.Chmod(path, file.mode)); err != nil {
			t.Fatal(err)
		}
		key, err := ReadSharedKey(path)
		if file.refusal == "" && len(key) != file.size || file.refusal != "" && (err == nil || !strings.Contains(err.Error(), file.refusal)) {
			t.Errorf("%+v gives %d bytes: %v", file, len(key), err)
		}
	}
}
