package launch

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/quorate/quorate/agent/proc"
)

func TestAWriteIsSeenThoughItsStepEndsBeforeTheFirstLook(t *testing.T) {
	for _, written := range []string{"", "loss 0.1\n"} {
		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		files := &OutputFiles{owner: proc.OwnIdentity()}
		if _, err := files.add(file); err != nil {
			t.Fatal(err)
		}
		if _, err := file.WriteString(written); err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		ended, end := context.WithCancel(t.Context())
		end()
		var looks []bool
		files.Watch(ended, time.Hour, func(changed bool) { looks = append(looks, changed) })
		if len(looks) != 1 || looks[0] != (written != "") {
			t.Errorf("after a write of %q, the looks found %v", written, looks)
		}
	}
}
