package joboptions

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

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
func (p *Parser) count(spec string, target *uint32, help string) (option getopt.Option) {
	return getopt.New(spec, func(value string) error { return p.SetCount(option.Long[0], target, value) }, help)
}

// SetCount reads a positive number into target. The option's name is only for the error.
func (p *Parser) SetCount(option string, target *uint32, value string) error {
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil || n == 0 {
		return p.console.Fail(1, fmt.Sprintf(`Invalid numeric value "%s" for --%s.`, value, option))
	}
	*target = uint32(n)
	return nil
}

// SetName reads the job's name.
func (p *Parser) SetName(value string) error {
	p.Options.Name = new(string)
	return getopt.Text(p.Options.Name)(value)
}

// SetNodes reads the number of nodes, or the numbers that will do.
func (p *Parser) SetNodes(value string) error {
	counts, err := notation.ParseNodeCounts(value)
	switch {
	case errors.Is(err, notation.ErrNodeCount):
		return p.console.Fail(255, fmt.Sprintf(`"%s" is %v`, value, err))
	case err != nil:
		return p.console.Fail(255, err.Error())
	case counts.Min == 0:
		return rpc.Problem_PROBLEM_TOO_MANY_NODES.Refuse("", "a job needs at least one node").Err()
	}
	r := &p.Options.Resources
	r.MinNodes, r.MaxNodes, r.NodeCounts = counts.Min, counts.Max, counts.Listed
	return nil
}

// setWarning reads the value of --signal.
func (p *Parser) setWarning(value string) error {
	warning, borrows, err := notation.ParseWarning(value)
	p.Options.Spec.Warning, p.Options.Resources.ReservationNotice = warning, nil
	if borrows {
		p.Options.Resources.ReservationNotice = warning.GetLead()
	}
	return err
}

// setRequeue reads the value of --requeue. An expedited requeue is what --auto-resume does.
func (p *Parser) setRequeue(value string) error {
	spec := &p.Options.Spec
	expedite := strings.EqualFold(value, "expedite")
	if value != "" && !expedite && !p.inEnvironment {
		return fmt.Errorf("%.40q is not expedite, which is the only value", value)
	}
	spec.Requeue, spec.NoRequeue = true, false
	if expedite && !spec.AutoResume {
		spec.AutoResume, p.expedited = true, true
	}
	return nil
}

// setNoRequeue overrules an earlier --requeue, expedited or not.
func (p *Parser) setNoRequeue(string) error {
	spec := &p.Options.Spec
	spec.Requeue, spec.NoRequeue = false, true
	if p.expedited {
		spec.AutoResume, p.expedited = false, false
	}
	return nil
}

// oneName returns the Setter of a name of which Slurm takes a list.
func oneName(target *string, noun string) getopt.Setter {
	return func(value string) error {
		if strings.Contains(value, ",") {
			return fmt.Errorf("%.40q is a list, and a job can name only one %s", value, noun)
		}
		return getopt.Text(target)(value)
	}
}

// SetArray reads the indexes of an array, and its throttle.
func (p *Parser) SetArray(value string) error {
	return refusedAs(rpc.Problem_PROBLEM_INVALID_ARRAY, getopt.Parsed(&p.Options.Spec.Array, notation.ParseArray))(value)
}

// SetDependencies reads the conditions that the job waits for.
func (p *Parser) SetDependencies(value string) error {
	return refusedAs(rpc.Problem_PROBLEM_INVALID_DEPENDENCY, getopt.Parsed(&p.Options.Spec.Dependencies, notation.ParseDependencies))(value)
}

// Memory returns the Setter of a size of memory in this unit. A variable replaces an earlier option of the same
// unit. Otherwise a variable only sets the fallback, so that it cannot conflict with an option of another unit.
func (p *Parser) Memory(unit request.MemoryUnit) getopt.Setter {
	return func(value string) error {
		mib, err := units.ParseMiB(value)
		if err != nil {
			return err
		}
		if p.inEnvironment && p.Options.Memory[unit] == nil {
			p.Options.FallbackMemory[unit] = &mib
		} else {
			p.Options.Memory[unit] = &mib
		}
		return nil
	}
}

const invalidGres = "Invalid generic resource (gres) specification"

func (p *Parser) setGres(value string) error {
	if value == "help" {
		return errors.New("sinfo -o %G lists the generic resources, and each is asked for as NAME[:TYPE][:COUNT]")
	}
	gres, err := notation.ParseGres(value)
	if err != nil {
		return p.console.Fail(1, invalidGres, err.Error())
	}
	p.Options.Gres, p.Options.Resources.Gres = gres.GPUs, gres.Others
	return nil
}

func (p *Parser) setSwitches(value string) error {
	digits, wait, waits := strings.Cut(value, "@")
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return fmt.Errorf("%.40q is not a number of switches", digits)
	}
	p.Options.Resources.MaxSwitches, p.Options.Resources.SwitchWait = uint32(n), nil
	if waits {
		d, err := units.ParseClock(wait)
		p.Options.Resources.SwitchWait = durationpb.New(d)
		return err
	}
	return nil
}

func (p *Parser) setExclusive(s string) error {
	nodes, user, blocks := s == "" || strings.EqualFold(s, "exclusive"), strings.EqualFold(s, "user"), strings.EqualFold(s, "topo")
	if !nodes && !user && !blocks {
		return fmt.Errorf("--exclusive=%.40s is not supported: plain --exclusive gives the job whole nodes, --exclusive=user nodes without other users, and --exclusive=topo whole blocks", s)
	}
	r := &p.Options.Resources
	r.Exclusive, r.ExclusiveUser, r.ExclusiveBlocks = nodes, user, blocks
	return nil
}

func showExclusive(j view.Job) string {
	switch r := j.Resources(); {
	case r.GetExclusiveBlocks():
		return "TOPO"
	case r.GetExclusiveUser():
		return "USER"
	}
	return ""
}

// ParseHosts reads a host list. A value with a slash in it is the path of a file of hosts.
func (p *Parser) ParseHosts(s string) (string, error) {
	if strings.Contains(s, "/") {
		return p.console.ReadHosts(s)
	}
	names, err := hostlist.Expand(s)
	return hostlist.Compress(names), err
}

func (p *Parser) setKillOnInvalid(value string) error {
	kill, err := parseYesNo(value)
	p.Options.CancelIfNever, p.Options.KeepIfNever = kill, !kill
	return err
}

func parseYesNo(s string) (bool, error) {
	s = strings.ToLower(s)
	if s != "yes" && s != "no" {
		return false, fmt.Errorf("%.40q is neither yes nor no", s)
	}
	return s == "yes", nil
}

// ParseStream reads the name of a file for input or output, where none stands for /dev/null.
func ParseStream(s string) ([]byte, error) {
	if strings.EqualFold(s, "none") {
		s = os.DevNull
	}
	return []byte(s), nil
}

func parseOpenMode(s string) (rpc.OpenMode, error) {
	s = strings.ToLower(s)
	switch {
	case s != "" && strings.HasPrefix("append", s): //nolint:gocritic // s may be any prefix of the word
		return rpc.OpenMode_OPEN_MODE_APPEND, nil
	case s != "" && strings.HasPrefix("truncate", s): //nolint:gocritic // s may be any prefix of the word
		return rpc.OpenMode_OPEN_MODE_TRUNCATE, nil
	}
	return 0, fmt.Errorf("%.40q is neither append nor truncate", s)
}

// ParseLimit reads a time limit.
func ParseLimit(s string) (*durationpb.Duration, error) {
	d, err := notation.ParseLimit(s)
	return durationpb.New(d), err
}

// AddMailTypes adds to the occasions for mail, since tools give --mail-type once for each. NONE clears them.
func (p *Parser) AddMailTypes(list string) error {
	events, err := notation.ParseMailTypes(list)
	if !strings.EqualFold(list, "NONE") {
		events = append(events, p.Options.Spec.MailEvents...)
	}
	slices.Sort(events)
	p.Options.Spec.MailEvents = slices.Compact(events)
	return err
}

func (p *Parser) setPriority(s string) error {
	priority, err := strconv.ParseUint(s, 10, 32)
	switch {
	case err != nil && !strings.EqualFold(s, "top"):
		return fmt.Errorf("%.40q is neither a whole number nor TOP", s)
	case err != nil:
		priority = math.MaxUint32
	case priority == 0:
		p.Options.Hold = true
	}
	p.Options.Spec.Priority = uint32(priority)
	return nil
}
