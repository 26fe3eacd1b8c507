package sstat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/rpc"
)

const (
	defaultFormat = "JobID,NTasks,MaxRSS,MaxRSSNode,AveRSS,AveCPU,TotalCPU"
	pidFormat     = "JobID,Nodelist,Pids"
)

type command struct {
	*console.Console
	rules                    table.Rules
	json                     bool
	jobs                     []string
	format                   string
	all, bytes, listedFields bool
	byNode, withPIDs         bool
}

// New returns sstat.
func New(c *console.Console) console.Command {
	s := &command{Console: c}
	return console.Command{
		Usage:   "[OPTIONS] JOB[.STEP],...",
		Summary: "Show what the steps of running jobs have used so far.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-j --jobs=LIST", getopt.List(&s.jobs), "these jobs, each as ID, ID.STEP or ID.batch; ID alone is its lowest running step"),
			getopt.New("-a --allsteps", getopt.Flag(&s.all), "every running step, and the script"),
			getopt.New("-o --format=FIELDS --fields", getopt.Text(&s.format), "a list of NAME[%WIDTH]; by default "+defaultFormat),
			getopt.New("-e --helpformat", getopt.Flag(&s.listedFields), "list the fields"),
			getopt.New("--noconvert", getopt.Flag(&s.bytes), "print sizes in bytes"),
			getopt.New("-i --pidformat", getopt.Flag(&s.byNode), "a row for each node of a step, which begins with "+pidFormat),
		}, s.rules.Options(), table.OwnJSON(&s.json), c.Standard("-h --help")),
		Topics:     []console.Topic{s.fields().RuledTopic("Fields")},
		CallFailed: "sstat: error: ",
		Run:        s.run,
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if s.listedFields {
		fmt.Fprintln(s.Out, strings.Join(s.fields().Names(), "\n"))
		return nil
	}
	format := cmp.Or(s.format, defaultFormat)
	if s.byNode {
		format = pidFormat + "," + s.format
	}
	layout, err := s.fields().Ruled(format)
	if err != nil {
		return err
	}
	s.withPIDs = layout.Has("Pids")
	for _, operand := range line.Operands {
		s.jobs = append(s.jobs, strings.Split(operand, ",")...)
	}
	if len(s.jobs) == 0 {
		return errors.New("name a job, as in sstat -j 12")
	}
	rows := []row{}
	var missing error
	for _, name := range s.jobs {
		found, err := s.rowsOf(ctx, name)
		if err != nil {
			return err
		} else if len(found) == 0 {
			missing = errors.Join(missing, fmt.Errorf("no steps running for job %s", name))
		}
		rows = append(rows, found...)
	}
	if s.json {
		encoder := json.NewEncoder(s.Out)
		encoder.SetIndent("", "  ")
		return errors.Join(encoder.Encode(map[string][]row{"steps": rows}), missing)
	}
	return errors.Join(layout.Print(s.Out, s.rules, rows), missing)
}

// rowsOf measures what JOB or JOB.STEP names.
func (s *command) rowsOf(ctx context.Context, name string) ([]row, error) {
	id, step, _ := strings.Cut(name, ".")
	ref, err := notation.ParseJob(id)
	if err != nil {
		return nil, err
	}
	cluster, err := allocation.Connect(ctx, s.Console)
	if err != nil {
		return nil, err
	}
	var rows []row
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}, States: []rpc.JobState{rpc.JobState_JOB_STATE_RUNNING}}
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: filter}) {
		if err != nil {
			return nil, err
		}
		steps, err := measure(ctx, cluster, job, s.withPIDs)
		if err != nil {
			return nil, err
		}
		switch {
		case step != "":
			steps = slices.DeleteFunc(steps, func(r row) bool { return r.Step != step })
		case !s.all && len(steps) > 1 && steps[0].Step == script:
			steps = steps[1:2]
		case !s.all:
			steps = steps[:min(len(steps), 1)]
		}
		for _, step := range steps {
			if s.byNode {
				rows = append(rows, step.byNode...)
			} else {
				rows = append(rows, step)
			}
		}
	}
	return rows, nil
}
