package api_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/quorate/quorate/rpc"
)

func TestAtVersion1AReservationIsOnlyOfNodesForUsers(t *testing.T) {
	c := startAt(t, 1, "licenses: [{name: sim}]")
	create := func(terms string) error {
		const common = `nodes: "node1" users: "root" start_time {seconds: 4000000000} end_time {seconds: 4000000060} `
		_, err := c.CreateReservation(c.as(root), &rpc.CreateReservationRequest{Reservation: read(c, new(rpc.Reservation), common+terms)})
		return err
	}
	for _, terms := range []string{
		`magnetic: true`, `flex: true`, `accounts: "root"`, `licenses {name: "sim" count: 1}`, `cpus {nodes: "node1" cpus: 1}`,
		`recurrence {period: RECURRENCE_PERIOD_DAILY}`,
	} {
		c.refused(create(terms), codes.FailedPrecondition, "needs cluster version 2")
	}
	c.check(create(""))
}
