package sacct

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// selection is the options that pick runs. The cluster applies filter and the window to whole jobs,
// and the rest is done here.
type selection struct {
	filter      rpc.JobFilter
	steps       []string // for each of filter.Jobs, the step that was named, or ""
	namesSteps  bool
	nodes       map[string]bool // those of filter.Nodes
	states      []rpc.JobState
	from, until time.Time // zero where there is no bound
	everyone    bool
	presentOnly bool // states are matched as they are now
	tests       []func(view.Run) bool
}

func (s *selection) options(now time.Time) getopt.Table {
	f := &s.filter
	past := func(value string) (time.Time, error) { return notation.ParsePast(value, now) }
	return getopt.Table{
		getopt.New("-j --jobs=JOB[.STEP],...", s.addJobs, "only these jobs or steps, of any user and from any time"),
		getopt.New("-u --user=LIST --uid --users", added(&f.Users), "only these users' jobs"),
		getopt.New("-a --allusers", getopt.Flag(&s.everyone), "every user's jobs; the default for root"),
		getopt.New("-S --starttime=WHEN", getopt.Parsed(&s.from, past), "leave out jobs that ended before this"),
		getopt.New("-E --endtime=WHEN", getopt.Parsed(&s.until, past), "leave out jobs that were submitted after this"),
		getopt.New("-s --state=LIST", s.addStates, "only jobs that were in these states between those times, or else now"),
		getopt.New("--name=LIST", added(&f.Names), "only jobs with these names"),
		getopt.New("-A --accounts=LIST", added(&f.Accounts), "only jobs of these accounts"),
		getopt.New("-r --partition=LIST", added(&f.Partitions), "only jobs in these partitions"),
		getopt.New("-q --qos=LIST", added(&f.Qos), "only jobs of these qualities of service"),
		getopt.New("-N --nodelist=HOSTS", s.setNodes, "only jobs that ran on these nodes"),
		getopt.New("-g --group=LIST --gid", s.among(func(r view.Run) []string {
			return []string{r.GetOwner().GetGroup().GetName(), strconv.Itoa(int(r.GetOwner().GetGroup().GetGid()))}
		}), "only these groups' jobs"),
		getopt.New("-R --reason=LIST", s.among(func(r view.Run) []string { return []string{r.GetReason().Name()} }), "only jobs with these reasons"),
		getopt.New("-C --constraints=LIST", s.among(func(r view.Run) []string {
			return strings.FieldsFunc(r.Resources().GetConstraint(), func(c rune) bool { return strings.ContainsRune("&|()", c) })
		}), "only jobs whose constraints name one of these features"),
		getopt.New("-i --nnodes=MIN[-MAX]", s.within((*rpc.Totals).GetNodes), "only jobs of so many nodes"),
		getopt.New("-I --ncpus=MIN[-MAX]", s.within((*rpc.Totals).GetCpus), "only jobs of so many CPUs"),
		getopt.New("-k --timelimit-min=TIME", s.limited(1), "only jobs with at least this time limit"),
		getopt.New("-K --timelimit-max=TIME", s.limited(-1), "only jobs with at most this time limit"),
	}
}

// added returns a Setter for a list that grows with each use of its option.
func added(list *[]string) getopt.Setter {
	return func(value string) error {
		var items []string
		err := getopt.List(&items)(value)
		*list = append(*list, items...)
		return err
	}
}

func (s *selection) addJobs(list string) error {
	for _, item := range notation.SplitJobs(list) {
		job, step, isStep := strings.Cut(item, ".")
		ref, err := notation.ParseJob(job)
		if _, bad := strconv.ParseUint(step, 10, 32); err != nil || isStep && bad != nil && step != "batch" && step != "extern" {
			return console.Exit(1, "sacct: fatal: Bad job/step specified: "+item)
		}
		s.filter.Jobs, s.steps, s.namesSteps = append(s.filter.Jobs, ref), append(s.steps, step), s.namesSteps || isStep
	}
	if len(s.filter.Jobs) == 0 {
		return errors.New("the list is empty")
	}
	return nil
}

func (s *selection) setNodes(list string) error {
	names, err := hostlist.Expand(list)
	s.filter.Nodes, s.nodes = list, map[string]bool{}
	for _, name := range names {
		s.nodes[name] = true
	}
	return err
}

func (s *selection) addStates(list string) error {
	states, err := notation.ParseStates(list)
	if err != nil {
		return console.Exit(1, fmt.Sprintf("sacct: fatal: unrecognized job state value '%s'", list))
	}
	s.states = append(states, s.states...)
	return nil
}

func (s *selection) among(values func(view.Run) []string) getopt.Setter {
	return func(list string) error {
		wanted := strings.Split(list, ",")
		s.tests = append(s.tests, func(r view.Run) bool {
			return slices.ContainsFunc(values(r), func(value string) bool { return slices.Contains(wanted, value) })
		})
		return nil
	}
}

func (s *selection) within(count func(*rpc.Totals) uint32) getopt.Setter {
	return func(value string) error {
		from, to, isRange := strings.Cut(value, "-")
		if !isRange {
			to = from
		}
		low, errLow := strconv.ParseUint(from, 10, 32)
		high, errHigh := strconv.ParseUint(to, 10, 32)
		if errLow != nil || errHigh != nil {
			return fmt.Errorf("%.40q is not a number or a range", value)
		}
		s.tests = append(s.tests, func(r view.Run) bool {
			n := uint64(count(r.GetTotals()))
			return low <= n && n <= high
		})
		return nil
	}
}

// limited returns a Setter for a bound on the time limit: from below if sign is 1, from above if it is -1.
func (s *selection) limited(sign int) getopt.Setter {
	return func(value string) error {
		bound, err := notation.ParseLimit(value)
		if bound == 0 {
			bound = math.MaxInt64
		}
		s.tests = append(s.tests, func(r view.Run) bool { return sign*cmp.Compare(r.Limit(), bound) >= 0 })
		return err
	}
}

// request fills in Slurm's default window and user, and returns what to ask the cluster for.
func (s *selection) request(now time.Time, me string) (*rpc.ListHistoryRequest, error) {
	byID, byState := len(s.filter.Jobs) > 0, s.states != nil
	switch {
	case !s.from.IsZero():
		if byState && s.until.IsZero() {
			s.until = s.from
		}
	case byID:
	case byState && s.until.IsZero():
		s.presentOnly = true
		s.filter.States = []rpc.JobState{rpc.JobState_JOB_STATE_PENDING, rpc.JobState_JOB_STATE_RUNNING, rpc.JobState_JOB_STATE_COMPLETING}
	default:
		s.from = time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	}
	if !s.until.IsZero() && s.until.Before(s.from) {
		return nil, fmt.Errorf("the start time (%s) is after the end time (%s)", notation.FormatTime(s.from, now, ""), notation.FormatTime(s.until, now, ""))
	}
	if s.everyone {
		s.filter.Users = nil
	} else if me != "0" && !byID && len(s.filter.Users) == 0 {
		s.filter.Users = []string{me}
	}
	request := &rpc.ListHistoryRequest{Filter: &s.filter}
	if !s.from.IsZero() {
		request.StartTime = timestamppb.New(s.from)
	}
	if !s.until.IsZero() {
		request.EndTime = timestamppb.New(s.until.Truncate(time.Second).Add(time.Second - 1))
	}
	return request, nil
}

// overlapsWindow reports whether a span of time, which may be open at its end, touches the window. Times count
// in the whole seconds in which they are printed.
func (s *selection) overlapsWindow(start, end *timestamppb.Timestamp) bool {
	return start != nil && (s.until.IsZero() || start.GetSeconds() <= s.until.Unix()) && (end == nil || end.GetSeconds() >= s.from.Unix())
}

// matchesPlacement reports whether this run was in the partitions and on the nodes that were asked for. The cluster
// has only checked that some run of the job was.
func (s *selection) matchesPlacement(r view.Run) bool {
	partitions := r.GetSpec().GetPartitions()
	if r.Attempt != nil {
		partitions = []string{r.Attempt.GetPartition()}
	}
	asked := func(partition string) bool { return slices.Contains(s.filter.Partitions, partition) }
	return (len(s.filter.Partitions) == 0 || slices.ContainsFunc(partitions, asked)) &&
		(len(s.nodes) == 0 || slices.ContainsFunc(r.Attempt.GetAllocations(), func(a *rpc.Allocation) bool { return s.nodes[a.GetNode()] }))
}

// matchesAccounts reports whether this run was charged to one of the accounts and qualities of service that were asked
// for, in any letter case.
func (s *selection) matchesAccounts(r view.Run) bool {
	among := func(asked []string, name string) bool {
		return len(asked) == 0 || slices.ContainsFunc(asked, func(other string) bool { return strings.EqualFold(other, name) })
	}
	return among(s.filter.Accounts, r.Account()) && among(s.filter.Qos, r.QOS())
}

func (s *selection) picks(r view.Run) bool {
	if !s.matchesPlacement(r) || !s.matchesAccounts(r) || slices.ContainsFunc(s.tests, func(test func(view.Run) bool) bool { return !test(r) }) {
		return false
	}
	if s.states == nil {
		return s.overlapsWindow(r.Submit, r.End)
	}
	return slices.ContainsFunc(s.states, func(state rpc.JobState) bool {
		switch {
		case s.presentOnly:
			return r.End == nil && r.State == state
		case state == rpc.JobState_JOB_STATE_PENDING:
			return s.overlapsWindow(r.Submit, r.Start)
		case state == rpc.JobState_JOB_STATE_RUNNING:
			return r.Attempt != nil && s.overlapsWindow(r.Start, r.End)
		}
		return r.State == state && s.overlapsWindow(r.End, r.End)
	})
}

// picksStep reports whether --jobs selects a step of a run. The step "" stands for the run's own line.
func (s *selection) picksStep(r *view.Run, step string) bool {
	if !s.namesSteps {
		return true
	}
	for i, ref := range s.filter.Jobs {
		named := ref.GetId() == r.GetId() || ref.GetId() == r.ArrayID()
		if len(ref.GetTasks()) > 0 {
			named = ref.GetId() == r.ArrayID() && taskset.Contains(ref.GetTasks(), uint32(r.FirstTask()))
		}
		if named && (s.steps[i] == "" || s.steps[i] == step) {
			return true
		}
	}
	return false
}

// clip moves a start and an end into the window.
func (s *selection) clip(start, end *timestamppb.Timestamp, now time.Time) (_, _ *timestamppb.Timestamp) {
	if start == nil {
		return nil, end
	}
	if start.AsTime().Before(s.from) {
		start = timestamppb.New(s.from)
	}
	if end != nil {
		now = end.AsTime()
	}
	if !s.until.IsZero() && now.After(s.until) {
		end = timestamppb.New(s.until)
	}
	return start, end
}
