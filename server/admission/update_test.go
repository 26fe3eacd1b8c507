package admission

import (
	"testing"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

const twoHours = `resources {time_limit {seconds: 7200}}`

func TestARunningJobIsExtendedAfterItsPartitionsAreRemoved(t *testing.T) {
	for _, remaining := range []string{"batch", "other"} {
		c := newCluster(t, `partitions: [{name: batch}, {name: spare}]`)
		id := c.submit(`partitions: ["batch", "spare"] resources {time_limit {seconds: 3600}}`)
		c.plan()
		c.configure(`partitions: [{name: ` + remaining + `}]`)
		c.expect(c.update(id, false, twoHours, fsm.FieldTimeLimit), "only an administrator")
		c.expect(c.update(id, true, twoHours, fsm.FieldTimeLimit), "")
		if limit := c.state.Job(id).LastAttempt().TimeLimit.AsDuration(); limit != 2*time.Hour {
			t.Errorf("with only partition %s left, the time limit is %s", remaining, limit)
		}
	}
}

func TestAWaitingJobIsChangedAfterOneOfItsPartitionsIsRemoved(t *testing.T) {
	c := newCluster(t, `partitions: [{name: batch}, {name: spare}]`)
	id := c.submit(`partitions: ["spare", "batch"]`)
	c.configure(`partitions: [{name: batch, state: drain}]`)
	c.expect(c.update(id, false, twoHours, fsm.FieldTimeLimit), "")
	c.expectJob(id, "PENDING batch")
	c.expect(c.update(id, false, `partitions: "spare"`, "partitions"), "no partition spare")
}

func TestRulesJudgeARunningJobWhereItRuns(t *testing.T) {
	c := newCluster(t, `
partitions: [{name: batch, tier: 2}, {name: debug}]
submit_rules: [{when: 'partition == "debug" && time_limit > duration("1h")', reject: an hour at most}]
`)
	inBatch := c.submit(`partitions: ["batch", "debug"] resources {time_limit {seconds: 60}}`)
	inDebug := c.submit(`partitions: "debug" resources {time_limit {seconds: 60}}`)
	c.plan()
	c.expect(c.update(inBatch, true, twoHours, fsm.FieldTimeLimit), "")
	c.expect(c.update(inDebug, true, twoHours, fsm.FieldTimeLimit), "an hour at most")
	c.expect(c.update(inBatch, true, `account: "other"`, "account"), "only while the job waits")
}

func TestARulesEffectEndsWithItsCondition(t *testing.T) {
	c := withOwners(t, fsm.Version, ``)
	id := c.submit(`partitions: "owners"`)
	c.expectJob(id, "PENDING owners resv-staff")
	c.expect(c.update(id, false, `partitions: "batch"`, "partitions"), "")
	c.expectJob(id, "PENDING batch lab")
}

func TestRulesStartFromTheRequestAtEachChange(t *testing.T) {
	c := newCluster(t, `submit_rules: [{set: {nice: 'nice + 100'}}]`)
	id := c.submit(`nice: 5`)
	c.expect(c.update(id, false, `name: "renamed"`, "name"), "")
	if nice := c.state.Job(id).Shape.Nice; nice != 105 {
		t.Errorf("the nice value is %d", nice)
	}
}

func TestAnUpdateGetsNothingThatASubmissionWouldNot(t *testing.T) {
	c := newCluster(t, `submit_rules: [{when: 'gpus > 2', reject: at most 2 GPUs}]`)
	id := c.submit(`resources {gpus_per_node: 2}`)
	c.expect(c.update(id, false, `resources {tasks: 16}`, "resources.tasks"), "at most 2 GPUs")
	c.expect(c.update(id, false, `nice: -1`, "nice"), "only an administrator")
	c.expect(c.update(id, true, `nice: -1`, "nice"), "")
	c.expect(c.update(id, false, `name: "renamed"`, "name"), "")
}

func TestAJobCannotComeToWaitForItself(t *testing.T) {
	c := newCluster(t, ``)
	first := c.submit(``)
	c.submit(`dependencies {conditions {kind: DEPENDENCY_KIND_AFTER_OK job_id: 1}}`)
	c.expect(c.update(first, false, `dependencies {conditions {kind: DEPENDENCY_KIND_AFTER_OK job_id: 2}}`, fsm.FieldDependencies), "circular")
}

func TestAChangeThatTheSchedulerWouldNeverStartIsRefused(t *testing.T) {
	c := newCluster(t, `submit_rules: [{when: 'gpus > 2 && !("ml" in groups)', reject: only for group ml}]`)
	job := c.state.Job(c.submit(``))
	joined := &rpc.User{Uid: alice.Uid, Name: alice.Name, Group: staff, Groups: []*rpc.Group{staff, {Gid: 200, Name: "ml"}}}
	larger := &rpc.JobSpec{Resources: &rpc.Resources{Gpus: 4}}
	_, failure := c.admit(Request{Owner: joined, Job: job, Spec: larger, Fields: []string{"resources.gpus"}})
	c.expect(failure, "only for group ml")
}

func TestAutoResumeIsChangedWhileAJobRuns(t *testing.T) {
	c := newCluster(t, ``)
	id, once := c.submit(``), c.submit(`no_requeue: true`)
	c.plan()
	c.expectJob(id, "RUNNING batch")
	if failure := c.update(id, false, `auto_resume: true`, "auto_resume"); failure != nil || !c.state.Job(id).Spec().AutoResume {
		t.Errorf("auto_resume is not turned on: %v", failure)
	}
	c.expect(c.update(once, false, `auto_resume: true`, "auto_resume"), "--no-requeue")
	c.expect(c.update(id, false, `stall_timeout {seconds: 5}`, "stall_timeout"), "only while the job waits")
}

func TestAtVersion1ALimitOnEveryRequeueIsStillTaken(t *testing.T) {
	c := newClusterAt(t, 1, ``)
	id := c.submit(`requeue_limits {launch_failure {count: 1} node_failure {count: 1} exit_code {count: 1} preemption {count: 1} auto_resume {count: 1} stall {count: 1}}`)
	if limits := c.state.Job(id).Spec().RequeueLimits; limits.Stall != nil || limits.AutoResume != nil || limits.NodeFailure.GetCount() != 1 {
		t.Errorf("the limits are {%v}", limits)
	}
}

func TestAtVersion1MailAtPartsOfATimeLimitIsStillTaken(t *testing.T) {
	c := newClusterAt(t, 1, ``)
	id := c.submit(`mail_events: [MAIL_EVENT_END, MAIL_EVENT_TIME_LIMIT_50, MAIL_EVENT_TIME_LIMIT_90]`)
	if events := c.state.Job(id).Spec().MailEvents; len(events) != 1 || events[0] != rpc.MailEvent_MAIL_EVENT_END {
		t.Errorf("the job has %v", events)
	}
}

func TestAtVersion1AConstraintHasNoBracketsOrCounts(t *testing.T) {
	c := newClusterAt(t, 1, `submit_rules: [{when: 'name == "ruled"', set: {constraint: '"[a|b]"'}}]`)
	for _, spec := range []string{`resources {constraint: "[a|b]"}`, `resources {constraint: "a*1"}`, `name: "ruled"`} {
		c.expect(c.refusal(spec), "until quorate upgrade finalize")
	}
}

func TestOnlyAnOperatorSetsAPriority(t *testing.T) {
	c := newCluster(t, "")
	c.expect(c.refusal(`priority: 5`), "only an operator")
	id := c.submit(``)
	c.expect(c.update(id, false, `priority: 5`, "priority"), "only an operator")
	c.expect(c.update(id, true, `priority: 5`, "priority"), "")
	c.expect(c.update(id, false, `priority: 0`, "priority"), "only an operator")
	c.expect(c.update(id, false, `name: "renamed"`, "name"), "")
	if priority := c.state.Job(id).Shape.Priority; priority != 5 {
		t.Errorf("after its owner's update, the job's priority is %d", priority)
	}
}

func TestASetPriorityIsForOneRunOfTheJobAsItIs(t *testing.T) {
	c := newCluster(t, "partitions: [{name: batch, default: true}, {name: long}]")
	id := c.submit(`resources {time_limit {seconds: 600}}`)
	set := func() { c.expect(c.update(id, true, `priority: 5`, "priority"), "") }
	set()
	const refusal = "an operator has set the job's priority"
	c.expect(c.update(id, false, `resources {time_limit {seconds: 601}}`, fsm.FieldTimeLimit), refusal)
	c.expect(c.update(id, false, `resources {tasks: 2}`, "resources.tasks"), refusal)
	c.expect(c.update(id, false, `partitions: "long"`, "partitions"), refusal)
	c.expect(c.update(id, false, `resources {time_limit {seconds: 60}}`, fsm.FieldTimeLimit), "")
	c.expect(c.update(id, true, `resources {tasks: 2}`, "resources.tasks"), "")

	for admin, want := range map[bool]uint32{true: 5, false: 0} {
		set()
		c.plan()
		requeue := &fsm.ControlJobs{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}, Verb: fsm.Verb_VERB_REQUEUE}
		c.must(&fsm.Command{Actor: &fsm.Actor{Uid: alice.Uid, Name: alice.Name, Admin: admin}, Op: &fsm.Command_ControlJobs{ControlJobs: requeue}})
		c.end(id)
		if job := c.state.Job(id); job.State != rpc.JobState_JOB_STATE_PENDING || job.Shape.Priority != want {
			t.Errorf("requeued while running, admin %v: %s with priority %d", admin, job.State, job.Shape.Priority)
		}
	}
	set()
	c.plan()
	c.end(id)
	for admin, want := range map[bool]uint32{true: 5, false: 0} {
		if spec, failure := c.admit(Request{Owner: alice, Admin: admin, Job: c.state.Job(id)}); failure != nil || spec.Priority != want {
			t.Errorf("requeued when finished, admin %v: {%v} {%v}", admin, spec, failure)
		}
	}
}
