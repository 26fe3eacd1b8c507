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
	"github.com/quorate/quorate/config/units"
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
	absentFromTerms = "Partition:10 Priority:10 GrpWall:11 GrpTRESMins:13 GrpTRESRunMins:13 GrpCPUMins:11 GrpJobsAccrue:13 MaxJobsAccrue:13 " +
		"MaxTRESPerNode:14 MaxTRESMins:13 MaxTRESMinsPerJob:13 MaxCPUMins:11"
	absentFromQos = "PreemptExemptTime:19 UsageThres:10 GrpTRESMins:13 GrpTRESRunMins:13 GrpWall:11 MaxTRESPerNode:14 MaxTRESMins:13 MinTRES:13"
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
		},
		quota("Grp", "", "", terms.GetGroup),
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
			fixed[qos]("Flags", 40, "", "DenyOnLimit", "a job that no limit could admit is always refused, and there are no other flags"),
			fixed[qos]("GraceTime", 10, "00:00:00", "0", "the grace time is the partition's"),
			fixed[qos]("UsageFactor", 11, "1.000000", "1", "billing weights are the partition's"),
		},
		jobCap(qos.GetPerJob),
		quota("Grp", "", "", qos.GetGroup),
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

// amounts points at the limits on each resource.
type amounts struct {
	cpus, gpus, nodes **uint32
	memory            **uint64
}

func (a amounts) String() string {
	var items []string
	add := func(name, value string) {
		if value != "" {
			items = append(items, name+"="+value)
		}
	}
	add("cpu", formatCount(*a.cpus))
	add("gres/gpu", formatCount(*a.gpus))
	add("mem", a.formatMemory())
	add("node", formatCount(*a.nodes))
	return strings.Join(items, ",")
}

func (a amounts) formatMemory() string {
	if *a.memory == nil {
		return ""
	}
	return units.FormatMiB(**a.memory)
}

// set changes the limits that a list such as cpu=4,mem=-1 names, and leaves the others.
func (a amounts) set(list string) (err error) {
	if list == "-1" {
		list = "cpu=-1,gres/gpu=-1,mem=-1,node=-1"
	}
	for item := range strings.SplitSeq(strings.ToLower(list), ",") {
		name, value, _ := strings.Cut(item, "=")
		switch {
		case name == "cpu":
			*a.cpus, err = parseCount(value)
		case name == "gres/gpu":
			*a.gpus, err = parseCount(value)
		case name == "node":
			*a.nodes, err = parseCount(value)
		case name == "mem" && value == "-1":
			*a.memory = nil
		case name == "mem":
			*a.memory = new(uint64)
			**a.memory, err = units.ParseMiB(value)
		default:
			err = fmt.Errorf("%.40q is not one of cpu, mem, node and gres/gpu", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resources returns the settings of one set of amounts. The pattern is their spec, with * for TRES.
func resources[T any](pattern string, of func(T) amounts) []setting[T] {
	spec := func(word string) string { return strings.ReplaceAll(pattern, "*", word) }
	part := func(word, name string, width int, get func(amounts) string) setting[T] {
		return setting[T]{
			spec: spec(word), width: width, partial: true, get: func(t T) string { return get(of(t)) },
			set: plain(func(t T, value string) error { return of(t).set(name + "=" + value) }),
		}
	}
	return []setting[T]{
		{spec: spec("TRES"), width: 13, get: func(t T) string { return of(t).String() }, set: plain(func(t T, value string) error { return of(t).set(value) })},
		part("CPUs", "cpu", 8, func(a amounts) string { return formatCount(*a.cpus) }),
		part("Nodes", "node", 8, func(a amounts) string { return formatCount(*a.nodes) }),
		part("Mem", "mem", 7, amounts.formatMemory),
	}
}

// quota returns the settings of a Quota, such as MaxJobsPerUser, whose header is MaxJobsPU.
func quota[T any](prefix, suffix, short string, of func(T) *rpc.Quota) []setting[T] {
	spec := func(word, header string) string {
		return fmt.Sprintf("%s%s%s/%[1]s%[4]s%[5]s=%[1]s%[4]s%[5]s", prefix, word, suffix, header, short)
	}
	return append([]setting[T]{
		count(spec("Jobs", "Jobs"), 7+len(short), func(t T) **uint32 { return &of(t).RunningJobs }),
		count(spec("SubmitJobs", "Submit"), 9+len(short), func(t T) **uint32 { return &of(t).SubmittedJobs }),
	}, resources(spec("*", "*"), func(t T) amounts {
		q := of(t)
		return amounts{&q.Cpus, &q.Gpus, &q.Nodes, &q.MemoryMb}
	})...)
}

func jobCap[T any](of func(T) *rpc.JobCap) []setting[T] {
	return append(resources("Max*PerJob/Max*=Max*", func(t T) amounts {
		c := of(t)
		return amounts{&c.Cpus, &c.Gpus, &c.Nodes, &c.MemoryMb}
	}), setting[T]{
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

var preemptModes = [...]string{
	rpc.PreemptMode_PREEMPT_MODE_UNSPECIFIED: "cluster",
	rpc.PreemptMode_PREEMPT_MODE_OFF:         "off",
	rpc.PreemptMode_PREEMPT_MODE_REQUEUE:     "requeue",
	rpc.PreemptMode_PREEMPT_MODE_CANCEL:      "cancel",
}

func getPreemptMode(q *rpc.Qos) string {
	return preemptModes[min(int(q.GetPreemptMode()), len(preemptModes)-1)]
}

func setPreemptMode(q *rpc.Qos, a assignment) error {
	i := slices.Index(preemptModes[:], strings.ToLower(a.value))
	if i < 0 {
		return errors.New("the modes are " + strings.Join(preemptModes[:], ", "))
	}
	q.PreemptMode = rpc.PreemptMode(i)
	return nil
}
