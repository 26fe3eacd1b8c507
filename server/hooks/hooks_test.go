package hooks

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/fsmtest"
	"github.com/quorate/quorate/rpc/peer"
)

func TestOneUsersEpilogsDelayNothingElse(t *testing.T) {
	c := fsmtest.New(t, "{controller_prolog: /before, controller_epilog: /after}", "n1")
	fail := func(uid uint32) {
		report := &fsm.HookReport{Id: c.Job(c.Start(uid, "", "n1")).AttemptID(), Failure: "no"}
		c.Do(&fsm.Command{Op: &fsm.Command_ReportHooks{ReportHooks: &fsm.ReportHooks{Reports: []*fsm.HookReport{report}}}})
	}
	for range 2 * fsm.MostHooksOfOneUser {
		fail(1)
	}
	fail(2)
	c.Start(1, "", "n1")
	if seen := len(slices.Collect(c.DueEpilogs())); seen != fsm.MostHooksOfOneUser+1 {
		t.Errorf("the runner looks at %d epilogs", seen)
	}
	r := NewRunner(nil, "", nil)
	epilogs, prologs := r.admit(r.epilogs, c.DueEpilogs()), r.admit(r.prologs, c.DuePrologs())
	if len(epilogs) != fsm.MostHooksOfOneUser+1 || len(prologs) != 1 || len(r.admit(slots{3: fsm.MostHooks - 2}, c.DueEpilogs())) != 2 {
		t.Errorf("%d epilogs and %d prologs begin", len(epilogs), len(prologs))
	}
}

func TestEnvironment(t *testing.T) {
	c := fsmtest.New(t, "controller_epilog: /after", "n1")
	for _, test := range []struct {
		account    string
		ending     peer.Ending
		has, lacks []string
	}{
		{"root", peer.Ending_ENDING_EXITED, []string{"ACCOUNT=root", "CODE=0", "CODE2=0:0", "STATE=COMPLETED"}, []string{"REQUEUE_CAUSE"}},
		{"chosen", peer.Ending_ENDING_LOST, []string{"CODE=256", "CODE2=1:0", "STATE=NODE_FAIL", "REQUEUE_CAUSE=node_failure"}, []string{"chosen"}},
	} {
		id := c.Start(1, test.account, "n1")
		c.End(id, "n1", test.ending)
		c.Job(id).LastAttempt().MagneticReservation = "class"
		got := strings.Join(environment(c.State, c.Job(id), ""), "\n") + "\n"
		missing := slices.ContainsFunc(append(test.has, "RESERVATION=class"), func(want string) bool { return !strings.Contains(got, want+"\n") })
		if missing || slices.ContainsFunc(test.lacks, func(text string) bool { return strings.Contains(got, text) }) {
			t.Errorf("after %v the epilog gets\n%s", test.ending, got)
		}
	}
}
