package api_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/quorate/quorate/rpc"
)

func TestANewLeaderAdmitsNoJobOfAUserThatItCannotResolve(t *testing.T) {
	c := start(t, "")
	c.changeAccounts(`put {accounts {name: "lab"} associations {user: "alice" account: "lab"}}`)
	finished := c.finished(alice, "")
	c.write("down", "")
	c.restart()

	_, err := c.SubmitJob(c.as(alice), c.submission(""))
	c.refused(err, codes.Unavailable, "name service")
	_, err = c.SubmitJobs(c.as(alice), &rpc.SubmitJobsRequest{Jobs: []*rpc.SubmitJobRequest{c.submission("")}})
	c.refused(err, codes.Unavailable, "name service")
	_, err = c.PreviewJob(c.as(alice), &rpc.PreviewJobRequest{Spec: c.submission("").Spec})
	c.refused(err, codes.Unavailable, "name service")
	_, err = c.RequeueJobs(c.as(alice), &rpc.RequeueJobsRequest{Filter: filterOf(finished)})
	c.refused(err, codes.Unavailable, "name service")
	if log := c.log(); strings.Count(log, "a lookup in the name service failed") != 1 {
		t.Fatalf("the log should warn once:\n%s", log)
	}

	c.remove("down")
	var response *rpc.SubmitJobResponse
	c.await("a repeat to succeed", func() bool {
		response, err = c.SubmitJob(c.as(alice), c.submission(""))
		return err == nil
	})
	c.expectJob(response.JobId, "PENDING alice lab")
	if log := c.log(); !strings.Contains(log, "the name service answers again") {
		t.Errorf("the log does not end the outage:\n%s", log)
	}
}

func TestAUserKeepsControlOfTheirJobsWhileTheNameServiceIsDown(t *testing.T) {
	c := start(t, "")
	id, other := c.submit(alice, ""), c.submit(bob, "")
	c.write("down", "")
	c.restart()

	c.check(c.update(alice, id, `name: "new"`, "name"))
	_, err := c.CancelJobs(c.as(alice), &rpc.CancelJobsRequest{Filter: &rpc.JobFilter{Users: []string{"alice"}}})
	c.check(err)
	c.expectJob(id, "CANCELLED alice")
	c.expectJob(other, "PENDING bob")
}

func TestAnAdministratorIsToldToRetryWhileTheNameServiceIsDown(t *testing.T) {
	c := start(t, "administrators: [bob]")
	c.write("down", "")
	c.restart()

	_, err := c.ApplyConfig(c.as(bob), &rpc.ApplyConfigRequest{Document: "administrators: [alice]"})
	c.refused(err, codes.Unavailable, "cannot tell whether uid 5002 is an administrator")
	c.configure("") // root needs no name
	_, err = c.ApplyConfig(c.as(bob), &rpc.ApplyConfigRequest{Document: "administrators: [alice]"})
	c.refused(err, codes.PermissionDenied, "takes an administrator")
}

func TestAUsersNameFindsTheJobsOfTheirUID(t *testing.T) {
	c := start(t, "")
	id, other := c.submit(alice, ""), c.submit(bob, "")
	c.write("passwd", "root:x:0:0:\nalicia:x:5001:5001:\nbob:x:5002:5002:\n")
	filter := &rpc.JobFilter{Users: []string{"alicia"}}

	queue, err := c.ListJobs(c.as(root), &rpc.ListJobsRequest{Filter: filter})
	c.check(err)
	history, err := c.ListHistory(c.as(root), &rpc.ListHistoryRequest{Filter: filter})
	c.check(err)
	if len(queue.Jobs) != 1 || len(history.Jobs) != 1 {
		t.Errorf("the queue has {%v}, and the history {%v}", queue, history)
	}
	_, err = c.CancelJobs(c.as(root), &rpc.CancelJobsRequest{Filter: filter})
	c.check(err)
	c.expectJob(id, "CANCELLED alice")
	c.expectJob(other, "PENDING bob")

	_, err = c.CancelJobs(c.as(root), &rpc.CancelJobsRequest{Filter: &rpc.JobFilter{Users: []string{"alise"}}})
	c.refused(err, codes.InvalidArgument, "there is no user alise")
}

func TestSlowGroupNamesStopOnlyWhatGoesByThem(t *testing.T) {
	c := start(t, "")
	c.write("slow", "")
	_, err := c.ListJobs(c.as(alice), &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Users: []string{"alice"}}})
	c.check(err)
	c.expectJob(c.submit(alice, ""), "PENDING alice")

	c.configure(`submit_rules: [{when: '"ml" in groups', set: {account: '"ml"'}}]`)
	_, err = c.SubmitJob(c.as(alice), c.submission(""))
	c.refused(err, codes.Unavailable, "has yet to name the user's groups")
	c.remove("slow")
	var response *rpc.SubmitJobResponse
	c.await("a repeat to succeed", func() bool {
		response, err = c.SubmitJob(c.as(alice), c.submission(""))
		return err == nil
	})
	c.expectJob(response.JobId, "PENDING alice ml")
}

func TestOnlyOwnersAndAdministratorsChangeAJob(t *testing.T) {
	c := start(t, "")
	id := c.submit(alice, "")
	c.refused(c.update(bob, id, `name: "new"`, "name"), codes.PermissionDenied, "belongs to alice")
	_, err := c.ApplyConfig(c.as(bob), &rpc.ApplyConfigRequest{Document: "administrators: [bob]"})
	c.refused(err, codes.PermissionDenied, "takes an administrator")
	c.configure("administrators: [bob]")
	c.check(c.update(bob, id, `name: "new"`, "name"))
}

func TestOnlyItsOwnerAndAdministratorsSeeAJobsCommandLine(t *testing.T) {
	c := start(t, "")
	const commandLine = `comment: "public" submit_line: "sbatch job secret" arguments: "secret" `
	done := c.finished(alice, commandLine)
	c.submit(alice, commandLine+fmt.Sprintf("arguments: %q", strings.Repeat("long", 100)))
	c.submit(alice, commandLine+fmt.Sprintf("dependencies {conditions {kind: DEPENDENCY_KIND_AFTER_ANY job_id: %d}}", done))

	for uid, want := range map[uint32]int{alice: 6, root: 6, bob: 0} {
		queue, err := c.ListJobs(c.as(uid), new(rpc.ListJobsRequest))
		c.check(err)
		history, err := c.ListHistory(c.as(uid), new(rpc.ListHistoryRequest))
		c.check(err)
		for _, listing := range []string{queue.String(), history.String()} {
			if strings.Count(listing, "secret") != want || strings.Count(listing, "public") != 3 {
				t.Errorf("uid %d sees {%s}", uid, listing)
			}
		}
	}
}
