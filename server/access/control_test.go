package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

func TestATokenControlsOnlyTheJobsOfItsAccounts(t *testing.T) {
	for filter, want := range map[string]string{
		`users: "bo"`:                   "[3]",
		`states: JOB_STATE_PENDING`:     "[3]",
		`accounts: ["arts", "physics"]`: "[1 3]",
		`accounts: "science"`:           "[]",
		`jobs {id: 1} jobs {id: 3}`:     "[1 3]",
		`jobs {id: 2}`:                  "job 2 is outside",
		`accounts: "arts"`:              "is outside",
	} {
		view, caller := newState(t, "administrators: [bo]"), callerNamed("bo")
		caller.Within = []string{"science"}
		r, control := Of(view, caller), &fsm.ControlJobs{Filter: parse(t, filter, new(rpc.JobFilter)), Verb: fsm.Verb_VERB_CANCEL}
		got := r.Confine(view, control.Filter).GetMessage()
		if got == "" {
			actor := &fsm.Actor{Uid: caller.UID, CoordinatedAccounts: r.Coordinated()}
			apply(t, view, &fsm.Command{Actor: actor, RequestId: "r", Op: &fsm.Command_ControlJobs{ControlJobs: control}})
			var cancelled []uint64
			for match := range view.Select(&rpc.JobFilter{States: []rpc.JobState{rpc.JobState_JOB_STATE_CANCELLED}}, 0) {
				cancelled = append(cancelled, match.Job.Id)
			}
			got = fmt.Sprint(cancelled)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", filter, got, want)
		}
	}
}
