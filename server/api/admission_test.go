package api_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/quorate/quorate/rpc"
)

// requeue returns the failures' messages, a line each.
func (c *controller) requeue(uid uint32, ids ...uint64) string {
	c.Helper()
	response, err := c.RequeueJobs(c.as(uid), &rpc.RequeueJobsRequest{Filter: filterOf(ids...)})
	c.check(err)
	var messages []string
	for _, failure := range response.Results.Failures {
		messages = append(messages, failure.Failure.Message)
	}
	return strings.Join(messages, "\n")
}

func (c *controller) expectText(got, words string) {
	c.Helper()
	if !strings.Contains(got, words) {
		c.Errorf("got %q, want %q", got, words)
	}
}

func TestEveryWayIntoTheQueueGetsTheSameVerdict(t *testing.T) {
	const large, refusal = `resources {tasks: 16 gpus_per_node: 2}`, "at most 2 GPUs"
	c := start(t, "")
	waiting, finished := c.submit(alice, `resources {gpus_per_node: 2}`), c.finished(alice, large)
	c.configure(`submit_rules: [{when: 'gpus > 2', reject: at most 2 GPUs}]`)

	_, err := c.SubmitJob(c.as(alice), c.submission(large))
	c.refused(err, codes.InvalidArgument, refusal)
	_, err = c.PreviewJob(c.as(alice), &rpc.PreviewJobRequest{Spec: c.submission(large).Spec})
	c.refused(err, codes.InvalidArgument, refusal)
	c.refused(c.update(alice, waiting, large, "resources.tasks"), codes.InvalidArgument, refusal)
	c.expectText(c.requeue(alice, finished), refusal)

	many, err := c.SubmitJobs(c.as(alice), &rpc.SubmitJobsRequest{Jobs: []*rpc.SubmitJobRequest{c.submission(large), c.submission("")}})
	c.check(err)
	c.expectText(many.Submissions[0].GetFailure().GetMessage(), refusal)
	c.expectJob(many.Submissions[1].GetJobId(), "PENDING alice")
}

func TestAJobOfADeletedUserAndAccountIsNotRequeued(t *testing.T) {
	c := start(t, "enforce_associations: true")
	c.changeAccounts(`put {
		accounts {name: "lab"} associations {user: "alice" account: "lab"}
		accounts {name: "other"} associations {user: "bob" account: "other"}}`)
	id, other := c.finished(alice, ""), c.finished(bob, "")
	c.changeAccounts(`delete {associations {user: "alice" account: "lab"} accounts {name: "lab"}}`)
	c.expectText(c.requeue(root, id, other), "user alice is not in account lab")
	c.expectJob(id, "CANCELLED alice lab")
	c.expectJob(other, "PENDING bob other")
}

func TestAJobOfAUserWhoHasLeftTheNameServiceIsNotRequeued(t *testing.T) {
	c := start(t, "")
	id, other := c.finished(alice, ""), c.finished(bob, "")
	c.write("passwd", "root:x:0:0:\nbob:x:5002:5002:\n")
	c.restart()
	c.expectText(c.requeue(root, id, other), "does not know the user")
	c.expectJob(id, "CANCELLED alice")
	c.expectJob(other, "PENDING bob")
}

func TestARequeueStopsAtMaxSubmitJobs(t *testing.T) {
	c := start(t, "")
	first, second := c.finished(alice, ""), c.finished(alice, "")
	array := c.finished(alice, `array {tasks {first: 1 last: 2 step: 1}}`)
	c.changeAccounts(`put {qos {name: "normal" per_user {submitted_jobs: 1}}}`)
	c.expectText(c.requeue(alice, array), "is 1, with 0 in use, and the job needs 2")
	c.expectText(c.requeue(alice, first, second), "is 1, with 1 in use")
	c.expectJob(first, "PENDING alice")
	c.expectJob(second, "CANCELLED alice")
}

func TestARequeuedJobGetsWhatTodaysRulesSet(t *testing.T) {
	c := start(t, `submit_rules: [{set: {account: '"old"'}}]`)
	id := c.finished(alice, "")
	c.configure(`submit_rules: [{set: {account: '"new"'}}]`)
	if failures := c.requeue(alice, id); failures != "" {
		t.Error(failures)
	}
	c.expectJob(id, "PENDING alice new")
}

func TestAnUpdateChangesOnlyEditableFields(t *testing.T) {
	c := start(t, "")
	id := c.submit(alice, "")
	for _, path := range []string{"rule_outcome", "rule_outcome.requested.account", "resources", "submit_host"} {
		c.refused(c.update(alice, id, "", path), codes.InvalidArgument, path+" cannot be changed")
	}
}
