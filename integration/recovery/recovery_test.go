package recovery

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func expectHeldInDoubt(t *testing.T, c *harness.Cluster, job uint64) {
	t.Helper()
	harness.Await(t, "job "+fmt.Sprint(job)+" to be held", func() bool { return c.Job(job).Reason == rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN })
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(job)), "may have run since")
}

func TestABackupIsRestoredIntoANewCluster(t *testing.T) {
	t.Parallel()
	old := harness.Start(t, harness.Options{CPUs: 1, Config: "name: old\nmin_job_age: 0"})
	old.Run("sacctmgr", "-i", "add", "account", "physics")
	finished := old.Submit("-J", "finished", "--wrap", "exit 3")
	old.AwaitEmptyQueue()
	running := old.Submit("--wrap", harness.Gate("running"))
	old.AwaitGate("running")
	waiting := old.Submit("--wrap", "echo ran >> waiting")
	file := filepath.Join(old.Work, "backup")
	harness.ExpectText(t, old.Run("quorate", "backup", file), "1 jobs pending, 1 running and 1 in the history")
	whole, err := os.ReadFile(file)
	if info, _ := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatal(info, err)
	}

	c := harness.Start(t, harness.Options{Controllers: 3, CPUs: 1})
	c.Submit("--wrap", "true")
	doomed := c.Submit("--wrap", harness.Gate("doomed")) // it has the id of the backup's running job
	pid := c.AwaitGate("doomed")
	altered := slices.Clone(whole)
	altered[len(altered)/2]++
	c.Try("quorate", "restore", "--yes", c.WriteFile("short", string(whole[:len(whole)-1]))).Refused(t, "truncated or has been altered")
	c.Try("quorate", "restore", "--yes", c.WriteFile("altered", string(altered))).Refused(t, "truncated or has been altered")
	c.Try("quorate", "restore", "--yes", c.WriteFile("text", "hello")).Refused(t, "not a Quorate backup")
	c.Try("quorate", "restore", "--keys", file).Refused(t, "taken without --keys")
	c.Try("quorate", "restore", file).Refused(t, "nothing was changed")
	stream, err := c.Client.Restore(t.Context())
	if err == nil {
		_ = stream.Send(&rpc.RestoreRequest{Data: altered}) // the answer has the cause
		_, err = stream.CloseAndRecv()
	}
	if rpc.FailureOf(err).GetField() != "data" || c.Job(doomed).State != rpc.JobState_JOB_STATE_RUNNING || doomed != running {
		t.Fatalf("a program that sent an altered backup got %v", err)
	}

	c.Run("quorate", "restore", "--yes", file)
	expectHeldInDoubt(t, c, running)
	expectHeldInDoubt(t, c, waiting)
	harness.Await(t, "the job of the state before to be killed", func() bool { return !harness.Running(pid) })
	if next := c.Submit("--wait", "--wrap", "true"); next < waiting+1_000_000 {
		t.Errorf("the next job is %d", next)
	}
	harness.ExpectText(t, c.Run("sacctmgr", "-nP", "list", "account"), "physics")
	for _, name := range harness.ThreeControllers {
		harness.Await(t, name+" to have the history", func() bool {
			c.Try("quorate", "controllers", "lead", name)
			return c.Status().Leader == name && c.Try("sacct", "-nPX", "-j", fmt.Sprint(finished), "-o", "JobName,ExitCode").Stdout == "finished|3:0\n"
		})
	}
	c.Run("quorate", "verify")
	c.Run("scontrol", "release", fmt.Sprint(waiting))
	old.AwaitFile("waiting")
}

func TestARestoreLeavesAJobAloneThatStillRuns(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{CPUs: 2})
	long := c.Submit("--wrap", "echo ran >> long; "+harness.Gate("long")+"; exit 4")
	short := c.Submit("--wrap", "echo ran >> short; "+harness.Gate("short"))
	pid := c.AwaitGate("long")
	c.AwaitGate("short")
	c.Try("quorate", "backup", c.WriteFile("notes", "precious")).Refused(t, "left as it is", "not a Quorate backup")
	c.Try("quorate", "backup", "-").Refused(t, "needs a file")
	c.Run("quorate", "backup", "backup")
	c.Run("quorate", "backup", "backup") // in place of the first
	c.Open("short")
	c.AwaitState(short, "COMPLETED")
	later := c.Submit("--wait", "--wrap", "true")

	c.Run("quorate", "restore", "--yes", "backup")
	if next := c.Submit("--wait", "--wrap", "true"); next <= later || !harness.Running(pid) {
		t.Errorf("the next job is %d, after %d; the long job runs: %v", next, later, harness.Running(pid))
	}
	c.Open("long")
	if job := c.AwaitState(long, "FAILED"); len(job.Attempts) != 1 || job.Attempts[0].ExitCode != 4 {
		t.Errorf("the long job ended as %v", job)
	}
	if job := c.Job(short); c.ReadFile("short") != "ran" || job.State != rpc.JobState_JOB_STATE_COMPLETED && job.Reason != rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN {
		t.Errorf("the job that had ended since the backup is %v", job)
	}
}

// startLongJob returns the id of a job that runs until the file long.open is in the host's directory.
func startLongJob(t *testing.T, host *harness.Member) string {
	t.Helper()
	job := host.Run("sbatch", "--parsable", "--wrap", "echo ran >> long; "+harness.Gate("long"))
	harness.Await(t, "the long job to start", func() bool {
		_, err := os.Stat(filepath.Join(host.Dir, "long.pid"))
		return err == nil
	})
	return job
}

func finishLongJob(t *testing.T, host *harness.Member, job string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(host.Dir, "long.open"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	host.AwaitOutput("COMPLETED", "sacct", "-nPX", "-j", job, "-o", "State")
	if runs, _ := os.ReadFile(filepath.Join(host.Dir, "long")); string(runs) != "ran\n" {
		t.Errorf("the long job wrote %q", runs)
	}
}

func TestAClusterIsRebuiltFromNothingWithItsKeys(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	harness.JoinAgent(t, "n1", tokens.Node)
	login := harness.JoinAgent(t, "login1", tokens.Login)
	login.AwaitOutput("idle", "sinfo", "-h", "-o", "%T")
	finished := login.Run("sbatch", "--parsable", "--wait", "--wrap", "true")
	long := startLongJob(t, login)
	login.Run("quorate", "backup", "--keys", "backup")
	first.PowerOff()

	second := harness.NewMember(t, "ctl1")
	second.Address = first.Address
	second.Enrol("restore", "--keys", filepath.Join(login.Dir, "backup")).Succeeded(t)
	second.Start("server")
	login.AwaitOutput("COMPLETED", "sacct", "-nPX", "-j", finished, "-o", "State")
	if next := login.Run("sbatch", "--parsable", "--hold", "--wrap", "true"); len(next) < 7 {
		t.Errorf("the next job is %s", next)
	}
	finishLongJob(t, login, long)
	third := harness.NewMember(t, "ctl2")
	third.Enrol("join", login.Run("quorate", "hosts", "invite", "controller")).Succeeded(t)
	third.Start("server")
	harness.Await(t, "equal states", func() bool { return login.Try("quorate", "verify").Code == 0 })
}

func TestAClusterIsRecoveredFromOneSurvivor(t *testing.T) {
	t.Parallel()
	first, tokens := harness.InitCluster(t)
	survivor, lost := harness.NewMember(t, "ctl2"), harness.NewMember(t, "ctl3")
	for _, host := range []*harness.Member{survivor, lost} {
		host.Enrol("join", tokens.Controller).Succeeded(t)
		host.Start("server")
	}
	harness.JoinAgent(t, "n1", tokens.Node)
	login := harness.JoinAgent(t, "login1", tokens.Login)
	login.AwaitOutput("idle", "sinfo", "-h", "-o", "%T")
	voters := func(n int) func() bool {
		return func() bool {
			return strings.Count(login.Try("quorate", "status", "--json").Stdout, `"voter": true`) == n
		}
	}
	harness.Await(t, "three voters", voters(3))
	long := startLongJob(t, login)
	waiting := login.Run("sbatch", "--parsable", "--begin=now+1hour", "--wrap", "true")
	held := login.Run("sbatch", "--parsable", "--hold", "--wrap", "true")
	login.Run("quorate", "verify") // so the survivor has all of that
	first.PowerOff()

	recovery := []string{"recover", "--settings", survivor.Settings()}
	survivor.Try("quorate", recovery...).Refused(t, "is locked")
	survivor.Kill(syscall.SIGTERM)
	survivor.Try("quorate", append(recovery, "--yes")...).Refused(t, "controller ctl3 is running")
	lost.PowerOff()
	survivor.Try("quorate", recovery...).Refused(t, "without ctl1 and ctl3", "Its log ends in term", "nothing was changed")
	survivor.Run("quorate", append(recovery, "--yes")...)
	survivor.Start("server")
	login.AwaitOutput("JobHeldAdmin", "squeue", "-h", "-j", waiting, "-o", "%r")
	login.AwaitOutput("JobHeldUser", "squeue", "-h", "-j", held, "-o", "%r")
	if next := login.Run("sbatch", "--parsable", "--hold", "--wrap", "true"); len(next) < 7 {
		t.Errorf("the next job is %s", next)
	}

	// One that was given up for lost comes back with its old log, and is not let in.
	lost.Start("server")
	fresh := harness.NewMember(t, "ctl1")
	fresh.Enrol("join", login.Run("quorate", "hosts", "invite", "controller")).Succeeded(t)
	fresh.Start("server")
	harness.Await(t, "two voters", voters(2))
	finishLongJob(t, login, long)
	if table := login.Run("quorate", "verify"); strings.Contains(table, "ctl3") {
		t.Errorf("the lost controller is back:\n%s", table)
	}
}
