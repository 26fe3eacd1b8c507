package api_test

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/quorate/quorate/rpc"
)

func TestAtVersion1ARequeueIsRefusedAsAWhole(t *testing.T) {
	c := startAt(t, 1, "")
	first, second, large := c.finished(alice, ""), c.finished(alice, ""), c.finished(alice, "resources {tasks: 2}")
	c.changeAccounts(`put {qos {name: "normal" per_user {submitted_jobs: 1} per_job {cpus: 1}}}`)
	_, err := c.RequeueJobs(c.as(alice), &rpc.RequeueJobsRequest{Filter: filterOf(first, large)})
	c.refused(err, codes.FailedPrecondition, fmt.Sprintf("job %d: the limit on CPUs", large))
	_, err = c.RequeueJobs(c.as(alice), &rpc.RequeueJobsRequest{Filter: filterOf(first, second)})
	c.refused(err, codes.FailedPrecondition, "the limit on unfinished jobs")
	c.expectJob(first, "CANCELLED alice")
	c.requeue(alice, first)
	c.expectJob(first, "PENDING alice")
}

func TestAtVersion1ARuleUsesOnlyNamesThatEveryControllerKnows(t *testing.T) {
	c := startAt(t, 1, "")
	_, err := c.ApplyConfig(c.as(root), &rpc.ApplyConfigRequest{Document: "submit_rules: [{when: default_memory, reject: name the memory}]"})
	c.refused(err, codes.FailedPrecondition, "needs cluster version 2")
}
