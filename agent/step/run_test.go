package step

import (
	"context"
	"testing"

	"github.com/quorate/quorate/rpc"
)

// A step that is halted and not killed gives its tasks SIGTERM, so a cancelled one must never be seen so.
func TestACancelledStepIsKilledByTheTimeItIsHalted(t *testing.T) {
	r := &run{}
	killed, kill := context.WithCancel(t.Context())
	halted, halt := context.WithCancel(killed)
	check := func() {
		if halted.Err() != nil && killed.Err() == nil {
			t.Error("the step is halted and not killed")
		}
	}
	r.killed, r.kill = killed, func() { kill(); check() }
	r.halted, r.halt = halted, func() { halt(); check() }
	r.cancel()
	if killed.Err() == nil || r.cause() != rpc.JobState_JOB_STATE_CANCELLED {
		t.Errorf("the step's kill is %v and its outcome %v", killed.Err(), r.cause())
	}
}

func TestCancellingAStepThatHasTimedOutKillsItAndKeepsItsOutcome(t *testing.T) {
	r := &run{}
	r.killed, r.kill = context.WithCancel(t.Context())
	r.halted, r.halt = context.WithCancel(r.killed)
	r.terminate(rpc.JobState_JOB_STATE_TIMEOUT)
	if r.halted.Err() == nil || r.killed.Err() != nil {
		t.Fatalf("at its time limit, the step's halt is %v and its kill %v", r.halted.Err(), r.killed.Err())
	}
	r.cancel()
	if r.killed.Err() == nil || r.cause() != rpc.JobState_JOB_STATE_TIMEOUT {
		t.Errorf("the step's kill is %v and its outcome %v", r.killed.Err(), r.cause())
	}
}
