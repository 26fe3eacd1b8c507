package rules_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/rpc"
)

func compile(t *testing.T, document string) rules.Set {
	t.Helper()
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.Compile(parsed.SubmitRules)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

var (
	alice = &rpc.User{Name: "alice", Group: &rpc.Group{Name: "physics"}, Groups: []*rpc.Group{{Name: "staff"}}}
	noon  = time.Date(2001, 1, 1, 12, 0, 0, 0, time.UTC)
)

func TestApply(t *testing.T) {
	set := compile(t, `
submit_rules:
  - {when: 'partition == "owners"', set: {account: '"resv-" + group'}}
  - {when: 'account startsWith "resv-" && "staff" in groups', set: {time_limit: 'duration("2h")', nice: '-5'}}
  - {when: 'partition == "batch"', set: {qos: '"low"'}}
`)
	spec := &rpc.JobSpec{Account: "mine", Resources: new(rpc.Resources)}
	var outcome rules.Outcome
	for _, rule := range set {
		if failure := rule.Apply(rules.Describe(alice, spec, "owners", noon), spec, &outcome); failure != nil {
			t.Fatal(failure)
		}
	}
	if outcome != (rules.Outcome{Account: true}) || spec.Account != "resv-physics" || spec.Nice != -5 || spec.Resources.TimeLimit.AsDuration() != 2*time.Hour {
		t.Errorf("got {%v}, %v", spec, outcome)
	}
}

func TestRejection(t *testing.T) {
	set := compile(t, `
submit_rules:
  - {when: 'gpus > 8 && user != "root"', reject: "at most 8 GPUs a job"}
  - {when: 'name == "odd" && partitions[5] == ""', reject: never}
  - {when: 'name == "lunch" && now().Year() == 2001 && now(timezone("UTC")).Hour() == 12', reject: "not at noon"}
  - {when: 'time_limit > duration("1h")', reject: "at most an hour"}
`)
	for _, c := range []struct {
		spec *rpc.JobSpec
		gpus uint32
		want string
	}{
		{&rpc.JobSpec{}, 8, ""},
		{&rpc.JobSpec{}, 9, "at most 8 GPUs a job"},
		{&rpc.JobSpec{Name: "odd"}, 0, "rule 2 cannot be run"},
		{&rpc.JobSpec{Name: "lunch"}, 0, "not at noon"},
		{&rpc.JobSpec{Resources: &rpc.Resources{TimeLimit: durationpb.New(0)}}, 0, "at most an hour"},
	} {
		failure := set.Rejection(rules.Describe(alice, c.spec, "batch", noon).Sized(&rpc.Totals{Gpus: c.gpus}))
		if (failure == nil) != (c.want == "") || !strings.Contains(failure.GetMessage(), c.want) {
			t.Errorf("{%v} with %d GPUs gave {%v}, not %q", c.spec, c.gpus, failure, c.want)
		}
	}
}

func TestOnSizeKeepsTheRulesThatRejectBySize(t *testing.T) {
	for rule, want := range map[string]bool{
		`{when: 'any(groups, # == "x" && memory_mb > 5)', reject: x}`: true,
		`{when: '$env["cpus"] > 5', reject: x}`:                       true,
		`{when: 'name == "cpus"', reject: x}`:                         false,
		`{when: 'cpus > 5', set: {nice: '1'}}`:                        false,
	} {
		if kept := len(compile(t, "submit_rules: ["+rule+"]").OnSize()) == 1; kept != want {
			t.Errorf("%s is kept: %v", rule, kept)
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

// TestRuleOnWholeBlocks has the rule that docs/scheduling.md recommends.
func TestRuleOnWholeBlocks(t *testing.T) {
	set := compile(t, `submit_rules: [{when: 'exclusive_blocks && "training" not in groups', reject: "whole racks are for the training team"}]`)
	trainer := &rpc.User{Name: "bob", Groups: []*rpc.Group{{Name: "training"}}}
	for _, test := range []struct {
		user            *rpc.User
		whole, rejected bool
	}{{alice, true, true}, {alice, false, false}, {trainer, true, false}} {
		spec := &rpc.JobSpec{Resources: &rpc.Resources{MinNodes: 16, ExclusiveBlocks: test.whole}}
		if failure := set.Rejection(rules.Describe(test.user, spec, "gpu", noon)); (failure != nil) != test.rejected {
			t.Errorf("%s, with whole blocks %t: %v", test.user.Name, test.whole, failure)
		}
	}
}
