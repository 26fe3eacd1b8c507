package launch

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/integration/harness"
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
