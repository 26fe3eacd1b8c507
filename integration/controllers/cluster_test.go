package controllers

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestEverySizeRunsJobsAndSurvivesAMinority(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(size, " controllers"), func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Options{Controllers: size})
			var status struct {
				Leader      string
				Controllers []struct{ Reachable bool }
				InService   int `json:"nodes_in_service"`
			}
			harness.Await(t, "a leader", func() bool {
				return json.Unmarshal([]byte(c.Try("quorate", "status", "--json").Stdout), &status) == nil && status.Leader != ""
			})
			if len(status.Controllers) != size {
				t.Errorf("the status is %+v", status)
			}
			for range size / 2 {
				c.Dev("kill", "leader")
			}
			id := c.Submit("--wait", "--wrap", "echo on $SLURMD_NODENAME")
			if output := c.ReadFile(fmt.Sprintf("slurm-%d.out", id)); output != "on node1" {
				t.Errorf("the job printed %q", output)
			}
		})
	}
}

// A daemon's socket goes straight to the leader, so this calls each controller's port as a login host does.
func TestAnyControllerTakesAnyCall(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	ctx, login := harness.AsThisUser(t), c.Keys("login").ClientTLS()
	var previous uint64
	for _, controller := range c.Status().Controllers {
		jobs := rpc.NewJobServiceClient(harness.DialTLS(t, controller.Address, login))
		request := c.Request("true")
		request.RequestId, request.Hold = "via "+controller.Name, true
		submitted := harness.RepeatWhileUnavailable(ctx, t, jobs.SubmitJob, request).JobId

		listed := harness.RepeatWhileUnavailable(ctx, t, jobs.ListJobs, &rpc.ListJobsRequest{}).Jobs
		if last := listed[len(listed)-1]; last.Id != submitted || submitted <= previous || int(last.Owner.Uid) != os.Getuid() {
			t.Errorf("%s accepted job %d after %d, and lists %v", controller.Name, submitted, previous, listed)
		}
		previous = submitted

		release := &rpc.ReleaseJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: submitted}}}}
		if _, err := c.Connect(controller.Name).ReleaseJobs(t.Context(), release); err != nil {
			t.Fatal(err)
		}
		if end := harness.RepeatWhileUnavailable(ctx, t, jobs.WaitJob, &rpc.WaitJobRequest{JobId: submitted}); end.State.Name() != "COMPLETED" {
			t.Errorf("%s says that the job ended as %v", controller.Name, end)
		}
	}
}
