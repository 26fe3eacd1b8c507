package harness

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// ThreeControllers are the names of the controllers in a cluster that has three.
var ThreeControllers = []string{"ctl1", "ctl2", "ctl3"}

// ControllersExcept returns ThreeControllers without these.
func ControllersExcept(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(ThreeControllers), func(name string) bool { return slices.Contains(names, name) })
}

// Status returns the cluster's status, which needs a controller but no leader.
func (c *Cluster) Status() *rpc.GetStatusResponse {
	c.t.Helper()
	status, err := c.Client.GetStatus(c.t.Context(), &rpc.GetStatusRequest{})
	if err != nil {
		c.t.Fatal(err)
	}
	return status
}

// AwaitLeader waits for a leader that is none of these controllers, and returns its name.
func (c *Cluster) AwaitLeader(not ...string) (leader string) {
	c.t.Helper()
	Await(c.t, fmt.Sprint("a leader other than ", not), func() bool {
		leader = c.Status().Leader
		return leader != "" && !slices.Contains(not, leader)
	})
	return leader
}

// AwaitControllers waits until there is a leader, and every controller has caught up with it.
func (c *Cluster) AwaitControllers() {
	c.t.Helper()
	Await(c.t, "every controller to catch up", func() bool {
		status := c.Status()
		return status.Leader != "" &&
			!slices.ContainsFunc(status.Controllers, func(c *rpc.Controller) bool { return !c.Reachable || c.Lag > 0 })
	})
}

// AwaitVoters waits until the controllers are these, and each votes and can be reached.
func (c *Cluster) AwaitVoters(names ...string) {
	c.t.Helper()
	Await(c.t, "the voters "+strings.Join(names, ", "), func() bool {
		return slices.EqualFunc(c.Status().Controllers, names, func(row *rpc.Controller, name string) bool {
			return row.Name == name && row.Voter && row.Reachable
		})
	})
}

// AwaitSameHistory waits until every controller's own database holds the same rows, for this number of jobs.
func (c *Cluster) AwaitSameHistory(jobs int) {
	c.t.Helper()
	var clients []peer.ControllerServiceClient
	for _, controller := range c.Status().Controllers {
		clients = append(clients, peer.NewControllerServiceClient(DialTLS(c.t, controller.Address, c.Keys("ctl1").ClientTLS())))
	}
	Await(c.t, fmt.Sprint("the same history of ", jobs, " jobs everywhere"), func() bool {
		var first *peer.ReadHistoryResponse
		for _, client := range clients {
			rows, err := client.ReadHistory(c.t.Context(), new(peer.ReadHistoryRequest))
			if first == nil {
				first = rows
			}
			if err != nil || len(rows.Archives) != jobs || !proto.Equal(rows, first) {
				return false
			}
		}
		return true
	})
}
