package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// submission is a request to run a shell script in the cluster's working directory.
func submission(c *harness.Cluster, script string) *rpc.SubmitJobRequest {
	return &rpc.SubmitJobRequest{
		Spec:        &rpc.JobSpec{Name: "test", WorkDir: []byte(c.Work), Resources: &rpc.Resources{}},
		Script:      []byte("#!/bin/sh\n" + script + "\n"),
		Environment: [][]byte{[]byte("PATH=/usr/bin:/bin")},
	}
}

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
	ctx, login := asThisUser(t), keysOf(t, c, "login").ClientTLS()
	var previous uint64
	for _, controller := range c.Status().Controllers {
		jobs := rpc.NewJobServiceClient(dialTLS(t, controller.Address, login))
		request := submission(c, "true")
		request.RequestId, request.Hold = "via "+controller.Name, true
		submitted := repeatWhileUnavailable(ctx, t, jobs.SubmitJob, request).JobId

		listed := repeatWhileUnavailable(ctx, t, jobs.ListJobs, &rpc.ListJobsRequest{}).Jobs
		if last := listed[len(listed)-1]; last.Id != submitted || submitted <= previous || int(last.Owner.Uid) != os.Getuid() {
			t.Errorf("%s accepted job %d after %d, and lists %v", controller.Name, submitted, previous, listed)
		}
		previous = submitted

		release := &rpc.ReleaseJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: submitted}}}}
		if _, err := c.Connect(controller.Name).ReleaseJobs(t.Context(), release); err != nil {
			t.Fatal(err)
		}
		if end := repeatWhileUnavailable(ctx, t, jobs.WaitJob, &rpc.WaitJobRequest{JobId: submitted}); end.State.Name() != "COMPLETED" {
			t.Errorf("%s says that the job ended as %v", controller.Name, end)
		}
	}
}

func TestATimeLimitSendsTermThenKill(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "kill_wait: 1s"})
	request := submission(c, `trap 'echo TERM > signal' TERM
		setsid sh -c 'trap "" TERM; echo $$ > stray; exec sleep 600' &
		while :; do sleep 1 & wait $!; done`)
	request.Spec.Resources.TimeLimit = durationpb.New(2 * time.Second)
	submitted, err := c.Client.SubmitJob(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	job := c.AwaitState(submitted.JobId, "TIMEOUT")
	if ran := job.EndTime.AsTime().Sub(job.StartTime.AsTime()); ran < 2*time.Second || c.ReadFile("signal") != "TERM" {
		t.Errorf("the job ran for %v and saw the signal %q", ran, c.ReadFile("signal"))
	}
	if stray := c.ReadFile("stray"); stray == "" || harness.Running(stray) {
		t.Errorf("process %q outlived its job", stray)
	}
}

func TestAJobWithoutMemoryGetsItsShareAndWhatDoesNotFitIsSkipped(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{CPUs: 4, MemoryMB: 4000})
	first := c.Submit("--wrap", harness.Gate("first"))
	c.AwaitGate("first")
	waiting := c.Submit("--mem", "3500", "--wrap", "true")
	c.AwaitState(c.Submit("--time", "1", "--wrap", "true"), "COMPLETED")
	if memory, state := c.Job(first).Totals.MemoryMb, c.Job(waiting).State.Name(); memory != 1000 || state != "PENDING" {
		t.Errorf("one CPU of four came with %d MiB, and a job that does not fit beside it is %s", memory, state)
	}
	c.Open("first")
	c.AwaitState(waiting, "COMPLETED")
}

func TestAMultiNodeJobHoldsItsGPUs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, GPUs: 2})
	id := c.Submit("-N", "2", "--gres", "gpu:2", "--wrap", "echo $SLURM_JOB_NODELIST $CUDA_VISIBLE_DEVICES > seen; "+harness.Gate("job"))
	c.AwaitGate("job")
	if seen, held := c.ReadFile("seen"), c.Node("node2").AllocatedGpuIndexes; seen != "node[1-2] 0,1" || len(held) != 2 {
		t.Errorf("the job saw %q, and holds the GPUs %v of node2", seen, held)
	}
	c.Open("job")
	c.AwaitState(id, "COMPLETED")
}

func TestApplyingADocument(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "name: lab\npartitions:\n  - name: old\n"})
	const document = "name: lab\npartitions:\n  - name: new\n"
	file := c.WriteFile("new.yaml", document)

	expectText(t, c.Run("quorate", "config", "apply", "--dry-run", file), "\n-  - name: old\n+  - name: new")
	expectText(t, c.Run("quorate", "config", "get"), "name: old")
	expectText(t, c.Run("quorate", "config", "apply", file), "\n-  - name: old\n+  - name: new\n", "Applied as revision")
	expectText(t, c.Run("quorate", "config", "apply", file), "No change")
	expectText(t, c.Run("quorate", "config", "get", "--json"), `"kill_wait": "30s"`)
	if got := c.Try("quorate", "config", "get").Stdout; got != document {
		t.Errorf("config get printed %q", got)
	}
	c.Submit("--wait", "-p", "new", "--wrap", "true")

	_, err := c.Client.ApplyConfig(t.Context(), &rpc.ApplyConfigRequest{Revision: new(uint64(0))})
	if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_CONFLICT {
		t.Errorf("applying over an old revision: %v", err)
	}
}
