package request

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

const maxCount = math.MaxInt32

// Component is the argument that begins another part of a heterogeneous job.
const Component = ":"

// ErrHeterogeneous refuses a Component.
var ErrHeterogeneous = errors.New("heterogeneous jobs are not supported, and a lone : asks for one")

// refusedAs reports a Setter's error as the cluster's refusal, for the values that Slurm leaves to its
// controller to check.
func refusedAs(problem rpc.Problem, set getopt.Setter) getopt.Setter {
	return func(value string) error {
		if err := set(value); err != nil {
			return problem.Refuse("", "%v", err).Err()
		}
		return nil
	}
}

// count returns an option whose value is a positive number.
func (r *Request) count(spec string, target *uint32, help string) (option getopt.Option) {
	return getopt.New(spec, func(value string) error {
		n, err := strconv.ParseUint(value, 10, 31)
		if err != nil || n == 0 {
			return r.console.Fail(1, fmt.Sprintf(`Invalid numeric value "%s" for --%s.`, value, option.Long[0]))
		}
		*target = uint32(n)
		return nil
	}, help)
}

func (r *Request) setName(value string) error {
	r.named = true
	return getopt.Text(&r.spec.Name)(value)
}

func (r *Request) setNodes(value string) error {
	var counts [2]uint32
	for i, text := range strings.SplitN(value, "-", 2) {
		digits, kilo := strings.CutSuffix(strings.ToLower(text), "k")
		n, err := strconv.ParseUint(digits, 10, 21)
		if err != nil {
			return r.console.Fail(255, fmt.Sprintf(`"%s" is not a valid node count`, value))
		}
		if kilo {
			n *= 1024
		}
		if counts[i] = uint32(n); counts[i] < counts[0] {
			return r.console.Fail(255, fmt.Sprintf("Maximum node count %d is less than minimum node count %d", n, counts[0]))
		}
	}
	if counts[0] == 0 {
		return rpc.Problem_PROBLEM_TOO_MANY_NODES.Refuse("", "a job needs at least one node").Err()
	}
	r.resources.MinNodes, r.resources.MaxNodes = counts[0], counts[1]
	return nil
}

func (r *Request) setMemory(kind memoryKind) getopt.Setter {
	return func(value string) (err error) {
		given := r.memory
		if _, overrides := given[kind]; r.inEnvironment && !overrides {
			given = r.presetMemory
		}
		given[kind], err = units.ParseMiB(value)
		return err
	}
}

type gpuCount struct {
	model string
	count uint32
	given bool // also if the count is zero
}

// parseGPUs reads N, TYPE:N or TYPE.
func parseGPUs(s string) (gpuCount, error) {
	if n, err := strconv.ParseUint(s, 10, 31); err == nil {
		return gpuCount{count: uint32(n), given: true}, nil
	}
	if strings.Contains(s, ",") {
		return gpuCount{}, fmt.Errorf("%.40q: a job can use one type of GPU", s)
	}
	model, digits, counted := strings.Cut(s, ":")
	if !counted {
		digits = "1"
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || model == "" || model[0] == '-' || !counted && strings.Trim(model, "0123456789.") == "" {
		return gpuCount{}, fmt.Errorf("%.40q is not a number of GPUs such as 2 or a100:2", s)
	}
	if n == 0 {
		return gpuCount{given: true}, nil
	}
	g := gpuCount{count: uint32(n), given: true}
	return g, getopt.Text(&g.model)(model)
}

func (r *Request) setGres(value string) (err error) {
	name, gpus, counted := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(value, "gres:"), "gres/"), ":")
	switch {
	case value == "" || strings.EqualFold(value, "none"):
		r.gres = gpuCount{given: value != ""}
	case !strings.EqualFold(name, "gpu"):
		err = fmt.Errorf("%.40q is not gpu, which is the only generic resource", name)
	case counted:
		r.gres, err = parseGPUs(gpus)
	default:
		r.gres = gpuCount{count: 1, given: true}
	}
	if err != nil {
		return r.console.Fail(1, "Invalid generic resource (gres) specification", err.Error())
	}
	return nil
}

func (r *Request) setSwitches(value string) error {
	digits, wait, waits := strings.Cut(value, "@")
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return fmt.Errorf("%.40q is not a number of switches", digits)
	}
	r.resources.MaxSwitches, r.resources.SwitchWait = uint32(n), nil
	if waits {
		d, err := units.ParseClock(wait)
		r.resources.SwitchWait = durationpb.New(d)
		return err
	}
	return nil
}

func parseExclusive(s string) (bool, error) {
	if s != "" && !strings.EqualFold(s, "exclusive") {
		return false, fmt.Errorf("--exclusive=%.40s is not supported: plain --exclusive gives the job whole nodes", s)
	}
	return true, nil
}

// ParseDistribution reads the first level of a distribution as block or cyclic. The other levels are about
// sockets and cores.
func ParseDistribution(value string) (string, error) {
	switch method := strings.ToLower(value[:strings.IndexAny(value+":", ":,")]); method {
	case "block", "*", "pack", "nopack":
		return "block", nil
	case "cyclic":
		return method, nil
	}
	return "", fmt.Errorf("%.40q is neither block nor cyclic", value)
}

func parseHosts(s string) (string, error) {
	if strings.Contains(s, "/") {
		return notation.ReadHosts(s)
	}
	names, err := hostlist.Expand(s)
	return hostlist.Compress(names), err
}

func parseLicenses(s string) ([]*rpc.License, error) {
	var items []string
	if err := getopt.List(&items)(s); err != nil {
		return nil, err
	}
	var licenses []*rpc.License
	for _, item := range items {
		name, digits, counted := strings.Cut(strings.Replace(item, "*", ":", 1), ":")
		if !counted {
			digits = "1"
		}
		n, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || name == "" {
			return nil, fmt.Errorf("%.40q is not a licence such as matlab or matlab:2", item)
		}
		licenses = append(licenses, &rpc.License{Name: name, Count: uint32(n)})
	}
	return licenses, nil
}

func parseNice(s string) (int32, error) {
	if s == "" {
		return 100, nil
	}
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number within ±%d", s, maxCount)
	}
	return int32(n), nil
}

func parseYesNo(s string) (bool, error) {
	if s = strings.ToLower(s); s != "yes" && s != "no" {
		return false, fmt.Errorf("%.40q is neither yes nor no", s)
	}
	return s == "yes", nil
}

func parseStream(s string) ([]byte, error) {
	if strings.EqualFold(s, "none") {
		s = os.DevNull
	}
	return []byte(s), nil
}

func parseOpenMode(s string) (rpc.OpenMode, error) {
	switch s = strings.ToLower(s); {
	case s != "" && strings.HasPrefix("append", s): //nolint:gocritic // s may be any prefix of the word
		return rpc.OpenMode_OPEN_MODE_APPEND, nil
	case s != "" && strings.HasPrefix("truncate", s): //nolint:gocritic // s may be any prefix of the word
		return rpc.OpenMode_OPEN_MODE_TRUNCATE, nil
	}
	return 0, fmt.Errorf("%.40q is neither append nor truncate", s)
}

func parseLimit(s string) (*durationpb.Duration, error) {
	d, err := notation.ParseLimit(s)
	return durationpb.New(d), err
}

func parseMoment(s string) (*timestamppb.Timestamp, error) {
	t, err := notation.ParseTime(s, time.Now())
	return timestamppb.New(t), err
}

func parseWarning(s string) (*rpc.WarningSignal, error) {
	signal := &rpc.Signal{}
	if flags, rest, flagged := strings.Cut(s, ":"); flagged {
		if !strings.EqualFold(flags, "B") {
			return nil, errors.New("only B: may come before the signal")
		}
		s, signal.Target = rest, rpc.SignalTarget_SIGNAL_TARGET_SCRIPT
	}
	name, lead, timed := strings.Cut(s, "@")
	if !timed {
		lead = "60"
	}
	seconds, err := strconv.ParseUint(lead, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not a number of seconds up to 65535", lead)
	}
	signal.Number, err = notation.ParseSignal(name)
	return &rpc.WarningSignal{Signal: signal, Lead: durationpb.New(time.Duration(seconds) * time.Second)}, err
}

var requeueCauses = [...]string{"launch_failure", "node_failure", "exit_code", "preemption"}

// parseRequeueLimits reads N and CAUSE:N. A bare N limits every cause that is not named.
func parseRequeueLimits(s string) (*rpc.RequeueLimits, error) {
	var limits [len(requeueCauses)]*rpc.Limit
	for item := range strings.SplitSeq(strings.ToLower(s), ",") {
		cause, value, named := strings.Cut(item, ":")
		if !named {
			value = cause
		}
		if named && !slices.Contains(requeueCauses[:], cause) {
			return nil, fmt.Errorf("%.40q is not a cause: the causes are %s", cause, strings.Join(requeueCauses[:], ", "))
		}
		n, err := strconv.ParseUint(value, 10, 31)
		if err != nil && value != "unlimited" {
			return nil, fmt.Errorf("%.40q is not a limit: write N or CAUSE:N, where N is 0 or more, or unlimited, and the causes are %s",
				item, strings.Join(requeueCauses[:], ", "))
		}
		for i := range limits {
			if requeueCauses[i] == cause || !named && limits[i] == nil {
				limits[i] = &rpc.Limit{Count: uint32(n), Unlimited: err != nil}
			}
		}
	}
	return &rpc.RequeueLimits{LaunchFailure: limits[0], NodeFailure: limits[1], ExitCode: limits[2], Preemption: limits[3]}, nil
}

// parseMailTypes reads --mail-type. It passes over the warnings before a time limit, and STAGE_OUT.
func parseMailTypes(list string) ([]rpc.MailEvent, error) {
	var events []rpc.MailEvent
	for name := range strings.SplitSeq(strings.Replace(strings.ToUpper(list), "ALL", "BEGIN,END,FAIL,REQUEUE,INVALID_DEPEND", 1), ",") {
		switch event := rpc.MailEvent(rpc.MailEvent_value["MAIL_EVENT_"+name]); {
		case event != rpc.MailEvent_MAIL_EVENT_UNSPECIFIED:
			events = append(events, event)
		case !slices.Contains([]string{"NONE", "STAGE_OUT", "TIME_LIMIT_50", "TIME_LIMIT_80", "TIME_LIMIT_90"}, name):
			return nil, fmt.Errorf("%.40q is not one of NONE, BEGIN, END, FAIL, REQUEUE, INVALID_DEPEND, ALL, TIME_LIMIT and ARRAY_TASKS", name)
		}
	}
	return events, nil
}

// addMailTypes adds to the occasions for mail, since tools give --mail-type once for each. NONE clears them.
func (r *Request) addMailTypes(list string) error {
	events, err := parseMailTypes(list)
	if !strings.EqualFold(list, "NONE") {
		events = append(events, r.spec.MailEvents...)
	}
	slices.Sort(events)
	r.spec.MailEvents = slices.Compact(events)
	return err
}

func (r *Request) setPriority(s string) error {
	switch priority, err := strconv.ParseUint(s, 10, 32); {
	case err != nil && !strings.EqualFold(s, "top"):
		return fmt.Errorf("%.40q is neither a whole number nor TOP", s)
	case err == nil && priority == 0:
		r.Hold = true
	default:
		r.console.Hintf("warning: --priority is ignored; use --nice or --qos")
	}
	return nil
}

func checkHint(s string) error {
	hints := []string{"compute_bound", "memory_bound", "multithread", "nomultithread"}
	if !slices.Contains(hints, strings.ToLower(s)) {
		return fmt.Errorf("%.40q is not one of %s", s, strings.Join(hints, ", "))
	}
	return nil
}
