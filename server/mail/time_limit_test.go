package mail

import (
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/fsmtest"
	"github.com/quorate/quorate/rpc"
)

func TestEachPartOfATimeLimitIsMailedOnce(t *testing.T) {
	c := fsmtest.New(t, "", "n1")
	id := c.Start(1, "", "n1")
	setLimit := func(limit time.Duration) {
		job := c.Job(id)
		spec := job.Spec()
		spec.Name, spec.Resources = "a", &rpc.Resources{TimeLimit: fsm.Duration(int64(limit))}
		spec.MailEvents = []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_50, rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_90}
		update := &fsm.Update{JobId: id, State: job.State, Was: job.Spec(), Spec: spec, Fields: []string{fsm.FieldTimeLimit}}
		c.Do(&fsm.Command{Actor: &fsm.Actor{Admin: true}, Op: &fsm.Command_UpdateJobs{UpdateJobs: &fsm.UpdateJobs{Updates: []*fsm.Update{update}}}})
	}
	expect := func(watch *limitWatch, after time.Duration, want ...string) {
		t.Helper()
		var got []string
		for _, notice := range watch.look(c.State, fsm.Nanos(c.Job(id).LastAttempt().StartTime)+int64(after)) {
			got = append(got, subjectOf(notice))
		}
		if !slices.Equal(got, want) {
			t.Errorf("after %s the mail is %q, want %q", after, got, want)
		}
	}
	var leader, successor limitWatch
	setLimit(100 * time.Minute)
	expect(&leader, 49*time.Minute)
	expect(&leader, 50*time.Minute, `Job 1 "a" has used 50% of its time limit of 1h40m0s`)
	expect(&leader, 85*time.Minute)
	setLimit(200 * time.Minute)
	expect(&leader, 86*time.Minute)
	expect(&leader, 100*time.Minute)
	expect(&successor, 101*time.Minute)
	expect(&successor, 180*time.Minute, `Job 1 "a" has used 90% of its time limit of 3h20m0s`)
	expect(&successor, 190*time.Minute)
}
