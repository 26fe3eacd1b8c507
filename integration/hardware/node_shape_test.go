//go:build hardware

package hardware

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestTheHostsShapeIsDetected(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Detect: true})
	if got := c.Run("sinfo", "-ho", "%c %z"); got != "16 2:4:2" || c.Node("node1").GetHardware().GetNumaNodes() != 2 {
		t.Errorf("sinfo says %q of %v", got, c.Node("node1"))
	}
	harness.ExpectText(t, c.Run("quorate", "hardware"), "Sockets  2\nCores    8\nThreads  16\n", "0     0        4      0-7 ", "1     1        4      8-15 ")
	harness.ExpectText(t, c.Shell("taskset -c 8-12 quorate hardware").Succeeded(t), "Threads  16\n", "Offers   4 CPUs, 2 to a core")
}

func TestNodesOfADevelopmentClusterHaveCPUsOfTheirOwn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, Sockets: 2, CoresPerSocket: 2, ThreadsPerCore: 2})
	for node, want := range map[string]string{"node1": "0-7", "node2": "8-15"} {
		if got := c.Run("srun", "-w", node, "-c8", "sed", "-n", `s/^Cpus_allowed_list:\s*//p`, "/proc/self/status"); got != want {
			t.Errorf("a task with all of %s may run on %s, want %s", node, got, want)
		}
	}
}
