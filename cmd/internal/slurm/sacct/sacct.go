package sacct

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

const (
	defaultFormat = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
	briefFormat   = "JobID,State,ExitCode"
	longFormat    = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode," +
		"MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS," +
		"Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead," +
		"MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES," +
		"AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode," +
		"TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"
)

// launchFields are the fields that a brief listing cannot fill.
var launchFields = []string{"SubmitLine", "WorkDir", "StdIn", "StdOut", "StdErr", "Extra"}

type command struct {
	*console.Console
	table.Rules
	json *slurmjson.Output
	selection
	style   *view.Style
	format  string
	unit    string // a letter of KMGTP, or empty
	cluster string // its name, if a field needs it

	jobsOnly, duplicates, truncate, eachTask bool
}

// New returns sacct.
func New(c *console.Console) console.Command { return newCommand(c).describe(c) }

func newCommand(c *console.Console) *command {
	return &command{Console: c, json: slurmjson.NewOutput(c), style: view.NewStyle(c)}
}

func (s *command) describe(c *console.Console) console.Command {
	preset := func(list string) getopt.Setter { return func(string) error { return s.addFields(list) } }
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "List jobs past and present: by default your own, since midnight.",
		Options: slices.Concat(s.options(s.style.Now), getopt.Table{
			getopt.New("-X --allocations", getopt.Flag(&s.jobsOnly), "leave out the steps"),
			getopt.New("-D --duplicates", getopt.Flag(&s.duplicates), "show every attempt of a job that was requeued"),
			getopt.New("--array", getopt.Flag(&s.eachTask), "a line for each task of an array, even for those that wait or ended together"),
			getopt.New("-T --truncate", getopt.Flag(&s.truncate), "count only the time between --starttime and --endtime"),
			getopt.New("-o --format=FIELDS --fields", s.addFields, "a list of NAME[%[-]WIDTH], or ALL; by default $SACCT_FORMAT"),
			getopt.New("-b --brief", preset(briefFormat), "print "+briefFormat),
			getopt.New("-l --long", preset(longFormat), "print many fields"),
			getopt.New("-e --helpformat --help-fields", c.Lists(func() []string { return s.fields().Names() }), "list the fields"),
			getopt.New("--helpstate", c.Lists(notation.StateNames), "list the states"),
			getopt.New("--helpreason", c.Lists(reasonNames), "list the reasons"),
			getopt.New("--delimiter=TEXT", getopt.Text(&s.Delimiter), "use this in place of the bar with -p and -P"),
			getopt.New("--units=K|M|G|T|P", getopt.Parsed(&s.unit, parseUnit), "print sizes in this unit"),
			getopt.New("--noconvert", getopt.Flag(&s.style.NoConvert), "print requests in MiB and usage in bytes"),
			getopt.Ignore("-L --allclusters", "there is one cluster"),
			getopt.Ignore("--federation", "there are no federations"),
			getopt.Ignore("--expand-patterns", "the patterns in file names are always filled in"),
			getopt.Ignore("--local", "there are no federations"),
			getopt.Ignore("--use-local-uid", "a job keeps the name that its owner had"),
			getopt.Ignore("--whole-hetjob[=yes|no]", "there are no heterogeneous jobs"),
			getopt.Refuse("-B --batch-script", "the history keeps no scripts; for a recent job use scontrol write batch_script"),
			getopt.Refuse("--env-vars", "the history keeps no environments"),
			getopt.Refuse("-c --completion", "there is no completion log"),
			getopt.Refuse("-f --file=FILE", "there is no completion log"),
			getopt.Refuse("-F --flags=LIST", "the history keeps no such flags"),
			getopt.Refuse("-W --wckeys=LIST", "workload keys are not tracked"),
			getopt.Refuse("-x --associations=LIST", "associations have no ids; use --accounts and --user"),
		}, s.Options(), s.json.Options(), c.Standard("-h --help")),
		Topics:     []console.Topic{s.fields().RuledTopic("Fields")},
		CallFailed: "sacct: error: Problem talking to the database: ",
		Run:        s.run,
	}
}

func (s *command) addFields(list string) error {
	if list == "" {
		return errors.New("the list is empty")
	}
	s.format += list + ","
	return nil
}

func reasonNames() (names []string) {
	for number := range rpc.JobReason_name {
		names = append(names, rpc.JobReason(number).Name())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func parseUnit(s string) (string, error) {
	s = strings.ToUpper(s)
	if len(s) != 1 || !strings.ContainsAny(s, "KMGTP") {
		return "", errors.New("the units are K, M, G, T and P")
	}
	return s, nil
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := console.NoOperands(line); err != nil {
		return err
	}
	if s.json.Wanted() {
		return s.printJSON(ctx)
	}
	layout, err := s.fields().Ruled(strings.TrimSuffix(cmp.Or(s.format, s.Getenv("SACCT_FORMAT"), defaultFormat), ","))
	if err != nil {
		return err
	}
	if layout.Has("Cluster") {
		config, err := view.Config(ctx, s.Console)
		if err != nil {
			return err
		}
		s.cluster = config.GetConfig().GetName()
	}
	runs, err := s.list(ctx, !slices.ContainsFunc(launchFields, layout.Has))
	if err != nil {
		return err
	}
	return layout.Print(s.Out, s.Rules, s.rows(runs))
}

func (s *command) printJSON(ctx context.Context) error {
	return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) {
		runs, err := s.list(ctx, false)
		if err != nil {
			return nil, err
		}
		return s.encode(ctx, e, runs)
	})
}

// encode returns some runs as JSON, with the times and the steps that the options ask for.
func (s *command) encode(ctx context.Context, e *slurmjson.Encoder, runs []view.Run) (*slurmjson.DBJobsResponse, error) {
	if s.truncate {
		for i := range runs {
			s.clipRun(&runs[i])
		}
	}
	pickStep := func(run view.Run, step view.Step) bool { return !s.jobsOnly && s.picksStep(&run, step.ID()) }
	return e.DBJobs(ctx, runs, pickStep)
}

// clipRun moves the times of a run and of its steps into the window.
func (s *command) clipRun(run *view.Run) {
	run.Cut(s.clip(run.Start, run.End, s.style.Now))
	for _, step := range run.Steps {
		step.StartTime, step.EndTime = s.clip(step.StartTime, step.EndTime, s.style.Now)
	}
}

func (s *command) historyRequest(ctx context.Context) (*rpc.ListHistoryRequest, error) {
	me, err := s.Me(ctx)
	if err != nil {
		return nil, err
	}
	request, err := s.request(s.style.Now, me)
	if err != nil {
		return nil, err
	}
	request.Steps = true // even a job's own line sums its steps' CPU time
	return request, nil
}

// pickRuns returns the runs of a job that the options select.
func (s *command) pickRuns(job view.Job, steps []*rpc.Step) (picked []view.Run) {
	for _, run := range job.Runs(steps) {
		picked = append(picked, s.pickParts(run)...)
	}
	if !s.duplicates {
		picked = picked[max(len(picked)-1, 0):]
	}
	return picked
}

func (s *command) list(ctx context.Context, brief bool) ([]view.Run, error) {
	request, err := s.historyRequest(ctx)
	if err != nil {
		return nil, err
	}
	request.Brief = brief
	var runs []view.Run
	err = view.History(ctx, s.Console, s.style, request, func(job view.Job, steps []*rpc.Step) { runs = append(runs, s.pickRuns(job, steps)...) })
	if s.eachTask {
		runs = splitTasks(runs)
	}
	view.SortRuns(runs)
	return runs, err
}

func splitTasks(runs []view.Run) (split []view.Run) {
	for _, run := range runs {
		for _, task := range view.SplitTasks([]view.Job{run.Job}) {
			run.Job = task
			split = append(split, run)
		}
	}
	return split
}

// pickParts returns the parts of a run that the options select. Without --duplicates, the whole run stands for its last part.
func (s *command) pickParts(run view.Run) []view.Run {
	parts := run.Parts()
	if !s.duplicates && s.picks(parts[len(parts)-1]) {
		return []view.Run{run}
	}
	return slices.DeleteFunc(parts, func(part view.Run) bool { return !s.picks(part) })
}

func (s *command) rows(runs []view.Run) []row {
	var rows []row
	for i := range runs {
		run := &runs[i]
		if s.picksStep(run, "") {
			rows = append(rows, row{Run: run, start: run.Start, end: run.End})
		}
		for j, step := range run.Steps {
			if !s.jobsOnly && s.picksStep(run, step.ID()) {
				rows = append(rows, row{Run: run, step: &run.Steps[j], start: step.GetStartTime(), end: step.GetEndTime()})
			}
		}
	}
	if s.truncate {
		for i := range rows {
			rows[i].start, rows[i].end = s.clip(rows[i].start, rows[i].end, s.style.Now)
		}
	}
	return rows
}
