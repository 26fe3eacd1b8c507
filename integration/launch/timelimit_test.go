package launch

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestATimeLimitSendsTermThenKill(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "kill_wait: 1s"})
	request := c.Request(`trap 'echo TERM > signal' TERM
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

// Its srun is killed with it, and gives no result.
func TestAStepThatOutlastsKillWaitHasTimedOut(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "kill_wait: 1s"})
	id := c.Submit("-t10", "--wrap", `srun sh -c 'trap "" TERM; `+harness.Gate("task")+"'")
	c.AwaitGate("task")
	_, err := c.Client.UpdateJob(t.Context(), &rpc.UpdateJobRequest{
		Job: &rpc.JobRef{Id: id}, Spec: &rpc.JobSpec{Resources: &rpc.Resources{TimeLimit: durationpb.New(time.Second)}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"resources.time_limit"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	c.AwaitState(id, "TIMEOUT")
	harness.ExpectText(t, c.Run("sacct", "-nP", "-j", fmt.Sprint(id), "-o", "JobID,State,ExitCode"), ".0|TIMEOUT|0:9")
}
