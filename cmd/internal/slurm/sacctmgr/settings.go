package sacctmgr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/suggest"
	"github.com/quorate/quorate/rpc"
)

// A setting is one key of a T. It can be assigned, shown and dumped.
type setting[T any] struct {
	spec    string // as for table.Column
	width   int
	get     func(T) string
	set     func(T, assignment) error
	partial bool // it is one resource of another setting, under Slurm's older name
}

func (s setting[T]) names() []string {
	names, _, _ := strings.Cut(s.spec, "=")
	return strings.Split(names, "/")
}

// The keys that Slurm has and Quorate lacks, with the widths of their columns.
const (
	absentFromTerms = "GrpWall:11 GrpJobsAccrue:13 MaxJobsAccrue:13 Classification:9 Comment:20 ControlHost:15 ControlPort:12 DefaultWCKey:10 " +
		"Features:20 Federation:10 FedState:12 FedStateRaw:11 Flags:20 ID:6 LFT:6 Lineage:20 NodeCount:9 NodeNames:20 ParentID:6 QosRaw:10 " +
		"RGT:6 RPC:5 WCKeys:20"
	absentFromQos = "UsageThres:10 GrpWall:11 GrpJobsAccrue:13 ID:6 LimitFactor:11 MaxJobsAccruePA:15 MaxJobsAccruePerAccount:15 " +
		"MaxJobsAccruePerUser:15 MaxJobsAccruePU:15 MinPrioThreshold:12 UsageThreshold:10"
)

func termsSettings() []setting[*rpc.Terms] {
	type terms = *rpc.Terms
	return slices.Concat(
		[]setting[terms]{
			{spec: "Fairshare/Shares=Share", width: 9, get: getShares, set: setShares},
			list("QOS/QosLevel", 20, func(t terms) *[]string { return &t.Qos }),
			text("DefaultQOS/DefQOS=Def QOS", 9, func(t terms) *string { return &t.DefaultQos }),
			count("MaxJobs", 7, func(t terms) **uint32 { return &t.PerUser.RunningJobs }),
			count("MaxSubmitJobs=MaxSubmit", 9, func(t terms) **uint32 { return &t.PerUser.SubmittedJobs }),
			count("Priority", 10, func(t terms) **uint32 { return &t.Priority }),
		},
		groupQuota(terms.GetGroup),
		jobCap(terms.GetPerJob),
	)
}

func qosSettings() []setting[*rpc.Qos] {
	type qos = *rpc.Qos
	return slices.Concat(
		[]setting[qos]{
			text("Description=Descr", 20, func(q qos) *string { return &q.Description }),
			{spec: "Priority", width: 10, get: func(q qos) string { return strconv.Itoa(int(q.GetPriority())) }, set: func(q qos, a assignment) error {
				n, err := parseCount(a.value)
				q.Priority = *cmp.Or(n, new(uint32))
				return err
			}},
			list("Preempt", 10, func(q qos) *[]string { return &q.Preempt }),
			{spec: "PreemptMode", width: 11, get: getPreemptMode, set: setPreemptMode},
			{spec: "PreemptExemptTime", width: 19, get: getExemptTime, set: plain(setExemptTime)},
			{spec: "Flags", width: 40, get: getFlags, set: setFlags},
			fixed[qos]("GraceTime", 10, "00:00:00", "0", "the grace time is the partition's"),
			{spec: "UsageFactor", width: 11, get: getUsageFactor, set: plain(setUsageFactor)},
			wholeList("MinTRESPerJob/MinTRES=MinTRES", 13, func(q qos) amounts { return amounts{list: &q.LeastPerJob} }),
			oneResource("MinCPUsPerJob/MinCPUs=MinCPUs", rpc.TresCPU, 8, func(q qos) amounts { return amounts{list: &q.LeastPerJob} }),
		},
		jobCap(qos.GetPerJob),
		groupQuota(qos.GetGroup),
		quota("Max", "PerUser", "PU", qos.GetPerUser),
		quota("Max", "PerAccount", "PA", qos.GetPerAccount),
	)
}

// assign applies an assignment, and returns the setting that it names. A name may be cut short.
func assign[T any](settings []setting[T], absent string, target T, a assignment) (setting[T], error) {
	var all []string
	for _, shortest := range []int{len(a.key) + 100, 3} {
		for _, s := range settings {
			all = append(all, s.names()[0])
			if !slices.ContainsFunc(s.names(), func(name string) bool { return a.is(name, shortest) }) {
				continue
			}
			if err := s.set(target, a); err != nil {
				return s, fmt.Errorf("%s%s=%s: %w", a.key, a.sign, a.value, err)
			}
			return s, nil
		}
	}
	lacking := strings.Contains(" "+strings.ToLower(absent), " "+strings.ToLower(a.key)+":")
	switch {
	case lacking && (a.value == "" || a.value == "-1"):
		return setting[T]{}, nil
	case refuse(refusedKeys[:], a.key) != nil:
		return setting[T]{}, refuse(refusedKeys[:], a.key)
	case lacking:
		return setting[T]{}, fmt.Errorf("%s is not supported", a.key)
	case suggest.Nearest(a.key, all) != "":
		return setting[T]{}, fmt.Errorf("unknown option %s: did you mean %s?", a.key, suggest.Nearest(a.key, all))
	}
	return setting[T]{}, fmt.Errorf("unknown option %s: sacctmgr --help lists the keys", a.key)
}

// plain returns a setter that takes no += or -=.
func plain[T any](set func(T, string) error) func(T, assignment) error {
	return func(target T, a assignment) error {
		if a.sign != "" {
			return errors.New("only a list takes += and -=")
		}
		return set(target, a.value)
	}
}

func text[T any](spec string, width int, field func(T) *string) setting[T] {
	return setting[T]{spec: spec, width: width, get: func(t T) string { return *field(t) }, set: plain(func(t T, value string) error {
		*field(t) = value
		if value == "-1" {
			*field(t) = ""
		}
		return nil
	})}
}

// fixed returns a setting that has one value, which may be assigned in either of two spellings.
func fixed[T any](spec string, width int, value, also, why string) setting[T] {
	return setting[T]{spec: spec, width: width, partial: true, get: func(T) string { return value }, set: func(_ T, a assignment) error {
		if a.value != value && a.value != "-1" && !strings.EqualFold(a.value, also) {
			return errors.New("not supported: " + why)
		}
		return nil
	}}
}

// list returns a setting whose names may each have a sign, as may the whole assignment.
func list[T any](spec string, width int, field func(T) *[]string) setting[T] {
	return setting[T]{spec: spec, width: width, get: func(t T) string { return strings.Join(*field(t), ",") }, set: func(t T, a assignment) error {
		names := *field(t)
		if !a.relative() {
			names = nil
		}
		for _, item := range a.items() {
			name := strings.TrimLeft(item, "+-")
			names = slices.DeleteFunc(names, func(other string) bool { return other == name })
			if a.sign != "-" && item[0] != '-' {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		*field(t) = names
		return nil
	}}
}

// relative reports whether an assignment to a list adds to it or takes from it.
func (a assignment) relative() bool {
	return a.sign != "" || a.value != "-1" && (strings.HasPrefix(a.value, "+") || strings.HasPrefix(a.value, "-"))
}

func parseCount(s string) (*uint32, error) {
	if s == "-1" {
		return nil, nil
	}
	n, err := strconv.ParseUint(s, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not a whole number, or -1 for none", s)
	}
	return new(uint32(n)), nil
}

func formatCount(n *uint32) string {
	if n == nil {
		return ""
	}
	return strconv.FormatUint(uint64(*n), 10)
}

func count[T any](spec string, width int, field func(T) **uint32) setting[T] {
	return setting[T]{spec: spec, width: width, get: func(t T) string { return formatCount(*field(t)) }, set: plain(func(t T, value string) (err error) {
		*field(t), err = parseCount(value)
		return err
	})}
}

// quota returns the settings of a Quota, such as MaxJobsPerUser, whose header is MaxJobsPU.
func quota[T any](prefix, suffix, short string, of func(T) *rpc.Quota) []setting[T] {
	spec := func(word, header string) string {
		return fmt.Sprintf("%s%s%s/%[1]s%[4]s%[5]s=%[1]s%[4]s%[5]s", prefix, word, suffix, header, short)
	}
	return slices.Concat(
		[]setting[T]{
			count(spec("Jobs", "Jobs"), 7+len(short), func(t T) **uint32 { return &of(t).RunningJobs }),
			count(spec("SubmitJobs", "Submit"), 9+len(short), func(t T) **uint32 { return &of(t).SubmittedJobs }),
		},
		resources(spec("*", "*"), func(t T) amounts {
			q := of(t)
			return amounts{&q.Cpus, &q.Gpus, &q.Nodes, &q.MemoryMb, &q.Other}
		}),
		minutes(spec("*RunMins", "*RunMins"), 13+2*len(short), func(t T) *[]*rpc.Tres { return &of(t).RunningMinutes }),
	)
}

func groupQuota[T any](of func(T) *rpc.Quota) []setting[T] {
	return append(quota("Grp", "", "", of), minutes("Grp*Mins", 13, func(t T) *[]*rpc.Tres { return &of(t).Minutes })...)
}

func heldByJob(c *rpc.JobCap) amounts {
	return amounts{&c.Cpus, &c.Gpus, &c.Nodes, &c.MemoryMb, &c.Other}
}

func jobCap[T any](of func(T) *rpc.JobCap) []setting[T] {
	settings := slices.Concat(
		resources("Max*PerJob/Max*=Max*", func(t T) amounts { return heldByJob(of(t)) }),
		minutes("Max*MinsPerJob/Max*Mins=Max*Mins", 13, func(t T) *[]*rpc.Tres { return &of(t).Minutes }),
	)
	return append(settings, wholeList("MaxTRESPerNode", 14, func(t T) amounts { return amounts{list: &of(t).PerNode} }), setting[T]{
		spec: "MaxWallDurationPerJob/MaxWall=MaxWall", width: 11,
		get: func(t T) string {
			if of(t).GetWallTime() == nil {
				return ""
			}
			return notation.Long(of(t).GetWallTime().AsDuration())
		},
		set: plain(func(t T, value string) error {
			d, err := notation.ParseLimit(value)
			if err == nil && d == 0 && strings.Trim(value, "0:-") == "" {
				return errors.New("no job fits in that time; -1 removes the limit, and MaxSubmitJobs=0 admits no job")
			}
			of(t).WallTime = nil
			if d > 0 {
				of(t).WallTime = durationpb.New(d)
			}
			return err
		}),
	})
}

func getShares(t *rpc.Terms) string {
	if t.GetSharesOfParent() {
		return "parent"
	}
	return cmp.Or(formatCount(t.Shares), "1")
}

func setShares(t *rpc.Terms, a assignment) error {
	return plain(func(t *rpc.Terms, value string) (err error) {
		const parentInDumps = "2147483647" // how older releases of Slurm write it
		t.Shares = nil
		t.SharesOfParent = strings.EqualFold(value, "parent") || value == parentInDumps
		if !t.SharesOfParent && value != "1" {
			t.Shares, err = parseCount(value)
		}
		return err
	})(t, a)
}
