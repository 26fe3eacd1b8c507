package api_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
)

func TestEachJobOfASweepKeepsItsOwnEnvironment(t *testing.T) {
	c := start(t, "")
	sweep := func(n int) *rpc.SubmitJobRequest {
		request := c.submission("")
		request.Environment = [][]byte{[]byte("A=" + strings.Repeat("a", 3000)), fmt.Appendf(nil, "SEED=%d\xff", n/2), []byte("Z=z")}
		return request
	}
	// The job that brings the base is refused by Apply, after the others were made to differ from it.
	batch := &rpc.SubmitJobsRequest{Jobs: []*rpc.SubmitJobRequest{sweep(0), sweep(1), sweep(2), sweep(3)}}
	batch.Jobs[0].Spec.Dependencies = read(c, new(rpc.Dependencies), `conditions {kind: DEPENDENCY_KIND_AFTER_OK job_id: 999}`)
	response, err := c.SubmitJobs(c.as(alice), batch)
	c.check(err)
	if response.Submissions[0].Failure == nil {
		t.Fatal("a dependency on no job was accepted")
	}
	ids := map[int]uint64{}
	for n := 1; n < 4; n++ {
		ids[n] = response.Submissions[n].JobId
	}
	for n := 4; n < 8; n++ {
		single, err := c.SubmitJob(c.as(alice), sweep(n))
		c.check(err)
		ids[n] = single.JobId
	}
	c.check(c.update(alice, ids[7], `name: "renamed"`, "name"))

	c.restart()
	for n, id := range ids {
		got, err := c.GetJobScript(c.as(alice), &rpc.GetJobScriptRequest{Job: &rpc.JobRef{Id: id}})
		c.check(err)
		if !slices.EqualFunc(got.Environment, sweep(n).Environment, bytes.Equal) {
			t.Errorf("job %d of the sweep has %.40q", n, got.Environment)
		}
	}
}
