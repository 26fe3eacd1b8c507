//go:build faults

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// maxWaiting bounds the queue, so that it soon empties once the faults end.
const maxWaiting = 30

// submission is a job or an array that the cluster acknowledged.
type submission struct {
	id    uint64
	tasks int
}

// persist repeats a call while the cluster cannot be reached. A change must carry its request id.
func persist[R any](ctx context.Context, call func() (R, error)) (R, error) {
	for giveUp := time.Now().Add(3 * harness.Patience); ; {
		if response, err := call(); !client.Unreachable(err) || ctx.Err() != nil || time.Now().After(giveUp) {
			return response, err
		}
	}
}

// rest waits, and reports whether the work is to go on.
func rest(stop <-chan struct{}, d time.Duration) bool {
	select {
	case <-stop:
		return false
	case <-time.After(d):
		return true
	}
}

func jobRequest(name string, arguments ...string) *rpc.SubmitJobRequest {
	request := &rpc.SubmitJobRequest{
		RequestId: name, Script: []byte("#!/bin/sh\nexec /home/job \"$@\"\n"), Environment: [][]byte{[]byte("PATH=/home/bin:/usr/bin:/bin")},
		Spec: &rpc.JobSpec{Name: name, WorkDir: []byte(workDir), Stdout: []byte("/dev/null"), Resources: new(rpc.Resources)},
	}
	for _, argument := range arguments {
		request.Spec.Arguments = append(request.Spec.Arguments, []byte(argument))
	}
	return request
}

// submitJobs submits single, array, multi-node and dependent jobs until stop, and returns them by name.
func (s *site) submitJobs(random *rand.Rand, stop <-chan struct{}) map[string]submission {
	ctx, submitted := s.t.Context(), map[string]submission{}
	var parent uint64
	for rest(stop, time.Duration(random.IntN(400))*time.Millisecond) {
		if status, _ := s.login.client.GetStatus(ctx, new(rpc.GetStatusRequest)); status.GetPendingJobs() > maxWaiting {
			continue
		}
		name, tasks := fmt.Sprint("job", len(submitted)), 1
		seconds := []string{"0", "0.3", "1", "2", "2", "8"}[random.IntN(6)]
		request := jobRequest(name, seconds, fmt.Sprint(10*random.IntN(3)))
		spec, single := request.Spec, false
		switch kind := random.IntN(6); {
		case kind == 0:
			tasks = 2 + random.IntN(4)
			spec.Array = &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: uint32(tasks), Step: 1}}}
		case kind == 1:
			spec.Resources.MinNodes = uint32(2 + random.IntN(2))
			spec.AutoResume = random.IntN(2) == 0
		case kind == 2 && parent != 0:
			spec.Arguments = append(spec.Arguments, fmt.Append(nil, parent))
			spec.Dependencies = &rpc.Dependencies{Conditions: []*rpc.Dependency{{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY, JobId: parent}}}
		default:
			single = true
		}
		response, err := persist(ctx, func() (*rpc.SubmitJobResponse, error) { return s.login.client.SubmitJob(ctx, request) })
		if err != nil {
			s.t.Errorf("submit %s: %v", name, err)
			break
		}
		submitted[name] = submission{response.JobId, tasks}
		if single {
			parent = response.JobId
		}
	}
	return submitted
}
