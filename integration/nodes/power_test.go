package nodes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// The programs only note their arguments, and the test plays the nodes' part.
func TestNodesSleepAndAreWokenThroughAChangeOfLeader(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 3})
	program := func(name, then string) string {
		return c.WriteFile(name, fmt.Sprintf("#!/bin/sh\ncd %s\necho $1 >>%s.log\n%s\n", c.Work, name, then))
	}
	document := fmt.Sprintf(`{fence_program: %s, nodes: [{names: cloud1, cpus: 4, memory: 4G}], power: {nodes: "node3,cloud1", idle_time: 1s, suspend_program: %s, resume_program: %s}}`,
		program("fence", ""), program("down", ""), program("up", `[ $1 = cloud1 ] && { echo out of quota; exit 1; }; until [ -e go ]; do sleep 0.05; done`))
	awaitState := func(node, state string) {
		t.Helper()
		harness.Await(t, node+" to be "+state, func() bool { return c.Run("sinfo", "-h", "-n", node, "-o", "%t") == state })
	}
	witnesses := func(node string) string { return strings.Join(c.Node(node).Witnesses, ",") }
	harness.Await(t, "witnesses", func() bool { return witnesses("node1") == "node2,node3" })
	c.Submit("-w", "node1", "--exclusive", "--wrap", harness.Gate("busy"))
	c.AwaitGate("busy")

	c.Run("quorate", "config", "apply", c.WriteFile("power.yaml", document))
	if got := c.AwaitFile("down.log"); got != "node3" || witnesses("node1") != "node2" {
		t.Fatalf("%s is powered down while the witnesses of a node with a job are %s", got, witnesses("node1"))
	}
	awaitState("node3", "idle%")
	c.Dev("crash", "node3")
	awaitState("node3", "idle~")
	harness.ExpectText(t, c.Run("scontrol", "show", "node", "node3"), "State=IDLE+POWERED_DOWN ")

	// The program fails for the first node that the job wakes, and the leader dies while it runs for the second.
	id := c.Submit("-N", "2", "--exclusive", "--wrap", "true")
	harness.Await(t, "the second try", func() bool { return c.ReadFile("up.log") == "cloud1\nnode3" })
	harness.ExpectText(t, c.Run("sinfo", "-h", "-R", "-o", "%N %t %E"), "cloud1 down# resume_program failed", "out of quota")
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(id)), "It waits for node3 to power up")
	if got := c.Run("squeue", "-h", "-j", fmt.Sprint(id), "-o", "%T %r"); got != "PENDING PoweringUp" {
		t.Errorf("the job is %s", got)
	}
	c.Dev("kill", "leader")
	harness.Await(t, "the next leader's run", func() bool { return c.ReadFile("up.log") == "cloud1\nnode3\nnode3" })
	awaitState("node3", "idle#")
	c.WriteFile("go", "")
	c.Dev("start", "node3")
	c.AwaitOneRun(id, "COMPLETED")
	if got := c.ReadFile("fence.log"); got != "" {
		t.Errorf("%s was fenced", got)
	}
}

func TestADeletedNodeLeavesEverythingButTheHistory(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3, Config: `partitions: [{name: batch, nodes: "node[1-3]"}, {name: small, nodes: node1}]
topology: {switches: [{name: s1, nodes: "node[1-2]"}, {name: s2, nodes: node3}, {name: top, switches: "s[1-2]"}]}`})
	harness.Await(t, "witnesses", func() bool { return len(c.Node("node1").Witnesses) == 2 })
	id := c.Submit("-w", "node3", "--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	c.Try("scontrol", "delete", "NodeName=node[2-3]").Refused(t, "node node3 has job 1")
	c.Try("scontrol", "delete", "NodeName=node1").Refused(t, "partition small would have no nodes")
	c.Try("scontrol", "delete", "NodeName=node9").Refused(t, "Invalid node name specified")
	c.Open("job")
	c.AwaitState(id, "COMPLETED")

	c.Run("scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=test")
	c.Try("scontrol", "update", "NodeName=node[1-2]", "State=RESUME").Refused(t, "Invalid node state specified", "node1")
	if c.Node("node2").Drain != nil {
		t.Error("a healthy node in the list kept the other from being resumed")
	}

	waiting := c.Submit("-H", "-w", "node3", "--wrap", "true")
	c.Run("scontrol", "create", "reservation", "ReservationName=r", "Nodes=node[2-3]", "StartTime=now+1days", "Duration=60", "Users=root")
	c.Run("scontrol", "delete", "NodeName=node3")
	harness.Await(t, "its agent to be turned away", func() bool { return strings.Contains(c.ReadFile("../dev/node3.log"), "the node has been deleted") })
	for _, line := range []string{"sinfo -N", "scontrol show nodes", "scontrol show topology", "scontrol show reservations", "quorate config get"} {
		if out := c.Shell(line).Succeeded(t); strings.Contains(out, "node3") || strings.Contains(out, "-3]") || strings.Contains(out, "s2") {
			t.Errorf("%s still has it:\n%s", line, out)
		}
	}
	harness.ExpectText(t, c.Run("quorate", "events"), "node node3 is deleted")
	harness.ExpectText(t, c.Run("sacct", "-j", fmt.Sprint(id), "-o", "NodeList"), "node3")
	c.Run("scontrol", "release", fmt.Sprint(waiting))
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(waiting)), "no longer admits it", "node3")

	c.Dev("kill", "node3")
	c.Dev("start", "node3")
	c.Run("quorate", "config", "apply", c.WriteFile("empty.yaml", "{}"))
	c.AwaitOneRun(waiting, "COMPLETED")
}
