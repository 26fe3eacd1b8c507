//go:build rest

package rest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestRESTListsMoreThanAPage(t *testing.T) {
	t.Parallel()
	const jobs = 520
	c := harness.Start(t, harness.Options{})
	r, held := startREST(t, c), c.Request("true")
	held.Hold = true
	if _, err := c.Client.SubmitJobs(t.Context(), &rpc.SubmitJobsRequest{Jobs: slices.Repeat([]*rpc.SubmitJobRequest{held}, jobs-1)}); err != nil {
		t.Fatal(err)
	}
	c.Submit("--wrap", harness.Gate("last"))
	c.AwaitGate("last")
	var want []string
	for id := range jobs {
		want = append(want, fmt.Sprint(id+1))
	}
	for _, path := range []string{"jobs", "db/jobs?start_time=1"} {
		list := r.get(path).at("jobs")
		if got := list.each("job_id"); got != strings.Join(want, " ") {
			t.Errorf("%s has the jobs %s", path, got)
		}
		list.where("job_id", fmt.Sprint(jobs)).expect(facts{"nodes": "node1"})
	}
	r.get("db/jobs?state=running").expect(facts{"jobs.0.job_id": fmt.Sprint(jobs), "warnings": "[]"})
}
