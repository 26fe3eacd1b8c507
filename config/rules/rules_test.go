package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/rpc"
)

func TestApply(t *testing.T) {
	parsed, err := config.Parse([]byte(`
submit_rules:
  - {when: 'partition == "owners"', set: {account: '"resv-" + group'}}
  - {when: 'account startsWith "resv-" && "staff" in groups', set: {time_limit: 'duration("2h")', nice: '-5'}}
  - {when: 'gpus > 8 && user != "root"', reject: "at most 8 GPUs a job"}
  - {when: 'name == "odd" && partitions[5] == ""', reject: never}
`))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.Compile(parsed.SubmitRules)
	if err != nil {
		t.Fatal(err)
	}
	alice := &rpc.User{Name: "alice", Group: &rpc.Group{Name: "physics"}, Groups: []*rpc.Group{{Name: "staff"}}}

	spec := &rpc.JobSpec{Partitions: []string{"batch", "owners"}, Account: "mine", Resources: new(rpc.Resources)}
	outcome, failure := set.Apply(alice, spec)
	if failure != nil || outcome != (rules.Outcome{Account: true}) || spec.Account != "resv-physics" ||
		spec.Nice != -5 || spec.Resources.TimeLimit.AsDuration() != 2*time.Hour {
		t.Errorf("got {%v}, %v, {%v}", spec, outcome, failure)
	}

	for want, spec := range map[string]*rpc.JobSpec{
		"":                     {Resources: &rpc.Resources{Gpus: 8}},
		"at most 8 GPUs a job": {Resources: &rpc.Resources{MinNodes: 3, GpusPerNode: 3}},
		"at most 8":            {Resources: &rpc.Resources{Tasks: 9, GpusPerTask: 1}},
		"rule 4 cannot be run": {Name: "odd", Resources: new(rpc.Resources)},
	} {
		spec.Partitions = []string{"batch"}
		if _, failure := set.Apply(alice, spec); (failure == nil) != (want == "") || !strings.Contains(failure.GetMessage(), want) {
			t.Errorf("{%v} gave {%v}, not %q", spec, failure, want)
		}
	}
}

func TestFaultsHaveTheirPlace(t *testing.T) {
	for rule, want := range map[string]string{
		"when: gpus >\n    reject: x":                   "line 2: when: unexpected token",
		"when: gpu > 8\n    reject: x":                  "line 2: when: unknown name gpu",
		"when: gpus\n    reject: x":                     `line 2: when: "gpus" gives int, not bool`,
		"when: gpus > \"8\"\n    reject: x":             "line 2: when: invalid operation",
		"when: array\n    set:\n      account: physics": "line 4: account: unknown name physics",
		"set: {time_limit: 60}":                         `line 2: time_limit: "60" gives int, not time.Duration`,
		"when: array":                                   "line 2: reject: a rule either sets",
	} {
		if _, err := config.Parse([]byte("submit_rules:\n  - " + rule)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, not %q", rule, err, want)
		}
	}
}
