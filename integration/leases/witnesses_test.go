package leases

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// silence stops agents at one moment, and then cuts their power. On a busy machine one crash after another
// could take a lease each.
func silence(c *harness.Cluster, nodes ...string) {
	args := []string{"-c", `kill -STOP "$@"`, "sh"}
	for _, node := range nodes {
		args = append(args, c.PID(node))
	}
	c.Run("/bin/sh", args...)
	for _, node := range nodes {
		c.Dev("crash", node)
	}
}

func TestAHostThatReplacesANodeWaitsOutItsLease(t *testing.T) {
	c := leasedCluster(t, 1, "8s")
	j := startLockedJob(t, c, "job")
	successor := harness.NewMember(t, j.node)
	successor.Enrol("join", "--replace", c.Run("quorate", "hosts", "invite", "node")).Refused(t, "a node named "+j.node+" is running", "hosts revoke")

	// The job runs on without its agent until the lease ends.
	c.Dev("kill", j.node)
	token := c.Run("quorate", "hosts", "invite", "node")
	harness.Await(t, "the new host to join", func() bool { return successor.Enrol("join", "--replace", token).Code == 0 })
	successor.Start("agent")
	j.awaitSecondRun()
	j.finish(2)
	awaitInService(t, c, j.node)
}

func TestLosingNodesThatJoinedTogetherRequeuesTheirJobs(t *testing.T) {
	first := []string{"node1", "node2", "node3", "node4"}
	for name, topology := range map[string]string{
		"without a topology": "",
		"in one of two racks": `
topology: {switches: [{name: top, switches: "rack[1-2]"}, {name: rack1, nodes: "node[1-4]"}, {name: rack2, nodes: "node[5-12]"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			c := leasedCluster(t, 1, "3s"+topology)
			j := startLockedJob(t, c, "job")
			token := c.Run("quorate", "hosts", "invite", "node")
			for node := 5; node <= 12; node++ {
				harness.JoinAgent(t, fmt.Sprint("node", node), token)
			}
			awaitPrintedBy(t, c, "12", "sinfo", "-h", "-r", "-o", "%D")
			harness.Await(t, j.node+" to have most of its witnesses among the new nodes", func() bool {
				witnesses := c.Node(j.node).GetWitnesses()
				return len(slices.DeleteFunc(witnesses, func(name string) bool { return slices.Contains(first, name) })) >= 3
			})
			silence(c, first...)
			j.awaitSecondRun()
			j.finish(2)
		})
	}
}

func awaitPrintedBy(t *testing.T, c *harness.Cluster, want, program string, args ...string) {
	t.Helper()
	harness.Await(t, program+" to print "+want, func() bool { return strings.Contains(c.Try(program, args...).Stdout, want) })
}

func TestTheLastNodesOfAClusterKeepTheirJobsThroughAnOutage(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 7, CPUs: 1, Config: "node_timeout: 3s"})
	harness.Await(t, "node1 to have its witnesses", func() bool { return len(c.Node("node1").GetWitnesses()) == 5 })
	j := startLockedJob(t, c, "job", "-w", "node1")
	silence(c, "node4", "node5", "node6", "node7")
	harness.Await(t, "node1 to drop those that are off", func() bool { return slices.Equal(c.Node("node1").GetWitnesses(), []string{"node2", "node3"}) })

	c.Submit("--no-requeue", "--wrap", harness.Gate("clock")+"\nsleep 5; echo over >outage")
	c.AwaitGate("clock")
	c.Dev("kill", "ctl1")
	c.Open("clock")
	c.AwaitFile("outage")
	c.Dev("start", "ctl1")
	j.finish(1)
}

func TestStatusWarnsOfNodesThatWouldNotSurviveAnOutage(t *testing.T) {
	c := leasedCluster(t, 1, "5m")
	if status := c.Run("quorate", "status"); strings.Contains(status, "Warning") {
		t.Errorf("with all nodes up, the status is:\n%s", status)
	}
	c.Dev("kill", "node3")
	c.Dev("kill", "node4")
	awaitPrintedBy(t, c, "Warning: jobs on node[1-2] would not survive an outage", "quorate", "status")
	harness.ExpectText(t, c.Run("quorate", "status", "--json"), `"nodes_at_risk": "node[1-2]"`)
	c.Dev("start", "node3")
	harness.Await(t, "the warning to go", func() bool { return c.Status().NodesAtRisk == "" })
}
