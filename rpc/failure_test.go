package rpc_test

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func TestFailureSurvivesAsAnError(t *testing.T) {
	sent := rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse("spec.resources.required_nodes", "no node is named %q", "n9")
	err := fmt.Errorf("submit: %w", sent.Err())
	if got := rpc.FailureOf(err); !proto.Equal(got, sent) {
		t.Errorf("got %v, want %v", got, sent)
	}
	if code := status.Code(err); code != codes.InvalidArgument {
		t.Errorf("code is %v", code)
	}
	for _, other := range []error{nil, errors.New("plain"), status.Error(codes.Unavailable, "no leader")} {
		if got := rpc.FailureOf(other); got != nil {
			t.Errorf("%v carries %v", other, got)
		}
	}
}

func TestNames(t *testing.T) {
	for got, want := range map[string]string{
		rpc.JobState_JOB_STATE_NODE_FAIL.Name():              "NODE_FAIL",
		rpc.JobReason_JOB_REASON_UNSPECIFIED.Name():          "None",
		rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE.Name(): "JobHoldMaxRequeue",
		rpc.RequeueCause_REQUEUE_CAUSE_NODE_FAILURE.Name():   "node_failure",
		rpc.JobEventKind_JOB_EVENT_KIND_WAIT_OVER.Name():     "wait over",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
