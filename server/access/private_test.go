package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
)

func TestVisibleAccounts(t *testing.T) {
	const everything = "arts faculty music physics root science special"
	for _, c := range []struct{ private, user, accounts, users string }{
		{"accounts, users", "ann", "faculty physics root science", "ann/physics"},
		{"accounts", "ann", "faculty physics root science", "ann/physics bo/physics cy/physics di/physics"},
		{"users", "ann", everything, "ann/physics"},
		{"accounts, users", "postdoc", "faculty physics root science", "ann/physics bo/physics cy/physics di/physics"},
		{"accounts, users", "dean", "arts root", "bo/arts di/arts"},
		{"accounts, users", "stranger", "root", ""},
		{"accounts, users", "op", everything, "ann/physics bo/arts bo/physics cy/physics cy/special di/arts di/physics pi/science"},
	} {
		view := newState(t, "private_data: ["+c.private+"]")
		shown := Of(view, callerNamed(c.user)).VisibleAccounts(view.Accounts().All)
		var accounts, users []string
		for _, a := range shown.Accounts {
			accounts = append(accounts, a.Name)
		}
		for _, a := range shown.Associations {
			users = append(users, a.User+"/"+a.Account)
		}
		if strings.Join(accounts, " ") != c.accounts || strings.Join(users, " ") != c.users {
			t.Errorf("%+v: got %v and %v", c, accounts, users)
		}
	}
}

func TestVisibleShares(t *testing.T) {
	view := newState(t, "private_data: usage")
	for _, c := range []struct{ user, tree, want string }{
		{"ann", "account:arts account:arts/user:bo account:science account:science/user:pi account:science/user:ann", "science science/ann"},
		{"dean", "account:arts account:arts/user:bo account:science account:science/user:bo", "arts arts/bo"},
		{"dean", "user:bo user:bo/account:arts user:bo/account:physics user:cy", "(bo) bo/arts"},
		{"ann", "group:a group:a/user:bo group:b group:b/user:ann qos:normal", "(b) b/ann normal"},
	} {
		shares := []*rpc.Share{{Usage: 1}}
		for path := range strings.FieldsSeq(c.tree) {
			share := &rpc.Share{Usage: 1}
			for level := range strings.SplitSeq(path, "/") {
				kind, name, _ := strings.Cut(level, ":")
				share.Kind, share.Path = kind, append(share.Path, name)
			}
			shares = append(shares, share)
		}
		var got []string
		for _, share := range Of(view, callerNamed(c.user)).VisibleShares(shares)[1:] {
			name := strings.Join(share.Path, "/")
			if share.Usage == 0 {
				name = "(" + name + ")"
			}
			got = append(got, name)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestVisibleJobs(t *testing.T) {
	view := newState(t, "private_data: jobs")
	for user, want := range map[string]string{"ann": "[1]", "bo": "[2 3 4]", "cy": "[]", "pi": "[1 3]", "dean": "[2]", "op": "[1 2 3 4]"} {
		r, seen := Of(view, callerNamed(user)), []uint64{}
		for match := range view.Select(r.Narrow(nil), 0) {
			if r.SeesJob(match.Job) {
				seen = append(seen, match.Job.Id)
			}
		}
		if fmt.Sprint(seen) != want {
			t.Errorf("%s sees %v, not %s", user, seen, want)
		}
	}
}

func TestRedact(t *testing.T) {
	view := newState(t, "private_data: jobs")
	r := Of(view, callerNamed("ann"))
	for text, want := range map[string]string{
		"Job 2 is ahead of it.":                                                                       "A hidden job is ahead of it.",
		"It runs job 1, and has 2 of 4 CPUs free.":                                                    "It runs job 1, and has 2 of 4 CPUs free.",
		"It runs jobs 2 and 3_7, and has 2 of 4 CPUs free.":                                           "It runs 2 hidden jobs, and has 2 of 4 CPUs free.",
		"It runs jobs 2, 1 and 3_[1-5,9%2], and has 2 CPUs.":                                          "It runs jobs 1 and 2 more, and has 2 CPUs.",
		"That limit is used by jobs 2, 3, 4, 8, 9 and 3 more.":                                        "That limit is used by 8 jobs.",
		"2 waiting jobs need whole nodes (the first is 2).":                                           "2 waiting jobs need whole nodes (the first is a hidden job).",
		"2 jobs are ahead: 2 (bo, priority 9) and 1 (ann, tier 2).":                                   "2 jobs are ahead: a hidden job (priority 9) and 1 (ann, tier 2).",
		"preemption: preempted by job 99":                                                             "preemption: preempted by a hidden job",
		"It is drained: Prolog failed for job 2: no /home/bo.":                                        "It is drained: Prolog failed for a hidden job.",
		"Prolog failed for job 1: no /home/ann":                                                       "Prolog failed for job 1: no /home/ann",
		"Jobs die at once: 5 in a row (the last: 2, 3) of users bo, cy, whose jobs succeed elsewhere": "Jobs die at once: 5 in a row",
	} {
		if got := r.Redact(view, nil, text); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
	for text, want := range map[string]string{
		"It is in reservation class, for bo, cy and di, until 12:00.": "It is in a hidden reservation, until 12:00.",
		"n1 is in reservation class from 1 to 2.":                     "n1 is in a hidden reservation from 1 to 2.",
		"It fits in reservation mine (a) or reservation class (b).":   "It fits in reservation mine (a) or a hidden reservation (b).",
		"It waits for reservation class.":                             "It waits for a hidden reservation.",
		"It is in reservation mine, for ann, until 12:00.":            "It is in reservation mine, for ann, until 12:00.",
	} {
		if got := redactReservations(text, func(name string) bool { return name == "class" }); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}

func TestVisibleReservations(t *testing.T) {
	view := newState(t, "private_data: reservations")
	for text, want := range map[string]string{
		`maintenance: true`:                     "op",
		`users: "ann"`:                          "ann op",
		`groups: "of-bo"`:                       "bo op",
		`accounts: "physics"`:                   "ann bo pi op",
		`accounts: "arts" users: ["ann", "bo"]`: "bo dean op",
		`denied_users: "ann"`:                   "bo pi dean op",
		`denied_accounts: "science"`:            "bo dean op",
	} {
		var seers []string
		for _, name := range []string{"ann", "bo", "pi", "dean", "op"} {
			caller := callerNamed(name)
			caller.Groups = func() []*rpc.Group { return []*rpc.Group{{Name: "of-" + name}} }
			if Of(view, caller).SeesReservation(parse(t, text, new(rpc.Reservation))) {
				seers = append(seers, name)
			}
		}
		if got := strings.Join(seers, " "); got != want {
			t.Errorf("%s is seen by %s, not %s", text, got, want)
		}
	}
}

func TestAPartitionNamesNoPrivateNodes(t *testing.T) {
	view := newState(t, "{private_data: nodes, nodes: [{names: 'n[1-2]', cpus: 1, memory: 1G}], partitions: [{name: batch, nodes: n1}]}")
	for user, want := range map[string]string{"ann": "", "op": "n1"} {
		if config, _ := Of(view, callerNamed(user)).VisibleConfig(view.Config()); config.Partitions[0].Nodes != want {
			t.Errorf("%s sees nodes %q, not %q", user, config.Partitions[0].Nodes, want)
		}
	}
}
