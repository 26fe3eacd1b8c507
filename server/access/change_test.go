package access

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// In these accounts pi coordinates science and music. An administrator has let special exceed what science has.
const someAccounts = `
	qos {name: "high"} qos {name: "low"}
	accounts {name: "faculty" parent: "root" terms {group {gpus: 8} per_job {wall_time {seconds: 3600}}}}
	accounts {name: "science" parent: "faculty" coordinators: "pi" terms {
		shares: 5 qos: ["low", "normal"] priority: 3 per_user {running_jobs: 10}
		group {cpus: 100 gpus: 20 minutes {name: "billing" count: 6000}} per_job {other {name: "gres/gpu:a100" count: 2}}}}
	accounts {name: "physics" parent: "science" coordinators: "postdoc" terms {group {cpus: 50}}}
	accounts {name: "special" parent: "science" terms {per_user {running_jobs: 40} qos: "high"}}
	accounts {name: "music" parent: "root" coordinators: "pi"}
	accounts {name: "arts" parent: "root" coordinators: "dean"}
	accounts {name: "gone" parent: "arts"}
	associations {user: "ann" account: "physics"}
	associations {user: "bo" account: "arts" default: true} associations {user: "bo" account: "physics"}
	associations {user: "cy" account: "special" terms {per_user {running_jobs: 2}}} associations {user: "cy" account: "physics" default: true}
	associations {user: "di" account: "physics" default: true} associations {user: "di" account: "arts"}
	associations {user: "pi" account: "science" terms {per_user {running_jobs: 5} group {nodes: 2}}}
	user_levels {user: "op" level: ADMIN_LEVEL_OPERATOR}`

func parse[M proto.Message](t *testing.T, text string, into M) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
	return into
}

func apply(t *testing.T, view *fsm.State, cmd *fsm.Command) {
	t.Helper()
	cmd.Time = 1
	if result, _ := view.Apply(view.Index()+1, 1, cmd); result.Failure != nil {
		t.Fatal(result.Failure)
	}
}

// newState has those accounts, and these jobs: 1 of ann in physics, 2 of bo in arts, 3 of bo in physics and 4 of bo in
// an account that does not exist.
func newState(t *testing.T, document string) *fsm.State {
	t.Helper()
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	view := fsm.New()
	apply(t, view, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: parsed}}})
	for _, text := range []string{"put {" + someAccounts + "}", `delete {accounts {name: "gone"}}`} {
		apply(t, view, &fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: parse(t, text, new(rpc.AccountChanges))}}})
	}
	for _, job := range [][2]string{{"ann", "physics"}, {"bo", "arts"}, {"bo", "physics"}, {"bo", "informal"}} {
		owner, empty := &rpc.User{Uid: callerNamed(job[0]).UID, Name: job[0]}, fsm.NewBlob(nil)
		spec := &rpc.JobSpec{Account: job[1], Qos: "normal", Partitions: []string{"batch"}, Resources: new(rpc.Resources)}
		apply(t, view, &fsm.Command{Actor: &fsm.Actor{Uid: owner.Uid}, Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: owner, Script: empty, Environment: empty}}})
	}
	return view
}

func callerNamed(name string) Caller {
	return Caller{Name: name, UID: uint32(1000 + slices.Index([]string{"ann", "bo", "cy", "pi", "postdoc", "dean", "op"}, name))}
}

func TestWhatACoordinatorMayChange(t *testing.T) {
	physics := func(terms string) string {
		return `put {accounts {name: "physics" parent: "science" terms {` + terms + `}}}`
	}
	member := func(user, account, rest string) string {
		return fmt.Sprintf(`put {associations {user: %q account: %q %s}}`, user, account, rest)
	}
	view := newState(t, `
partitions: [{name: batch}, {name: big, allow_accounts: [vip], deny_accounts: [barred]}]
fairshare: [{name: default, entity: group/account, shares: [{path: staff/rich, shares: 9}]}]
submit_rules:
  - {when: 'account in ["urgent"]', set: {qos: '"high"'}}
  - {when: 'partition == "owners"', set: {account: '"resv-" + group'}}
  - {when: 'partition == "big"', set: {account: "'pool'", nice: 'account == "kind" ? 0 : 5'}}`)
	added := func(name string) string { return fmt.Sprintf(`put {accounts {name: %q parent: "science"}}`, name) }
	science := func(edit func(*rpc.Account)) string {
		account := proto.CloneOf(view.Accounts().Account("science"))
		edit(account)
		return "put {accounts {" + prototext.Format(account) + "}}"
	}
	for _, c := range []struct{ change, refusal string }{
		{physics(`group {cpus: 100} per_user {running_jobs: 10 submitted_jobs: 999} shares: 70 priority: 3`), ""},
		{physics(``), ""}, // the group limit of science still holds
		{physics(`group {cpus: 101}`), "account physics would have GrpTRES=cpu=101, and a coordinator cannot go above the GrpTRES=cpu=100 of account science"},
		{physics(`group {gpus: 9}`), "the GrpTRES=gres/gpu=8 of"},
		{physics(`group {minutes {name: "billing" count: 6001}}`), "GrpTRESMins=billing=6001"},
		{physics(`group {minutes {name: "cpu" count: 6001}}`), ""},
		{physics(`per_job {wall_time {seconds: 3660}}`), "MaxWall=1h1m"},
		{physics(`per_job {other {name: "gres/gpu:a100" count: 3}}`), "MaxTRES=gres/gpu:a100=3"},
		{physics(`priority: 4`), "Priority=4"},
		{physics(`qos: ["low"] default_qos: "low"`), ""},
		{physics(`qos: ["low", "high"]`), "would have QOS high"},
		{physics(`default_qos: "high"`), "would have QOS high"},

		// What an administrator has raised may stay or fall, but neither rise nor spread.
		{`put {accounts {name: "special" parent: "science" terms {per_user {running_jobs: 30} qos: ["high", "low"]}}}`, ""},
		{`put {accounts {name: "special" parent: "science" terms {per_user {running_jobs: 41} qos: "high"}}}`, "MaxJobs=41"},
		{member("cy", "special", ""), "user cy in account special would have MaxJobs=40"},
		{member("eve", "special", ""), ""}, // but a new member has what the account has
		{`put {accounts {name: "physics" parent: "special"}}`, "account physics would have MaxJobs=40"},

		{science(func(a *rpc.Account) {
			a.Description, a.Coordinators, a.Terms.PerJob.Other = "new", []string{"ann", "pi"}, slices.Clone(a.Terms.PerJob.Other)
		}), ""},
		{science(func(a *rpc.Account) { a.Terms.Group.Cpus = nil }), "cannot change its own limits"},
		{science(func(a *rpc.Account) { a.Terms.Shares = new(uint32(6)) }), "cannot change its own limits"},
		{science(func(a *rpc.Account) { a.Parent = "music" }), "cannot move it"},
		{`delete {accounts {name: "music"}}`, "cannot delete it"},
		{`delete {accounts {name: "special"}}`, ""},
		{`delete {accounts {name: "arts"}}`, "pi does not coordinate account arts"},
		{`put {accounts {name: "arts" parent: "science"}}`, "pi does not coordinate account arts"},
		{`put {accounts {name: "physics" parent: "music"}}`, "cannot move it out of account science"},
		{`put {accounts {name: "physics" parent: "new"} accounts {name: "new" parent: "music"}}`, "cannot move it out of account science"},
		{`put {accounts {name: "physics" parent: "new"} accounts {name: "new" parent: "science"} associations {user: "eve" account: "new"}}`, ""},
		{`put {accounts {name: "new" parent: "root"}}`, "account new would be below root"},
		{`put {accounts {name: "x" parent: "y"} accounts {name: "y" parent: "x"}}`, "does not coordinate"},
		{`put {accounts {name: "gone" parent: "science"}}`, "has been used outside account science"},
		{`put {accounts {name: "informal" parent: "science"}}`, "has been used outside account science"},

		{added("imported"), "has been used outside account science"},
		{added("vip"), "the cluster document gives that name a meaning"},
		{added("rich"), "the cluster document"},
		{added("urgent"), "the cluster document"},
		{added("pool"), "the cluster document"},
		{added("kind"), "the cluster document"},
		{added("resv-chem"), "the cluster document"},
		{added("pool2"), ""},
		{added("barred"), ""},
		{added("staff"), ""},
		{added("big"), ""},
		{added("high"), ""},

		{member("ann", "science", `terms {per_user {running_jobs: 10}}`), ""},
		{member("ann", "physics", `partition: "gpu" terms {per_user {running_jobs: 11}}`), "user ann in account physics and partition gpu would have MaxJobs=11"},
		{member("ann", "arts", ""), "user ann in account arts: pi does not coordinate"},
		{`delete {associations {user: "bo" account: "arts"}}`, "does not coordinate"},
		{member("bo", "science", "default: true"), "default account"},
		{member("di", "physics", "default: false"), "default account"},
		{member("ann", "science", "default: true"), ""},
		{`delete {associations {user: "di" account: "physics"}}`, ""},

		{member("pi", "science", `terms {per_user {running_jobs: 4} group {nodes: 2}}`), ""},
		{member("pi", "science", `terms {per_user {running_jobs: 6} group {nodes: 2}}`), "MaxJobs=5 of their own association"},
		{member("pi", "science", `terms {per_user {running_jobs: 5}}`), "no limit GrpTRES=node"},
		{member("pi", "science", `partition: "gpu"`), "cannot add or delete their own"},
		{`delete {associations {user: "pi" account: "science"}}`, "cannot add or delete their own"},

		{`put {grants {account: "science" name: "g" hours: 1}}`, "cannot change its grants"},
		{`delete {grants {account: "arts" name: "g"}}`, "does not coordinate"},
		{`reset_usage {accounts {name: "science"}}`, "RawUsage=0"},
		{`put {qos {name: "mine"}}`, "QOS mine takes an operator"},
		{`put {user_levels {user: "pi" level: ADMIN_LEVEL_OPERATOR}}`, "user_levels takes an operator"},
		{`put {deleted_accounts {name: "x"}}`, "takes an operator"},
	} {
		failure := Of(view, callerNamed("pi")).CheckChange(view, parse(t, c.change, new(rpc.AccountChanges)), map[string]bool{"imported": true})
		if (failure == nil) != (c.refusal == "") || !strings.Contains(failure.GetMessage(), c.refusal) {
			t.Errorf("%s\ngot %q, want %q", c.change, failure.GetMessage(), c.refusal)
		}
	}
}

// A new field of Terms is refused to coordinators until it is listed. This says so before a user does.
func TestEveryTermIsKnown(t *testing.T) {
	var walk func(fields protoreflect.FieldDescriptors, prefix string)
	walk = func(fields protoreflect.FieldDescriptors, prefix string) {
		for i := range fields.Len() {
			field := fields.Get(i)
			path := prefix + string(field.Name())
			if prefix == "" && field.Message() != nil {
				walk(field.Message().Fields(), path+".")
			} else if limitNames[path] == "" && !slices.Contains(otherTerms, path) {
				t.Errorf("no coordinator can change %s", path)
			}
		}
	}
	walk(new(rpc.Terms).ProtoReflect().Descriptor().Fields(), "")

	defer func(name string) { limitNames["group.cpus"] = name }(limitNames["group.cpus"])
	delete(limitNames, "group.cpus")
	some := &rpc.Terms{Group: &rpc.Quota{Cpus: new(uint32(1))}}
	for _, c := range []struct {
		before, after *rpc.Terms
		want          string
	}{{nil, some, "group.cpus"}, {some, nil, "group.cpus"}, {some, proto.CloneOf(some), ""}} {
		if got := changedUnknownTerm(c.before, c.after); got != c.want {
			t.Errorf("from %v to %v: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

func TestATokenOrANodeOnlyNarrowsRights(t *testing.T) {
	view := newState(t, "administrators: [dean]")
	for _, c := range []struct{ user, within, node, want string }{
		{"pi", "", "", "false false [music science]"},
		{"pi", "physics", "", "false false [physics]"},
		{"pi", "arts faculty", "", "false false [science]"},
		{"pi", "gone", "", "false false []"},
		{"pi", "", "node1", "false false []"},
		{"op", "", "", "false true []"},
		{"op", "arts", "", "false false [arts]"},
		{"op", "", "node1", "false false []"},
		{"dean", "", "", "true true [arts]"},
		{"dean", "music", "", "false false [music]"},
	} {
		caller := callerNamed(c.user)
		caller.Within, caller.Node = strings.Fields(c.within), c.node
		r := Of(view, caller)
		if got := fmt.Sprint(r.Administrator(), r.Operator(), r.Coordinated()); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// expectChanges tries changes as postdoc, the coordinator of physics, after an operator has put some things.
func expectChanges(t *testing.T, put string, within []string, refusals map[string]string) {
	t.Helper()
	view, caller := newState(t, ""), callerNamed("postdoc")
	caller.Within = within
	apply(t, view, &fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: parse(t, "put {"+put+"}", new(rpc.AccountChanges))}}})
	for change, refusal := range refusals {
		failure := Of(view, caller).CheckChange(view, parse(t, change, new(rpc.AccountChanges)), nil)
		if (failure == nil) != (refusal == "") || !strings.Contains(failure.GetMessage(), refusal) {
			t.Errorf("after %s\n%s\ngot %q, want %q", put, change, failure.GetMessage(), refusal)
		}
	}
}

func TestACoordinatorCannotEscapeTheirOwnAssociation(t *testing.T) {
	const (
		lab       = `accounts {name: "lab" parent: "physics"}`
		own       = `associations {user: "postdoc" account: "physics" `
		joinLab   = `put {associations {user: "postdoc" account: "lab"}}`
		joinNew   = `put {accounts {name: "mine" parent: "physics"} associations {user: "postdoc" account: "mine"}}`
		addOther  = `put {associations {user: "eve" account: "lab"}}`
		elsewhere = "only for some partitions"
	)
	for terms, refusal := range map[string]string{
		``:                                   "",
		`terms {shares_of_parent: true}`:     "",
		`terms {qos: ["low", "normal"]}`:     "",
		`terms {priority: 3}`:                "",
		`terms {shares: 7}`:                  "",
		`terms {shares: 0}`:                  "is restricted",
		`terms {priority: 1}`:                "is restricted",
		`terms {qos: "normal"}`:              "is restricted",
		`terms {per_user {running_jobs: 2}}`: "is restricted",
		`terms {group {cpus: 2}}`:            "is restricted",
		`partition: "debug"`:                 "is restricted",
	} {
		expectChanges(t, lab+own+terms+"}", nil, map[string]string{joinLab: refusal, joinNew: refusal, addOther: ""})
		expectChanges(t, lab+own+terms+"}", []string{"lab"}, map[string]string{joinLab: refusal})
	}
	expectChanges(t, lab, nil, map[string]string{joinLab: "", joinNew: "", "put {" + own + "}}": ""})
	expectChanges(t, own+`terms {shares: 0}}`, nil, map[string]string{
		"put {" + own + `terms {shares: 1000}}}`:           "Fairshare=0",
		"put {" + own + `terms {shares_of_parent: true}}}`: "Fairshare=0",
		"put {" + own + `}}`:                               "Fairshare=0",
		"delete {" + own + `}}`:                            "Fairshare=0",
		"put {" + own + `terms {shares: 0 priority: 1}}}`:  "",
	})
	expectChanges(t, own+`terms {shares: 1}}`, nil, map[string]string{"put {" + own + `terms {shares: 1000}}}`: ""})
	expectChanges(t, own+`partition: "debug" terms {per_user {running_jobs: 1}}}`, nil, map[string]string{
		"put {" + own + `}}`:                      elsewhere,
		"put {" + own + `partition: "gpu"}}`:      elsewhere,
		"delete {" + own + `partition: "debug"}}`: elsewhere,
		"put {" + own + `partition: "debug" terms {per_user {running_jobs: 1 submitted_jobs: 5}}}}`: "",
	})
}

func TestACoordinatorWithoutLimitsAddsTheirOwnPartition(t *testing.T) {
	expectChanges(t, `accounts {name: "free" parent: "root" coordinators: "postdoc"} associations {user: "postdoc" account: "free"}`, nil,
		map[string]string{`put {associations {user: "postdoc" account: "free" partition: "gpu"}}`: ""})
}

func TestACoordinatorRaisesNoSharesThatCountOutside(t *testing.T) {
	const outside = "account physics has Fairshare=parent"
	expectChanges(t, `accounts {name: "physics" parent: "science" coordinators: "postdoc" terms {shares_of_parent: true}}
		accounts {name: "flat" parent: "physics" terms {shares_of_parent: true}}
		accounts {name: "lab" parent: "physics" terms {shares: 10}} accounts {name: "team" parent: "lab" terms {shares: 1000}}`, nil, map[string]string{
		`put {associations {user: "ann" account: "physics" terms {shares: 1000}}}`:           outside,
		`put {associations {user: "ann" account: "physics" terms {shares_of_parent: true}}}`: outside,
		`put {associations {user: "ann" account: "flat" terms {shares: 2}}}`:                 outside,
		`put {accounts {name: "lab" parent: "physics" terms {shares: 11}}}`:                  outside,
		`put {accounts {name: "lab" parent: "physics" terms {shares_of_parent: true}}}`:      outside,
		`put {accounts {name: "team" parent: "physics" terms {shares: 1000}}}`:               outside,
		`put {accounts {name: "team" parent: "physics"}}`:                                    outside,
		`put {accounts {name: "new" parent: "flat"}}`:                                        outside,
		`put {accounts {name: "new" parent: "lab"}}`:                                         "",
		`put {accounts {name: "lab" parent: "flat" terms {shares: 9}}}`:                      "",
		`put {associations {user: "eve" account: "physics"}}`:                                "",
		`put {associations {user: "ann" account: "lab" terms {shares: 1000}}}`:               "",
	})
}
