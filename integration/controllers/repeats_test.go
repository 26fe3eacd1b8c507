package controllers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// startLogged starts a command whose standard output and error go to NAME.out and NAME.err.
func startLogged(t *testing.T, c *harness.Cluster, name string, args ...string) *exec.Cmd {
	t.Helper()
	create := func(suffix string) *os.File {
		file, err := os.Create(filepath.Join(c.Work, name+suffix))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	cmd := c.Command(name, args...)
	cmd.Stdout, cmd.Stderr = create(".out"), create(".err")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return cmd
}

func TestAChangeThatMayHaveReachedTheLeaderWaitsForItsOutcome(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	held := c.Submit("--hold", "--wrap", "true")
	c.Dev("kill", "ctl1", "--signal", "STOP")
	commands := map[string]*exec.Cmd{
		"sbatch":  startLogged(t, c, "sbatch", "--parsable", "-J", "once", "--wrap", "true"),
		"srun":    startLogged(t, c, "srun", "true"),
		"scancel": startLogged(t, c, "scancel", fmt.Sprint(held)),
	}
	salloc := startLogged(t, c, "salloc", "true")
	for _, name := range []string{"sbatch", "srun", "scancel", "salloc"} {
		said := c.AwaitFile(name + ".err")
		if !strings.HasPrefix(said, name+": the request may have reached the cluster") {
			t.Fatalf("%s said %q", name, said)
		}
	}

	if err := salloc.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	err := salloc.Wait()
	if salloc.ProcessState.ExitCode() != 130 || !strings.Contains(c.ReadFile("salloc.err"), "may yet be queued") {
		t.Errorf("an interrupted salloc ended with %v: %s", err, c.ReadFile("salloc.err"))
	}

	c.Dev("kill", "ctl1", "--signal", "CONT")
	for name, cmd := range commands {
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v: %s", name, err, c.ReadFile(name+".err"))
		}
	}
	if ids := c.Run("squeue", "-h", "-t", "all", "-n", "once", "-o", "%i"); ids == "" || ids != c.ReadFile("sbatch.out") {
		t.Errorf("sbatch printed %q, and the jobs are %q", c.ReadFile("sbatch.out"), ids)
	}
	c.AwaitState(held, "CANCELLED")
}

func TestASubmissionThatReachedNoLeaderGivesUp(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	c.Dev("kill", "ctl1")
	c.Dev("kill", "ctl2")
	harness.Await(t, "the loss of the leader", func() bool { return c.Status().Leader == "" })
	result := c.Try("sbatch", "--wrap", "true")
	result.Refused(t, "Unable to contact slurm controller", "in 9s")
	if strings.Contains(result.Stderr, " may ") {
		t.Errorf("sbatch is in doubt:\n%s", result.Stderr)
	}
}

func TestARequestIDServesOneRequest(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	submit := func(requestID, name string) (uint64, error) {
		spec := &rpc.JobSpec{Name: name, WorkDir: []byte(c.Work)}
		reply, err := c.Client.SubmitJob(t.Context(), &rpc.SubmitJobRequest{RequestId: requestID, Spec: spec, Script: []byte("#!/bin/sh\n"), Hold: true})
		return reply.GetJobId(), err
	}
	id, err := submit("submit", "first")
	if err != nil {
		t.Fatal(err)
	}
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}
	if _, err := c.Client.HoldJobs(t.Context(), &rpc.HoldJobsRequest{RequestId: "hold", Filter: filter}); err != nil {
		t.Fatal(err)
	}
	c.Dev("kill", "ctl1")
	c.Dev("start", "ctl1")

	misuses := map[string]error{}
	_, misuses["another job"] = submit("submit", "second")
	_, misuses["a submission after a hold"] = submit("hold", "first")
	_, misuses["a cancel after a submission"] = c.Client.CancelJobs(t.Context(), &rpc.CancelJobsRequest{RequestId: "submit", Filter: filter})
	_, misuses["a release that encodes as the hold did"] = c.Client.ReleaseJobs(t.Context(), &rpc.ReleaseJobsRequest{RequestId: "hold", Filter: filter})
	restore, err := c.Client.Restore(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = restore.Send(&rpc.RestoreRequest{RequestId: "submit"}) // the answer shows any failure
	_, misuses["a restore after a submission"] = restore.CloseAndRecv()
	for name, err := range misuses {
		if rpc.FailureOf(err).GetField() != "request_id" {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if again, err := submit("submit", "first"); again != id || len(c.Jobs()) != 1 {
		t.Errorf("a true repeat got %d, %v; the jobs are %v", again, err, c.Jobs())
	}
}
