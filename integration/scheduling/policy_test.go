package scheduling

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func update(t *testing.T, c *harness.Cluster, id uint64, spec *rpc.JobSpec, fields ...string) *rpc.Failure {
	t.Helper()
	_, err := c.Client.UpdateJob(t.Context(), &rpc.UpdateJobRequest{Job: &rpc.JobRef{Id: id}, Spec: spec, UpdateMask: &fieldmaskpb.FieldMask{Paths: fields}})
	if err != nil && rpc.FailureOf(err) == nil {
		t.Fatal(err)
	}
	return rpc.FailureOf(err)
}

func TestSubmitRulesAlsoRunWhenAJobIsChanged(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: `
partitions: [{name: batch}, {name: owners}]
submit_rules:
  - {when: 'partition == "owners"', set: {account: '"resv-" + string(uid)'}}
  - {when: 'cpus > 2', reject: "at most 2 CPUs a job"}
`})
	c.Try("sbatch", "-n3", "--wrap", "true").Refused(t, "at most 2 CPUs a job")
	id := c.Submit("--hold", "--wrap", "true")
	harness.ExpectText(t, update(t, c, id, &rpc.JobSpec{Resources: &rpc.Resources{Tasks: 3}}, "resources.tasks").GetMessage(), "at most 2 CPUs")
	if failure := update(t, c, id, &rpc.JobSpec{Partitions: []string{"owners"}}, "partitions"); failure != nil {
		t.Fatal(failure)
	}
	harness.ExpectText(t, c.Job(id).Spec.Account, "resv-")
}

func TestAJobIsAdmittedToTheAccountThatItEndsUpIn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: `
partitions: [{name: batch}, {name: owners}]
submit_rules:
  - {when: 'partition == "owners"', set: {account: '"resv"'}}
  - {when: 'name == "tagged"', set: {comment: '"from the site"'}}
`})
	c.Run("sacctmgr", "-i", "add", "qos", "Gold")
	c.Run("sacctmgr", "-i", "add", "account", "Physics", "QOS=Gold")
	spec := c.Job(c.Submit("--hold", "-A", "physics", "--wrap", "true")).Spec
	harness.ExpectText(t, spec.Account+" "+spec.Qos, "Physics Gold")
	harness.ExpectText(t, c.Run("squeue", "-h", "-A", "physics", "-q", "GOLD", "-o", "%a %q"), "Physics Gold")
	c.Run("scancel", "-A", "PHYSICS")
	harness.ExpectText(t, c.Run("sacct", "-nPX", "-A", "physics", "-o", "Account,State"), "Physics|CANCELLED")
	spec = c.Job(c.Submit("--hold", "-A", "physics", "-p", "owners", "--wrap", "true")).Spec
	harness.ExpectText(t, spec.Account+" "+spec.Qos, "resv normal")

	running := c.Submit("-J", "tagged", "--wrap", "sleep 600")
	c.AwaitState(running, "RUNNING")
	if failure := update(t, c, running, &rpc.JobSpec{Comment: "mine"}, "comment"); failure != nil {
		t.Fatal(failure)
	}
	harness.ExpectText(t, c.Job(running).Spec.Comment, "from the site")

	// A draining partition takes no new job, but those that wait in it can be changed.
	queued, other := c.Submit("--hold", "--wrap", "true"), c.Submit("--hold", "-p", "owners", "--wrap", "true")
	c.Run("scontrol", "update", "PartitionName=batch", "State=DRAIN")
	if failure := update(t, c, queued, &rpc.JobSpec{Name: "renamed"}, "name"); failure != nil {
		t.Error(failure)
	}
	harness.ExpectText(t, update(t, c, other, &rpc.JobSpec{Partitions: []string{"batch"}}, "partitions").GetMessage(), "takes no new jobs")
}

func TestWhatCanBeChangedDependsOnTheJobsState(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	running := c.Submit("--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	first := c.Submit("--begin=now+1hour", "--wrap", "true")
	second := c.Submit("-d", "afterok:2", "--wrap", "true")
	after := func(id uint64) *rpc.JobSpec {
		return &rpc.JobSpec{Dependencies: &rpc.Dependencies{Conditions: []*rpc.Dependency{{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY, JobId: id}}}}
	}
	harness.ExpectText(t, update(t, c, first, after(second), "dependencies").GetMessage(), "circular")
	harness.ExpectText(t, update(t, c, running, after(first), "dependencies").GetMessage(), "only while the job waits")
	harness.ExpectText(t, update(t, c, first, nil, "allocation").GetMessage(), "cannot be changed")

	for _, failure := range []*rpc.Failure{
		update(t, c, first, after(running), "dependencies", "begin_time"),
		update(t, c, running, &rpc.JobSpec{Resources: &rpc.Resources{TimeLimit: durationpb.New(time.Second)}}, "resources.time_limit"),
	} {
		if failure != nil {
			t.Fatal(failure)
		}
	}
	c.AwaitState(running, "TIMEOUT")
	c.AwaitState(second, "COMPLETED")
}

func TestMailGoesOutThroughTheSitesProgram(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "mail_program: "+harness.WriteScript(t, `printf '%s\n' "$@" > '`+c.Work+`/mail'`)))
	request := c.Request("exit 3")
	request.Spec.Name, request.Spec.MailEvents = "a\nBcc: b", []rpc.MailEvent{rpc.MailEvent_MAIL_EVENT_FAIL}
	request.Spec.MailUser = "|touch x"
	if _, err := c.Client.SubmitJob(t.Context(), request); rpc.FailureOf(err).GetField() != "spec.mail_user" {
		t.Errorf("a command as an address gave %v", err)
	}
	request.Spec.MailUser = "me@example.org"
	if _, err := c.Client.SubmitJob(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	harness.ExpectText(t, c.AwaitFile("mail"), "-s\n"+`Job 1 "a\nBcc: b" ended as FAILED`, "exit code 3:0\nme@example.org")
}
