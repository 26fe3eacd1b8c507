package nodes

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRebootWaitsForJobsAndResumes(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Try("scontrol", "reboot", "node1").Refused(t, "reboot_program")
	program := c.WriteFile("reboot", "#!/bin/sh\necho $SLURMD_NODENAME >> "+filepath.Join(c.Work, "rebooted")+"\n")
	c.Run("quorate", "config", "apply", c.WriteFile("reboot.yaml", "reboot_program: "+program))
	state := func() string { return c.Run("sinfo", "-h", "-o", "%T %E") }

	running := c.Submit("--wrap", harness.Gate("first"))
	c.AwaitGate("first")
	c.Run("scontrol", "reboot", "ASAP", "reason=new kernel", "node1")
	waiting := c.Submit("--wrap", "true")
	if got := state(); got != "draining@ new kernel" || c.ReadFile("rebooted") != "" {
		t.Fatalf("under a running job, the node is %q and the program wrote %q", got, c.ReadFile("rebooted"))
	}

	c.Open("first")
	c.AwaitState(running, "COMPLETED")
	c.AwaitFile("rebooted")
	if got, job := state(), c.Job(waiting).State.Name(); got != "reboot^ new kernel" || job != "PENDING" {
		t.Fatalf("while it reboots, the node is %q and the next job %s", got, job)
	}
	c.Dev("crash", "node1")
	c.Dev("start", "node1")
	c.AwaitState(waiting, "COMPLETED")
	if got := c.ReadFile("rebooted"); got != "node1" {
		t.Errorf("the program should have run once, and wrote %q", got)
	}

	c.WriteFile("reboot", "#!/bin/sh\necho no power to do so; exit 3\n")
	c.Run("scontrol", "reboot", "ALL")
	harness.Await(t, "the program's complaint", func() bool { return strings.Contains(state(), "no power to do so") })
	c.Run("scontrol", "update", "NodeName=node1", "State=RESUME")
	c.AwaitState(c.Submit("--wrap", "true"), "COMPLETED")
}
