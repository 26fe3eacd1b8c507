package squeue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

const (
	defaultFormat = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
	longFormat    = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	startFormat   = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
	// briefFields are the letters of the fields that a brief listing fills.
	briefFields = "iAFKjuUaqPtTrRQpVSeMlLNBYDC"
	loadFailed  = "slurm_load_jobs error: "
)

type command struct {
	*console.Console
	table.Settings
	json        *slurmjson.Output
	fields      table.Set[view.Job]
	filter      rpc.JobFilter
	licenses    []string
	stepIDs     []string
	interval    time.Duration
	tests       []func(job) bool // what the cluster's filter cannot say
	clusterName string

	notMe, eachPartition, all         bool
	eachTask, start, steps, noConvert bool

	// hidesSpecialExit says that --states leaves out SPECIAL_EXIT, whose jobs the cluster counts as PENDING too.
	hidesSpecialExit bool
}

// New returns squeue.
func New(c *console.Console) console.Command {
	s := &command{Console: c, json: slurmjson.NewOutput(c), fields: fields()}
	s.fields.Fields = append(s.fields.Fields, clusterField[job](s))
	f := &s.filter
	stepTopic := s.stepFields().Topic()
	stepTopic.Title, stepTopic.Columns[0] = "Fields with --steps", "-o with --steps"
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "List jobs.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-j --jobs=LIST", s.setJobs, "only these jobs"),
			getopt.New("-u --user=LIST --users $SQUEUE_USERS", getopt.List(&f.Users), "only these users' jobs"),
			getopt.New("--me", c.OnlyMe(f), "only your own jobs"),
			getopt.New("--notme", getopt.Flag(&s.notMe), "only other users' jobs"),
			getopt.New("--running-over=TIME", s.byTimeUsed(1), "only running jobs that have run for longer than this"),
			getopt.New("--running-under=TIME", s.byTimeUsed(-1), "only running jobs that have run for less than this"),
			getopt.New("-n --name=LIST $SQUEUE_NAMES", getopt.List(&f.Names), "only jobs with these names"),
			getopt.New("-p --partition=LIST --partitions $SQUEUE_PARTITION", getopt.List(&f.Partitions), "only jobs in these partitions"),
			getopt.New("-t --states=LIST $SQUEUE_STATES", s.setStates, "only jobs in these states, or all; by default PD,R,CG"),
			getopt.New("-A --account=LIST --accounts $SQUEUE_ACCOUNT", getopt.List(&f.Accounts), "only jobs of these accounts"),
			getopt.New("-q --qos=LIST $SQUEUE_QOS", getopt.List(&f.Qos), "only jobs of these qualities of service"),
			getopt.New("-w --nodelist=HOSTS --nodes", getopt.Text(&f.Nodes), "only jobs on these nodes"),
			getopt.New("-R --reservation=LIST", getopt.List(&f.Reservations), "only jobs in these reservations"),
			getopt.New("-L --licenses=LIST $SQUEUE_LICENSES", getopt.List(&s.licenses), "only jobs that use these licences"),
			getopt.New("-r --array $SQUEUE_ARRAY", getopt.Flag(&s.eachTask), "a line for each task of an array"),
			getopt.New("-s --steps[=LIST]", func(list string) error { s.steps = true; return getopt.List(&s.stepIDs)(list) }, "list running steps, not jobs"),
			getopt.New("-P --priority $SQUEUE_PRIORITY", getopt.Flag(&s.eachPartition), "a line for each partition that a job waits in, with its priority there"),
			getopt.New("--start", getopt.Flag(&s.start), "when and where waiting jobs should start"),
			getopt.New("--noconvert", getopt.Flag(&s.noConvert), "keep sizes in MiB"),
			getopt.New("-i --iterate=SECONDS", getopt.Parsed(&s.interval, notation.ParseSeconds), "print again at this interval"),
			getopt.New("-a --all $SQUEUE_ALL", getopt.Flag(&s.all), "the jobs of hidden partitions too"),
			getopt.New("--hide", func(string) error { s.all = false; return nil }, "not those, unless -j or -p names them or you are an operator; the default"),
			getopt.Ignore("--array-unique", "the waiting tasks of an array share a line only while they are alike"),
			getopt.Ignore("--only-job-state", "it only saves the controller work"),
			getopt.Ignore("--sibling", "there are no federations"),
			getopt.Ignore("--expand-patterns", "the patterns in file names are always filled in"),
		}, s.Options(c, "SQUEUE"), s.fields.HelpOptions(c, notation.StateNames), s.json.Options(), c.Standard("--help")),
		Topics: []console.Topic{
			s.fields.Topic(), s.fields.RefusedTopic("Refused fields"), stepTopic, s.stepFields().RefusedTopic("Refused with --steps"),
		},
		CallFailed: loadFailed,
		Run:        s.run,
	}
}

func (s *command) setJobs(value string) (err error) {
	s.filter.Jobs, err = notation.ParseJobs(value)
	if bad, ok := errors.AsType[*notation.JobError](err); ok {
		return s.Fail(1, "Invalid job id: "+bad.Text)
	}
	return err
}

func (s *command) setStates(value string) (err error) {
	s.filter.States, err = notation.ParseStates(value)
	s.hidesSpecialExit = !slices.Contains(s.filter.States, rpc.JobState_JOB_STATE_SPECIAL_EXIT) && !slices.Contains(strings.Split(strings.ToLower(value), ","), "all")
	if err != nil {
		return s.Fail(1, strings.Split(err.Error(), "\n")...)
	}
	return nil
}

// byTimeUsed returns the setter of a test that a job's time so far compares with the value as sign says.
func (s *command) byTimeUsed(sign int) getopt.Setter {
	return func(value string) error {
		bound, err := notation.ParseExactLimit(value)
		s.tests = append(s.tests, func(j job) bool {
			return j.GetState() == rpc.JobState_JOB_STATE_RUNNING && cmp.Compare(j.Elapsed(), bound) == sign
		})
		return err
	}
}

func (s *command) fails(j job) bool {
	return slices.ContainsFunc(s.tests, func(test func(job) bool) bool { return !test(j) })
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := console.NoOperands(line); err != nil {
		return err
	}
	if s.notMe {
		me, err := s.Me(ctx)
		if err != nil {
			return err
		}
		s.tests = append(s.tests, func(j job) bool { return strconv.FormatUint(uint64(j.GetOwner().GetUid()), 10) != me })
	}
	if s.steps {
		return s.runForSteps(ctx)
	}
	format, sort := defaultFormat, "P,t,-p"
	states := []rpc.JobState{rpc.JobState_JOB_STATE_PENDING, rpc.JobState_JOB_STATE_RUNNING, rpc.JobState_JOB_STATE_COMPLETING}
	if s.start {
		format, sort, states = startFormat, "S", states[:1]
	} else if s.Long {
		format = longFormat
	}
	if s.filter.States == nil {
		s.filter.States = states
	}
	if s.json.Wanted() {
		return s.Repeat(ctx, s.interval, func() error { return s.printJSON(ctx) })
	}
	layout, err := s.fields.Layout(s.Choice(s.start), format)
	if err != nil {
		return err
	}
	order, err := s.fields.Order(cmp.Or(s.Sort, sort))
	if err != nil {
		return err
	}
	if err := findClusterName(ctx, s, layout.Fields()); err != nil {
		return err
	}
	brief := len(s.licenses) == 0 && layout.HasOnly(briefFields) && order.HasOnly(briefFields)
	return s.Repeat(ctx, s.interval, func() error {
		jobs, err := s.list(ctx, brief)
		if err != nil {
			return err
		}
		jobs = order.Sort(jobs)
		if !s.NoHeader {
			s.Banner(s.Long || s.interval > 0)
		}
		return layout.Print(s.Out, !s.NoHeader, jobs)
	})
}

// printJSON lists the jobs in order of id. As in Slurm, the options that pick jobs count, and those that lay them out do not.
func (s *command) printJSON(ctx context.Context) error {
	s.eachTask, s.eachPartition, s.noConvert = false, false, false
	jobs, err := s.list(ctx, false)
	if err != nil {
		return err
	}
	return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Jobs(ctx, jobs) })
}

func (s *command) list(ctx context.Context, brief bool) ([]view.Job, error) {
	if len(s.filter.States) == 0 {
		_, err := s.Client(ctx)
		return nil, err
	}
	style := view.NewStyle(s.Console)
	style.NoConvert = s.noConvert
	request := &rpc.ListJobsRequest{Filter: &s.filter, Details: s.start || s.json.Wanted(), Brief: brief, SkipHiddenPartitions: s.hides()}
	jobs, err := view.Jobs(ctx, s.Console, style, request)
	if unknownUser(err) {
		err = s.dropUnknownUsers(ctx)
		if err != nil || len(s.filter.Users) == 0 {
			s.filter.States = nil // an empty list of users would match everyone
			return nil, err
		}
		jobs, err = view.Jobs(ctx, s.Console, style, request)
	}
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return nil, s.checkFilter(ctx)
	}
	if s.hidesSpecialExit {
		jobs = slices.DeleteFunc(jobs, view.Job.GetSpecialExit)
	}
	if len(s.licenses) > 0 {
		jobs = slices.DeleteFunc(jobs, func(j view.Job) bool {
			return !slices.ContainsFunc(j.Resources().GetLicenses(), func(l *rpc.License) bool { return slices.Contains(s.licenses, l.GetName()) })
		})
	}
	jobs = slices.DeleteFunc(jobs, s.fails)
	if s.eachTask {
		jobs = view.SplitTasks(jobs)
	}
	if s.eachPartition {
		return s.splitPartitions(ctx, jobs)
	}
	return jobs, nil
}

func unknownUser(err error) bool {
	return rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_UNKNOWN_USER
}

// dropUnknownUsers reports the users whom the cluster does not know. As in Slurm, the others' jobs are
// still listed.
func (s *command) dropUnknownUsers(ctx context.Context) error {
	var known []string
	for _, name := range s.filter.Users {
		switch _, err := s.matches(ctx, &rpc.JobFilter{Users: []string{name}}); {
		case unknownUser(err):
			s.Notef("error: Invalid user: %s", name)
		case err != nil:
			return err
		default:
			known = append(known, name)
		}
	}
	s.filter.Users = known
	return nil
}

// matches reports whether a filter picks any job.
func (s *command) matches(ctx context.Context, filter *rpc.JobFilter) (bool, error) {
	cluster, err := s.Client(ctx)
	if err != nil {
		return false, err
	}
	page, err := cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: filter, PageSize: 1})
	return len(page.GetJobs()) > 0, err
}

// checkFilter is called when the filter has matched nothing, and fails if it names a job or node that does not exist.
// An unknown job is an error only if it is the only id given. Tools use that error to learn that a job has left the
// queue, and give the id twice to avoid it.
func (s *command) checkFilter(ctx context.Context) error {
	if refs := s.filter.Jobs; len(refs) == 1 {
		exists, err := s.matches(ctx, &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: refs[0].GetId()}}})
		if err != nil {
			return err
		}
		if !exists {
			return console.Exit(1, loadFailed+"Invalid job id specified")
		}
	}
	return s.checkNodes(ctx)
}

func (s *command) checkNodes(ctx context.Context) error {
	names, err := hostlist.Expand(s.filter.Nodes)
	if len(names) == 0 {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, found := slices.BinarySearchFunc(nodes, name, func(n view.Node, name string) int { return hostlist.Compare(n.GetName(), name) }); !found {
			return s.Fail(1, "Invalid node name "+name)
		}
	}
	return nil
}
