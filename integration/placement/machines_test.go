//go:build machines

package placement

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/integration/harness"
)

func TestMachinesGiveNoCPUTwiceAndMeetEveryOption(t *testing.T) {
	archives, _ := filepath.Glob(filepath.Join(os.Getenv("MACHINES"), "*.tar.bz2"))
	if len(archives) == 0 {
		t.Fatal("MACHINES must name a directory with archives of machines' /sys and /proc")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			harness.Execute(t, exec.Command("tar", "-C", root, "--strip-components=1", "-xjf", archive)).Succeeded(t)
			host, err := topology.Read(root)
			if err != nil {
				t.Fatal(err)
			}
			checkProperties(t, host, 300)
		})
	}
}
