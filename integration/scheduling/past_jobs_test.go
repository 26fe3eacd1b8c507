package scheduling

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// secondTaskFails is a script for an array.
const secondTaskFails = `[ $SLURM_ARRAY_TASK_ID != 2 ]`

// awaitTasks waits until sacct has the tasks of an array in these states.
func awaitTasks(t *testing.T, c *harness.Cluster, array uint64, want string) {
	t.Helper()
	var got string
	defer func() {
		if got != want {
			t.Logf("the tasks of array %d are %q", array, got)
		}
	}()
	harness.Await(t, fmt.Sprintf("the tasks of array %d to be %q", array, want), func() bool {
		lines := c.Run("sacct", "-nPX", "-j", fmt.Sprint(array), "-o", "jobid,state")
		got = strings.Join(strings.Fields(strings.ReplaceAll(lines, fmt.Sprint(array, "_"), "")), " ")
		return got == want
	})
}

func TestAftercorrFollowsTasksThatHaveLeftTheQueue(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "min_job_age: 0"})
	first := c.Submit("-a", "1-4", "-o", "/dev/null", "--wrap", `if [ $SLURM_ARRAY_TASK_ID = 4 ]; then `+harness.Gate("last")+`; fi; `+secondTaskFails)
	c.AwaitGate("last")
	harness.Await(t, "three tasks to leave the queue", func() bool { return len(c.Jobs()) == 1 })
	after := fmt.Sprint("aftercorr:", first)
	follow := func(args ...string) uint64 {
		return c.Submit(append(args, "--kill-on-invalid-dep=yes", "-o", "/dev/null", "--wrap", "true")...)
	}

	early := follow("-a", "1-4", "-d", after)
	awaitTasks(t, c, early, "1|COMPLETED 2|CANCELLED 3|COMPLETED 4|PENDING")
	c.Open("last")
	awaitTasks(t, c, early, "1|COMPLETED 2|CANCELLED 3|COMPLETED 4|COMPLETED")

	// A task without a counterpart needs the whole array to complete.
	c.AwaitEmptyQueue()
	awaitTasks(t, c, follow("-a", "1-3,7", "-d", after), "1|COMPLETED [2,7]|CANCELLED 3|COMPLETED")
	updated := c.Submit("-a", "1-3", "--hold", "-o", "/dev/null", "--wrap", "true")
	c.Run("scontrol", "update", fmt.Sprint("JobId=", updated), "Dependency="+after)
	c.Run("scontrol", "release", fmt.Sprint(updated))
	awaitTasks(t, c, updated, "1|COMPLETED 2|PENDING 3|COMPLETED")
}

func TestAftercorrOnOneTaskLeavesTheOthersWaiting(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	held := c.Submit("--hold", "--wrap", "true")
	done := c.Submit("--wait", "-a", "1-2", "-o", "/dev/null", "--wrap", "true")
	array := c.Submit("-a", "1-2", "-d", fmt.Sprint("afterok:", held), "-o", "/dev/null", "--wrap", "true")
	c.Run("scontrol", "update", fmt.Sprintf("JobId=%d_1", array), fmt.Sprint("Dependency=aftercorr:", done))
	if job := c.Job(array); job.Reason != rpc.JobReason_JOB_REASON_DEPENDENCY {
		t.Errorf("the other task is %v", job)
	}
	awaitTasks(t, c, array, "1|COMPLETED 2|PENDING")
}

func TestADelayCountsFromTheStartOfAJobThatHasLeftTheQueue(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "min_job_age: 0"})
	earliest := time.Now()
	first := c.Submit("--wait", "-o", "/dev/null", "--wrap", "sleep 1")
	latest := time.Now().Add(-time.Second)
	c.AwaitEmptyQueue()

	job := c.Job(c.Submit("-d", fmt.Sprintf("after:%d+60", first), "-o", "/dev/null", "--wrap", "true"))
	if from := job.EligibleTime.AsTime().Add(-time.Hour); from.Before(earliest) || from.After(latest) {
		t.Errorf("the delay counts from %v, and the other job started between %v and %v", from, earliest, latest)
	}
}

func TestADelayCountsFromTheEndOfAJobThatNeverStarted(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	first := c.Submit("--hold", "--wrap", "true")
	second := c.Submit("-d", fmt.Sprintf("after:%d+60", first), "-o", "/dev/null", "--wrap", "true")
	c.Run("scancel", fmt.Sprint(first))
	if wait := c.Job(second).EligibleTime.AsTime().Sub(c.Job(first).EndTime.AsTime()); wait != time.Hour {
		t.Errorf("it is eligible %v after the other was cancelled", wait)
	}
}

func TestADelayGoesWithItsDependency(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	first := c.Submit("--wait", "-o", "/dev/null", "--wrap", "true")
	second := c.Submit("-d", fmt.Sprintf("after:%d+60", first), "-o", "/dev/null", "--wrap", "true")
	c.Run("scontrol", "update", fmt.Sprint("JobId=", second), "StartTime=now")
	if job := c.Job(second); time.Until(job.EligibleTime.AsTime()) < 30*time.Minute {
		t.Fatalf("a new start time has ended the delay: %v", job)
	}
	c.Run("scontrol", "update", fmt.Sprint("JobId=", second), "Dependency=")
	if job := c.Job(second); job.Reason == rpc.JobReason_JOB_REASON_BEGIN_TIME {
		t.Fatalf("it still waits: %v", job)
	}
	c.AwaitState(second, "COMPLETED")
}

func TestAJobCancelledWhilePendingKeepsItsRequest(t *testing.T) {
	t.Parallel()
	const document = "{min_job_age: 0, partitions: [{name: batch, default_time: 30m}%s]}"
	c := harness.Start(t, harness.Options{Nodes: 2, GPUs: 2, Config: fmt.Sprintf(document, ", {name: old, billing: {cpu: 1, gpu: 2}}")})
	for _, request := range []string{"-N2 --gres=gpu:2 --mem=1G", "-n3 --gpus-per-task=1 --mem-per-cpu=100M -t 5", "-p old --gpus=1 --mem=2G -t 7"} {
		c.Submit(append(strings.Fields(request), "--hold", "--wrap", "true")...)
	}
	const want = "2G|billing=34,cpu=2,gres/gpu=4,mem=2G,node=2|00:30:00\n" +
		"300M|billing=27,cpu=3,gres/gpu=3,mem=300M,node=2|00:05:00\n" +
		"2G|billing=3,cpu=1,gres/gpu=1,mem=2G,node=1|00:07:00"
	check := func(when string) {
		t.Helper()
		if got := c.Run("sacct", "-nPX", "-j", "1,2,3", "-o", "reqmem,reqtres,timelimit"); got != want {
			t.Errorf("%s, sacct printed:\n%s", when, got)
		}
	}
	check("while they wait")
	c.Run("scancel", "--me")
	check("once they are cancelled")
	c.AwaitEmptyQueue()
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", fmt.Sprintf(document, "")))
	check("in the history, with one partition gone")
}

func TestACancelledJobKeepsItsRequestOnceTheClusterWouldRefuseIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, GPUs: 2, Config: `
licenses: [{name: matlab, count: 2}]
partitions: [{name: batch, default_time: 30m}, {name: old}]
`})
	for _, request := range []string{"-L matlab -c2", "-t 100 --exclusive", "-p old -w node[1-2] --gres=gpu:1 --mem=1G -t 7"} {
		c.Submit(append(strings.Fields(request), "--hold", "--wrap", "true")...)
	}
	requests := func() string { return c.Run("sacct", "-nPX", "-j", "1,2,3", "-o", "reqmem,reqtres,timelimit") }
	want := requests()
	c.Run("scancel", "--me")
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "partitions: [{name: batch, default_time: 30m, max_time: 1h}]"))
	if got := requests(); got != want {
		t.Errorf("sacct printed:\n%s\nand while they waited:\n%s", got, want)
	}
}

func TestADeletedAccountsUseStaysWithItsParent(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Run("sacctmgr", "-i", "add", "account", "science")
	c.Run("sacctmgr", "-i", "add", "account", "physics,biology", "parent=science")
	c.Run("sacctmgr", "-i", "add", "account", "hep", "parent=physics")
	c.Run("sbatch", "--wait", "-A", "hep", "-c", "4", "-o", "/dev/null", "--wrap", "sleep 1")
	use := func() (report, shares string) {
		report = c.Run("sreport", "-nP", "-t", "seconds", "cluster", "AccountUtilizationByUser", "Start=now-1hour", "End=now+1hour", "Accounts=science", "Format=account,used")
		report, _, _ = strings.Cut(report, "\n")
		return report, c.Run("sshare", "-nP", "-A", "science", "-o", "account,effectvusage")
	}
	wantReport, wantShares := use()
	if !strings.HasPrefix(wantReport, "science|") || !strings.Contains(wantShares, "science|1.000000") {
		t.Fatalf("at first, sreport printed %q and sshare %q", wantReport, wantShares)
	}
	for _, account := range []string{"hep", "physics"} {
		c.Run("sacctmgr", "-i", "delete", "account", account)
		if report, shares := use(); report != wantReport || !strings.Contains(shares, "science|1.000000") {
			t.Errorf("without %s, sreport printed %q and sshare %q", account, report, shares)
		}
	}
	harness.ExpectText(t, c.Run("sshare", "-nP", "-A", "biology", "-o", "account,normshares"), "biology|1.000000")
}

func TestAnAttemptsUseStaysWithTheAccountThatItRanUnder(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: `
partitions: [{name: batch}, {name: owners}]
submit_rules: [{when: 'partition == "owners"', set: {account: '"resv"'}}]
`})
	c.Run("sbatch", "--wait", "-p", "owners", "-A", "lab", "-o", "/dev/null", "--wrap", "sleep 1")
	c.Run("scontrol", "requeuehold", "1")
	c.Run("scontrol", "update", "JobId=1", "Partition=batch")
	c.Run("scontrol", "release", "1")
	c.AwaitState(1, "COMPLETED")
	for line, want := range map[string]string{
		"sacct -nPXD -j 1 -o partition,account":                                         "owners|resv\nbatch|lab",
		"sacct -nPXD -A resv -o partition":                                              "owners",
		"sacct -nPXD -A lab -o partition":                                               "batch",
		"sreport -nP user TopUsage Start=now-1hour End=now+1hour Format=account | sort": "lab\nresv",
	} {
		if got := c.Shell(line).Succeeded(t); got != want {
			t.Errorf("%s printed %q, not %q", line, got, want)
		}
	}
}

func TestAJobsNameShiftsNoColumn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Submit("--hold", "-J", "x|COMPLETED|0:0", "--comment", "a;b;", "--wrap", "true")
	for line, want := range map[string]string{
		"sacct -nPX -j 1 -o jobname,state,exitcode":          "x?COMPLETED?0:0|PENDING|0:0",
		"sacct -nPX -j 1 -o jobname,comment --delimiter=';'": "x|COMPLETED|0:0;a?b?",
		"sacct -nPX -j 1 -o comment,state --delimiter=';;'":  "a;b?;;PENDING",
		"sacct -nPX -j 1 -o comment,state --delimiter='?'":   "a;b;?PENDING",
		"sacct -nPX -j 1 -o jobname":                         "x|COMPLETED|0:0",
		"squeue -h -o '%j|%T'":                               "x?COMPLETED?0:0|PENDING",
		"squeue -h -O 'Name:|,State:'":                       "x?COMPLETED?0:0|PENDING",
		"squeue -h -o '%j %T'":                               "x|COMPLETED|0:0 PENDING",
	} {
		if got := c.Shell(line).Succeeded(t); got != want {
			t.Errorf("%s printed %q, not %q", line, got, want)
		}
	}
}

func TestWhyTellsOfAnArraysFailedTask(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Try("sbatch", "--wait", "-a", "1-3", "-o", "/dev/null", "--wrap", secondTaskFails)
	harness.ExpectText(t, c.Run("quorate", "why", "1"), "Job 1_2 ", "is FAILED", "Of 3 tasks of array 1: 1 FAILED, 2 COMPLETED.")
	harness.ExpectText(t, c.Run("quorate", "why", "1_3"), "Job 1_3 ", "is COMPLETED")

	// The task that failed leaves the queue before the others.
	array := c.Submit("-a", "2-3", "-o", "/dev/null", "--wrap", secondTaskFails+" || exit; "+harness.Gate("last"))
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "min_job_age: 0"))
	c.AwaitGate("last")
	harness.Await(t, "all but one task to leave the queue", func() bool { return len(c.Jobs()) == 1 })
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(array)), "is RUNNING", "1 RUNNING, 1 FAILED.")
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "min_job_age: 1h"))
	c.Open("last")
	c.AwaitState(array, "COMPLETED")
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(array)), "is FAILED", "1 FAILED, 1 COMPLETED.")
	reply, err := c.Client.GetJob(t.Context(), &rpc.GetJobRequest{Job: &rpc.JobRef{Id: array}})
	if reply.GetJob().GetState() != rpc.JobState_JOB_STATE_FAILED {
		t.Errorf("GetJob gave %v, %v", reply, err)
	}
}
