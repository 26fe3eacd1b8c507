//go:build rest

package rest

import (
	"fmt"
	"os/user"
	"testing"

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
