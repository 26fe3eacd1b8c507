//go:build faults

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// Each job of this check waits for a day that never comes, so that only the calls change it.
type jobState int

const (
	absent jobState = iota
	waiting
	held
	cancelled
)

// An operation's output is the state for a read, and otherwise the number of jobs that it changed.
type operation struct{ job, verb string }

// moves holds what each verb does. From any other state, it changes nothing.
var moves = map[string]map[jobState]jobState{
	"submit":  {absent: waiting},
	"hold":    {waiting: held},
	"release": {held: waiting},
	"cancel":  {waiting: cancelled, held: cancelled},
}

var model = porcupine.Model{
	Init: func() any { return absent },
	Step: func(state, input, output any) (bool, any) {
		verb, before := input.(operation).verb, state.(jobState)
		if verb == "read" {
			return output == int(before), before
		}
		if after, changes := moves[verb][before]; changes {
			return output == 1, after
		}
		return output == 0, before
	},
}

// history is the calls that several clients made on a series of jobs.
type history struct {
	mu    sync.Mutex
	calls int
	byJob map[string][]porcupine.Operation
}

// Each job gets this many calls, of which one submits it and a late one cancels it.
const callsPerJob, submitAt, cancelAt = 30, 2, 26

func (h *history) next(random *rand.Rand) (op operation, requestID string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	op = operation{fmt.Sprint("register", h.calls/callsPerJob), []string{"hold", "release", "read", "read"}[random.IntN(4)]}
	switch h.calls % callsPerJob {
	case submitAt:
		op.verb = "submit"
	case cancelAt:
		op.verb = "cancel"
	}
	h.calls++
	return op, fmt.Sprint("call", h.calls)
}

// call makes calls through one host until stop. Each is repeated until it is answered, so none has an unknown outcome.
func (h *history) call(t *testing.T, via *host, random *rand.Rand, stop <-chan struct{}) {
	for rest(stop, time.Duration(random.IntN(200))*time.Millisecond) {
		op, requestID := h.next(random)
		began := time.Now().UnixNano()
		output, err := persist(t.Context(), func() (int, error) { return op.do(t.Context(), via.client, requestID) })
		if err != nil {
			t.Errorf("%v through %s: %v", op, via.Name, err)
			return
		}
		h.mu.Lock()
		h.byJob[op.job] = append(h.byJob[op.job], porcupine.Operation{Input: op, Output: output, Call: began, Return: time.Now().UnixNano()})
		h.mu.Unlock()
	}
}

func (op operation) do(ctx context.Context, cluster *client.Client, requestID string) (int, error) {
	filter := &rpc.JobFilter{Names: []string{op.job}}
	switch op.verb {
	case "submit":
		request := jobRequest(op.job)
		request.Spec.BeginTime = timestamppb.New(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC))
		_, err := cluster.SubmitJob(ctx, request)
		return 1, err
	case "hold":
		response, err := cluster.HoldJobs(ctx, &rpc.HoldJobsRequest{RequestId: requestID, Filter: filter})
		return int(response.GetResults().GetChanged()), err
	case "release":
		response, err := cluster.ReleaseJobs(ctx, &rpc.ReleaseJobsRequest{RequestId: requestID, Filter: filter})
		return int(response.GetResults().GetChanged()), err
	case "cancel":
		response, err := cluster.CancelJobs(ctx, &rpc.CancelJobsRequest{RequestId: requestID, Filter: filter})
		return int(response.GetResults().GetChanged()), err
	}
	response, err := cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: filter})
	switch jobs := response.GetJobs(); {
	case len(jobs) == 0:
		return int(absent), err
	case len(jobs) > 1:
		return 0, fmt.Errorf("one submission made %d jobs", len(jobs))
	case jobs[0].State == rpc.JobState_JOB_STATE_CANCELLED:
		return int(cancelled), nil
	case jobs[0].Reason == rpc.JobReason_JOB_REASON_JOB_HELD_USER:
		return int(held), nil
	default:
		return int(waiting), nil
	}
}

func (h *history) check(t *testing.T) {
	t.Helper()
	for job, operations := range h.byJob {
		if !porcupine.CheckOperations(model, operations) {
			t.Errorf("the calls on %s are not linearizable: %+v", job, operations)
		}
	}
}
