package controllers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestFromThreeControllersToFiveAndBackUnderLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	load := c.StartLoad()
	token := c.Run("quorate", "hosts", "invite", "controller")
	added := []*harness.Member{harness.NewMember(t, "ctl4"), harness.NewMember(t, "ctl5")}
	for _, host := range added {
		host.Enrol("join", token).Succeeded(t)
		if row := c.Status().Controllers; row[len(row)-1].Name != host.Name || row[len(row)-1].Voter {
			t.Errorf("%s has a vote before it has started: %v", host.Name, row)
		}
		c.Try("quorate", "controllers", "lead", host.Name).Refused(t, host.Name+" cannot lead")
		host.Start("server")
	}
	c.AwaitVoters("ctl1", "ctl2", "ctl3", "ctl4", "ctl5")

	// The new ones count: the cluster does without two of the old, and the agents follow a leader that they
	// were never told of.
	harness.Await(t, "ctl4 to take over", func() bool { return c.Try("quorate", "controllers", "lead", "ctl4").Code == 0 })
	c.Dev("kill", "ctl1")
	c.Dev("kill", "ctl2")
	load.More()
	c.Try("quorate", "controllers", "remove", "ctl5").Refused(t, "would lose its quorum", "ctl1 and ctl2")
	c.Dev("start", "ctl1")
	c.Dev("start", "ctl2")
	harness.Await(t, "equal states", func() bool { return c.Try("quorate", "verify").Code == 0 })

	for _, host := range added {
		harness.Await(t, "the removal of "+host.Name, func() bool { return c.Try("quorate", "controllers", "remove", host.Name).Code == 0 })
		load.More()
	}
	c.AwaitVoters(harness.ThreeControllers...)
	if code := added[1].AwaitExit(); code != 0 {
		t.Errorf("a controller that was removed ended with status %d", code)
	}
	load.Finish()
	c.Try("quorate", "controllers", "remove", "ctl9").Refused(t, "there is no controller", "ctl1, ctl2, ctl3")
	harness.ExpectText(t, c.Run("quorate", "audit"), "CreateJoinToken", `Join `, `TransferLeadership`, `RemoveController`, `{"name":"ctl5"}`)
}

func TestAWipedControllerIsReplaced(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Config: "min_job_age: 0"})
	c.Run("sbatch", "--wait", "-a", "1-3", "-o", "/dev/null", "--wrap", "true")
	c.AwaitEmptyQueue()
	waiting := c.Submit("--hold", "--wrap", "true")
	token := c.Run("quorate", "hosts", "invite", "controller")
	fresh := harness.NewMember(t, "ctl2")
	fresh.Enrol("join", "--replace", token).Refused(t, "controller ctl2 is running")

	c.Dev("kill", "ctl2")
	if err := os.Remove(filepath.Join(c.Dir, "ctl2", "raft.db")); err != nil {
		t.Fatal(err)
	}
	c.Try("quorate", "dev", "start", "ctl2").Refused(t, "has forgotten how it voted", "quorate join --replace")
	fresh.Enrol("join", token).Refused(t, "--replace")
	fresh.Enrol("join", "--replace", token).Succeeded(t)
	fresh.Start("server")
	c.AwaitVoters(harness.ThreeControllers...)
	c.AwaitSameHistory(3)

	// The development cluster does the same by itself.
	c.Dev("kill", "ctl3")
	if err := os.RemoveAll(filepath.Join(c.Dir, "ctl3")); err != nil {
		t.Fatal(err)
	}
	c.Dev("start", "ctl3")
	c.AwaitVoters(harness.ThreeControllers...)
	c.Run("quorate", "verify")
	c.Dev("kill", "ctl1")
	c.Run("scontrol", "release", fmt.Sprint(waiting))
	if outcome, err := c.Client.Wait(t.Context(), waiting); err != nil || outcome.State != rpc.JobState_JOB_STATE_COMPLETED {
		t.Errorf("with only the replacements left, a job ended as %v, %v", outcome, err)
	}
}

func TestALeaderHandsOverBeforeItStops(t *testing.T) {
	t.Parallel()
	// Elections are so slow that only a hand-over explains a leader at once.
	c := harness.Start(t, harness.Options{Controllers: 3, Env: []string{"QUORATE_ELECTION_TIMEOUT=2s"}})
	c.AwaitControllers()
	old := c.Dev("kill", "leader", "--signal", "TERM")
	harness.Await(t, "a successor", func() bool { return c.Status().Leader != "" })
	log, err := os.ReadFile(filepath.Join(c.Dir, old+".log"))
	if err != nil {
		t.Fatal(err)
	}
	if text := string(log); !strings.Contains(text, "to="+c.Status().Leader) || strings.Contains(text, "without a successor") {
		t.Errorf("%s did not hand over to the leader:\n%s", old, text)
	}
}
