package client

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
)

// shortDefault stands for the default settings, with a patience that the first try uses up.
func shortDefault(notices *[]string) Option {
	return func(s *settings) {
		s.patience, s.awaitsOutcome = time.Nanosecond, true
		s.notify = func(notice string) { *notices = append(*notices, notice) }
	}
}

func leaderless(calls int) []error {
	return slices.Repeat([]error{rpc.MarkNothingDone(outage(1)[0])}, calls)
}

func TestAChangeInDoubtWaitsForItsOutcome(t *testing.T) {
	var notices []string
	d := &daemon{errors: append(outage(1), leaderless(3)...)}
	reply, err := connectWith(t, d, shortDefault(&notices)).SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
	if reply.GetJobId() != 1 || len(slices.Compact(d.seen())) != 1 {
		t.Errorf("got %v, %v, under the ids %q", reply, err, d.seen())
	}
	if len(notices) != 1 || !strings.Contains(notices[0], "waiting for the outcome") {
		t.Errorf("the notices were %q", notices)
	}
}

func TestAChangeThatReachedNoLeaderGivesUp(t *testing.T) {
	for name, d := range map[string]*daemon{"no daemon": nil, "no leader": {errors: leaderless(1000)}} {
		var notices []string
		c := connectWith(t, d, shortDefault(&notices))
		_, err := c.SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
		if !Unreachable(err) || !rpc.NothingDone(err) || len(notices) > 0 {
			t.Errorf("%s: got %v, and the notices %q", name, err, notices)
		}
	}
}

func TestAChosenPatienceBoundsAChangeInDoubt(t *testing.T) {
	t.Setenv("QUORATE_PATIENCE", "50ms")
	_, err := connectWith(t, &daemon{errors: append(outage(1), leaderless(1000)...)}).SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
	if !Unreachable(err) || rpc.NothingDone(err) || !strings.Contains(err.Error(), "may have taken effect") {
		t.Errorf("got %v", err)
	}
}

func TestNoRepeatComesAfterTheAnswerIsForgotten(t *testing.T) {
	var notices []string
	for name, patience := range map[string]Option{"default": shortDefault(&notices), "chosen": WithPatience(5 * time.Hour)} {
		d := &daemon{errors: outage(1)}
		c := connectWith(t, d, patience, func(s *settings) { s.repeatLimit = time.Nanosecond })
		_, err := c.SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
		if !Unreachable(err) || rpc.NothingDone(err) || len(d.seen()) != 1 {
			t.Errorf("%s: got %v after %d calls", name, err, len(d.seen()))
		}
	}
}
