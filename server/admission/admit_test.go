package admission

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
)

func TestDefaultsAreFilledIn(t *testing.T) {
	c := newCluster(t, `partitions: [{name: batch}, {name: short, default: true}]`)
	c.changeAccounts(`put {
		qos {name: "gold"}
		accounts {name: "Physics" parent: "root" terms {qos: "gold" default_qos: "gold" per_job {wall_time {seconds: 3600}}}}
		associations {user: "alice" account: "Physics"}}`)
	for _, text := range []string{``, `account: "physics" qos: "GOLD" partitions: ["short", "short"]`} {
		spec := c.state.Job(c.submit(text)).Spec()
		if got := strings.Join([]string{spec.Name, strings.Join(spec.Partitions, ","), spec.Account, spec.Qos, spec.Resources.TimeLimit.AsDuration().String()}, " "); got != "job short Physics gold 1h0m0s" {
			t.Errorf("{%s} is admitted as %q", text, got)
		}
	}
}

func TestARefusalNamesTheField(t *testing.T) {
	c := newCluster(t, `
enforce_associations: true
max_array_size: 10
partitions:
  - {name: batch, max_time: 1h}
  - {name: closed, state: drain}
  - {name: ml, allow_groups: [ml]}
  - {name: funded, allow_accounts: [funded]}
  - {name: gold, allow_qos: [gold]}
`)
	c.changeAccounts(`put {qos {name: "gold"} accounts {name: "lab" parent: "root"} associations {user: "alice" account: "lab"}}`)
	for _, test := range []struct{ spec, problem, field string }{
		{`partitions: "none"`, "UNKNOWN_PARTITION", "spec.partitions"},
		{`partitions: "closed"`, "PARTITION_CLOSED", "spec.partitions"},
		{`partitions: "ml"`, "NOT_PERMITTED", "spec.partitions"},
		{`partitions: "funded"`, "INVALID_ACCOUNT", "spec.account"},
		{`partitions: "gold"`, "INVALID_QOS", "spec.qos"},
		{`account: "root"`, "INVALID_ACCOUNT", "spec.account"},
		{`qos: "gold"`, "INVALID_QOS", "spec.qos"},
		{`nice: -1`, "NOT_PERMITTED", "spec.nice"},
		{`container {image: "Not An Image"}`, "INVALID_VALUE", "spec.container"},
		{`container {image: "a" mounts {source: "/a\0" target: "/a"}}`, "INVALID_VALUE", "spec.container"},
		{`container {name: "a"}`, "INVALID_VALUE", "spec.container"},
		{`dialect: 99`, "INVALID_VALUE", "spec.dialect"},
		{`auto_resume: true no_requeue: true`, "INVALID_VALUE", "spec.auto_resume"},
		{`auto_resume: true allocation: true`, "INVALID_VALUE", "spec.auto_resume"},
		{`stall_timeout {seconds: 60} allocation: true`, "INVALID_VALUE", "spec.stall_timeout"},
		{`stall_timeout {seconds: 60} stdout: "/dev/null"`, "INVALID_VALUE", "spec.stall_timeout"},
		{`stall_timeout {nanos: 1000}`, "INVALID_VALUE", "spec.stall_timeout"},
		{`stall_timeout {seconds: -1}`, "INVALID_VALUE", "spec.stall_timeout"},
		{`mail_user: "-oQ"`, "INVALID_VALUE", "spec.mail_user"},
		{`array {tasks {first: 1 last: 11 step: 1}}`, "INVALID_ARRAY", "spec.array"},
		{`resources {min_nodes: 3 max_nodes: 2}`, "INVALID_VALUE", "spec.resources.max_nodes"},
		{`resources {excluded_nodes: "node9"}`, "UNKNOWN_NODE", "spec.resources.excluded_nodes"},
		{`resources {time_limit {seconds: 7200}}`, "INVALID_TIME_LIMIT", "spec.resources.time_limit"},
	} {
		failure := c.refusal(test.spec)
		if failure.GetProblem().String() != "PROBLEM_"+test.problem || failure.GetField() != test.field {
			t.Errorf("{%s} gets {%v}", test.spec, failure)
		}
	}
	c.expectJob(c.submit(`partitions: ["closed", "ml", "batch"]`), "PENDING batch lab")
}

func TestARequestCannotBringItsOwnRuleOutcome(t *testing.T) {
	c := newCluster(t, ``)
	id := c.submit(`rule_outcome {by_partition {partitions: "batch" account: "free"}}`)
	c.plan()
	c.expectJob(id, "RUNNING batch")
}

func TestAFinishedJobIsAdmittedAsIfItWereNew(t *testing.T) {
	const document = "enforce_associations: true\n"
	for name, test := range map[string]struct{ accounts, document, refusal string }{
		"nothing has changed":     {},
		"the user is deleted":     {accounts: `delete {associations {user: "alice" account: "lab"} accounts {name: "lab"}}`, refusal: "user alice is not in account lab"},
		"a limit is lower":        {accounts: `put {accounts {name: "lab" parent: "root" terms {per_job {cpus: 1}}}}`, refusal: "the limit on CPUs"},
		"a rule rejects it":       {document: `submit_rules: [{when: 'cpus > 1', reject: too large}]`, refusal: "too large"},
		"the partition is closed": {document: `partitions: [{name: batch, state: drain}]`, refusal: "takes no new jobs"},
		"the partition is gone":   {document: `partitions: [{name: other}]`, refusal: "no partition batch"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, document)
			c.changeAccounts(`put {accounts {name: "lab" parent: "root"} associations {user: "alice" account: "lab"}}`)
			id := c.submit(`resources {tasks: 2}`)
			c.plan()
			c.end(id)
			c.changeAccounts(test.accounts)
			c.configure(document + test.document)
			_, failure := c.admit(Request{Owner: alice, Job: c.state.Job(id)})
			c.expect(failure, test.refusal)
		})
	}
}

func TestAUsersJobsCountTogetherUnderAnyName(t *testing.T) {
	c := newCluster(t, ``)
	c.changeAccounts(`put {qos {name: "normal" per_user {submitted_jobs: 2 running_jobs: 1}}}`)
	renamed := c.request(``)
	renamed.Owner = &rpc.User{Uid: alice.Uid, Name: "1001", Group: staff}
	first, failure := c.trySubmit(renamed)
	c.expect(failure, "")
	second := c.submit(``)
	c.expect(c.refusal(``), "is 2, with 2 in use")
	c.plan()
	if c.state.Job(first).Run != nil == (c.state.Job(second).Run != nil) {
		t.Errorf("the jobs are %s and %s, but one may run", c.state.Job(first).State, c.state.Job(second).State)
	}
}
