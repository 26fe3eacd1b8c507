//go:build upgrade

package upgrade

import (
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestNodesGainTheirShapeWhenAnUpgradeIsFinal(t *testing.T) {
	c := harness.Start(t, harness.Options{Detect: true, Quorate: filepath.Join(buildOld(t), "quorate"), Config: "node_timeout: 30s"})
	node := func() *rpc.Node {
		nodes, err := c.Client.ListNodes(t.Context(), new(rpc.ListNodesRequest))
		if err != nil {
			t.Fatal(err)
		}
		return nodes.Nodes[0]
	}
	released := node().Hardware
	long := c.Submit("--mem=0", "--wrap", harness.Gate("long"))
	c.AwaitGate("long")
	install(t, c, filepath.Dir(harness.Quorate(t)))
	c.Run("quorate", "upgrade")
	before := node()
	if h := before.Hardware; len(h.SocketCores) > 0 || h.MemoryMb != released.MemoryMb || before.Load != nil {
		t.Errorf("a node that offered %v is %v before the upgrade is final", released, before)
	}

	c.Run("quorate", "upgrade", "finalize")
	harness.Await(t, "the node's shape and load", func() bool { return len(node().Hardware.SocketCores) > 0 && node().Load != nil })
	after := node()
	if h := after.Hardware; h.ReservedMemoryMb == 0 || h.MemoryMb+h.ReservedMemoryMb != released.MemoryMb {
		t.Errorf("a node that offered %v offers %v", released, h)
	}
	if !after.Agent.StartTime.AsTime().Equal(before.Agent.StartTime.AsTime()) {
		t.Error("the agent has restarted")
	}
	c.Open("long")
	c.AwaitState(long, "COMPLETED")
	c.Run("srun", "--mem=0", "true")
}
