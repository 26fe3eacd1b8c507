package controllers

import (
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

func TestCancellingManyJobsOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	const jobs = 12 * limits.Batch
	held := c.Request("true")
	held.Hold = true
	for range jobs / limits.Batch {
		if _, err := c.Client.SubmitJobs(t.Context(), &rpc.SubmitJobsRequest{Jobs: slices.Repeat([]*rpc.SubmitJobRequest{held}, limits.Batch)}); err != nil {
			t.Fatal(err)
		}
	}
	leader, err := strconv.Atoi(c.PID(c.AwaitLeader()))
	if err != nil {
		t.Fatal(err)
	}
	killed := make(chan error)
	go func() {
		_, err := c.Client.Wait(t.Context(), 1) // which the first step cancels
		if err == nil {
			err = syscall.Kill(leader, syscall.SIGKILL)
		}
		killed <- err
	}()

	reply, err := c.Client.CancelJobs(t.Context(), &rpc.CancelJobsRequest{Filter: &rpc.JobFilter{Names: []string{held.Spec.Name}}})
	if err != nil || reply.Results.Changed != jobs || len(reply.Results.Failures) > 0 {
		t.Errorf("got {%v} and %v", reply, err)
	}
	if err := <-killed; err != nil {
		t.Fatal(err)
	}
	if left := c.Run("squeue", "-h"); left != "" {
		t.Errorf("some jobs are left: %.200s", left)
	}
}
