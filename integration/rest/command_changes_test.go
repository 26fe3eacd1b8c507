//go:build rest

package rest

import (
	"fmt"
	"os/user"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

func TestCommandsFollowAJobThatIsChanged(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	number := c.Submit("-N2", "--wrap", harness.Gate("job"))
	id := fmt.Sprint(number)
	c.AwaitGate("job")

	c.Run("scontrol", "update", "JobId="+id, "NumNodes=1")
	job := printed(t, c, "jobs", "squeue --json").at("0")
	job.expect(facts{"nodes": "node1", "node_count": "*1", "billable_tres": "*1", "job_resources.nodes.count": "1", "job_resources.cpus": "1"})
	expectInOrder(t, 1, job, "start_time", "resize_time")
	printed(t, c, "jobs", "sacct --json -D").expect(facts{
		"0.state.current": `["RESIZING"]`, "0.nodes": "node[1-2]", "1.state.current": `["RUNNING"]`, "1.nodes": "node1", "1.allocation_nodes": "1",
	})

	c.Run("scontrol", "requeuehold", "State=SpecialExit", id)
	c.AwaitState(number, "PENDING")
	printed(t, c, "jobs", "scontrol --json show job").at("0").expect(facts{"job_state": `["PENDING","SPECIAL_EXIT"]`, "hold": "true", "restart_cnt": "1"})

	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	c.Run("scancel", id)
	printed(t, c, "jobs", "sacct --json").at("0").expect(facts{"state.current": `["CANCELLED"]`, "kill_request_user": me.Username, "hold": "false"})
}

func TestCommandsDescribeUnusualJobs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	if jobs := printed(t, c, "jobs", "scontrol listjobs node1 --json").String(); jobs != "[]" {
		t.Errorf("an idle node has the jobs %s", jobs)
	}
	id := fmt.Sprint(c.Submit("-O", "-n8", "-N1", "--requeue=expedite", "--wrap", harness.Gate("job")))
	c.AwaitGate("job")
	job := printed(t, c, "jobs", "squeue --json").at("0")
	job.expect(facts{"tasks": "*8", "cpus": "*1", "flags": `["EXACT_TASK_COUNT_REQUESTED","JOB_WAS_RUNNING","EXPEDITED_REQUEUE"]`})
	printed(t, c, "jobs", "squeue --json=v0.0.43").expect(facts{"0.flags": `["EXACT_TASK_COUNT_REQUESTED","JOB_WAS_RUNNING"]`})

	// A window that begins after the job did cuts its times, but not how long it waited.
	from := seconds(t, job.at("start_time")) + 2
	harness.Await(t, "the window to end", func() bool { return time.Now().Unix() > from })
	waited := printed(t, c, "jobs", "sacct --json -j "+id).at("0.time.planned.number")
	printed(t, c, "jobs", fmt.Sprintf("sacct --json -T -S uts%d -E uts%d", from, from+1)).at("0").expect(facts{
		"time.start": fmt.Sprint(from), "time.end": fmt.Sprint(from + 1), "time.elapsed": "1", "time.planned.number": waited.String(),
		"steps.0.time.elapsed": "1",
	})

	notUTF8 := fmt.Sprint(c.Submit("--hold", "--chdir=/caf\xe9", "--wrap=true"))
	printed(t, c, "jobs", "squeue --json -j "+notUTF8).expect(facts{"0.current_working_directory": "/caf\uFFFD"})
	printed(t, c, "jobs", "sacct --json -j "+notUTF8).expect(facts{"0.working_directory": "/caf\uFFFD"})

	c.Run("scrontab", c.WriteFile("crontab", "#SCRON -J leap\n0 3 29 2 * true\n"))
	printed(t, c, "jobs", "squeue --json -n leap").at("0").expect(facts{"cron": "0 3 29 2 *", "flags": `["CRON_JOB"]`, "state_reason": "BeginTime"})
}

func TestPingAnswersWithoutALeader(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	c.Dev("kill", "ctl1")
	c.Dev("kill", "ctl2")
	var ping harness.Result
	harness.Await(t, "the last controller to know that it is alone", func() bool {
		ping = c.Try("scontrol", "ping", "--json")
		return ping.Code != 0 && ping.Stdout != ""
	})
	ping.Refused(t, "the controllers have no leader")
	pings := validate(t, latest, "openapi_ping_array_resp", []byte(ping.Stdout)).at("pings")
	pings.where("hostname", "ctl1").expect(facts{"pinged": "DOWN", "responding": "false"})
	pings.where("hostname", "ctl3").expect(facts{"pinged": "UP", "responding": "true"})
}
