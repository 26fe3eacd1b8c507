package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
)

func TestAGroupsPrivateReservationIsNamedToItsMembers(t *testing.T) {
	c := start(t, "private_data: reservations")
	terms := fmt.Sprintf(`name: "course" nodes: "node1" groups: "ml" start_time {seconds: %d} end_time {seconds: 4000000000}`, time.Now().Unix())
	_, err := c.CreateReservation(c.as(root), &rpc.CreateReservationRequest{Reservation: read(c, new(rpc.Reservation), terms)})
	c.check(err)
	for uid, want := range map[uint32]string{alice: "course", bob: "(hidden)"} {
		response, err := c.ListNodes(c.as(uid), new(rpc.ListNodesRequest))
		c.check(err)
		if got := response.Nodes[0].Reservation; got != want {
			t.Errorf("uid %d sees reservation %q, not %q", uid, got, want)
		}
	}
	for _, name := range []string{"course", "absent"} {
		_, err := c.SubmitJob(c.as(bob), c.submission(fmt.Sprintf("resources {reservation: %q}", name)))
		c.expectText(fmt.Sprint(err), fmt.Sprintf("there is no reservation %q that user bob may use in account root", name))
	}
}
