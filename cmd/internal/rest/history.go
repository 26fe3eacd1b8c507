package rest

import (
	"context"
	"strings"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/sacct"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
)

// historyParameters returns the query of the jobs in the history. Most stand for an option of sacct.
func historyParameters() []parameter {
	const noFlags, noScripts = "the history keeps no such flags", "the history keeps no scripts or environments"
	const noEffect = "Has no effect"
	return []parameter{
		{name: "start_time", kind: unixTime, option: "starttime", help: "Leave out jobs that ended before this"},
		{name: "end_time", kind: unixTime, option: "endtime", help: "Leave out jobs that were submitted after this"},
		{name: "users", kind: list, option: "user", help: "Only these users' jobs"},
		{name: "groups", kind: list, option: "group", help: "Only these groups' jobs"},
		{name: "account", kind: list, option: "accounts", help: "Only jobs of these accounts"},
		{name: "partition", kind: list, option: "partition", help: "Only jobs in these partitions"},
		{name: "qos", kind: list, option: "qos", help: "Only jobs of these qualities of service"},
		{name: "state", kind: list, option: "state", help: "Only jobs that were in these states between those times, or else now"},
		{name: "job_name", kind: list, option: "name", help: "Only jobs with these names"},
		{name: "step", kind: list, option: "jobs", help: "Only these jobs or steps, each as JOB or JOB.STEP"},
		{name: "node", kind: list, option: "nodelist", help: "Only jobs that ran on the nodes of this host list"},
		{name: "reason", kind: list, option: "reason", help: "Only jobs with these reasons"},
		{name: "constraints", kind: list, option: "constraints", help: "Only jobs whose constraints name one of these features"},
		{name: "cluster", kind: list, option: "clusters", help: "Fail unless the list names this cluster"},
		{name: "show_duplicates", kind: boolean, option: "duplicates", help: "List every attempt of a job that was requeued"},
		{name: "skip_steps", kind: boolean, option: "allocations", help: "Leave out the steps"},
		{name: "disable_truncate_usage_time", kind: boolean, help: "Do not move the jobs' times to within start_time and end_time"},
		{name: "whole_hetjob", kind: boolean, help: noEffect},
		{name: "disable_whole_hetjob", kind: boolean, help: noEffect},
		{name: "disable_wait_for_result", kind: boolean, help: noEffect},
		{name: "format", help: noEffect},
		{name: "association", refusal: "use account and users"},
		{name: "exit_code", refusal: "use state, or read exit_code in the answer"},
		{name: "reservation", refusal: "read reservation in the answer"},
		{name: "reservation_id", refusal: "read reservation in the answer"},
		{name: "wckey", refusal: "workload keys are not tracked"},
		{name: "usage_time_as_submit_time", kind: boolean, refusal: "read time.submission in the answer"},
		{name: "show_batch_script", kind: boolean, refusal: noScripts},
		{name: "show_job_environment", kind: boolean, refusal: noScripts},
		{name: "scheduler_unset", kind: boolean, refusal: noFlags},
		{name: "scheduled_on_submit", kind: boolean, refusal: noFlags},
		{name: "scheduled_by_main", kind: boolean, refusal: noFlags},
		{name: "scheduled_by_backfill", kind: boolean, refusal: noFlags},
		{name: "job_started", kind: boolean, refusal: noFlags},
		{name: "job_altered", kind: boolean, refusal: noFlags},
	}
}

func (c *call) pastJobs(ctx context.Context) (*slurmjson.DBJobsResponse, error) {
	var settings []setting
	for _, p := range c.route.query {
		given := strings.Join(c.query[p.name], ",")
		switch {
		case p.option == "":
		case p.kind == boolean && c.switchedOn(p.name):
			settings = append(settings, setting{p.name, p.option, ""})
		case p.kind == unixTime && given != "":
			settings = append(settings, setting{p.name, p.option, asMoment(given)})
		case p.kind == list && given != "":
			settings = append(settings, setting{p.name, p.option, given})
		}
	}
	if len(c.listed("users")) == 0 {
		settings = append(settings, setting{name: "allusers"})
	}
	if c.query.Get("start_time")+c.query.Get("end_time") != "" && !c.switchedOn("disable_truncate_usage_time") {
		settings = append(settings, setting{name: "truncate"})
	}
	return c.history(ctx, settings)
}

func (c *call) pastJob(ctx context.Context) (*slurmjson.DBJobsResponse, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	return c.history(ctx, []setting{{"job_id", "jobs", notation.FormatJob(ref)}, {name: "duplicates"}})
}

// history returns what sacct --json would print with some options.
func (c *call) history(ctx context.Context, settings []setting) (*slurmjson.DBJobsResponse, error) {
	search := sacct.NewSearch(c.console("sacct", c.origin()))
	if err := c.setAll(search.Options, settings); err != nil {
		return nil, err
	}
	encode := func(ctx context.Context, runs []view.Run) (slurmjson.List[slurmjson.DBJob], error) {
		page, err := search.Encode(ctx, c.encoder, runs)
		if err != nil {
			return nil, err
		}
		return page.Jobs, nil
	}
	jobs, err := pages[view.Run, slurmjson.DBJob]{search.NextPage, encode}.list(ctx, c)
	if err == nil && jobs == nil {
		c.warn("the search of the history found nothing")
	}
	return &slurmjson.DBJobsResponse{Jobs: jobs}, err
}
