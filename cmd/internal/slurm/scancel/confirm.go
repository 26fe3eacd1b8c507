package scancel

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// review does what --interactive and --verbose ask for before the jobs are acted on, and reports whether any are left.
func (s *command) review(ctx context.Context) (proceed bool, err error) {
	named := s.filter.Jobs
	if !s.interactive && (!s.verbose || s.filterWords() == "") {
		for _, ref := range named {
			s.announce("job " + notation.FormatJob(ref))
		}
		return true, nil
	}
	jobs, err := s.activeJobs(ctx)
	if err != nil {
		return false, err
	}
	if len(jobs) == 0 && s.verbose && s.filterWords() != "" {
		s.Notef("error: No active jobs match ALL job filters, including: %s", s.filterWords())
	}
	if !s.interactive {
		for _, job := range jobs {
			s.announce("job " + job.Label())
		}
		return true, nil
	}
	// Only what was confirmed is acted on, whatever has come to match the filter meanwhile.
	s.filter.Jobs = nil
	for _, job := range jobs {
		if s.confirm("job_id="+job.Label(), job) {
			s.announce("job " + job.Label())
			s.filter.Jobs = append(s.filter.Jobs, &rpc.JobRef{Id: job.ArrayID(), Tasks: job.GetArray().GetTasks()})
		}
	}
	return len(s.filter.Jobs) > 0, s.reportMissing(named, jobs)
}

// activeJobs returns the unfinished jobs that the request would pick.
func (s *command) activeJobs(ctx context.Context) ([]view.Job, error) {
	filter := proto.CloneOf(&s.filter)
	if len(filter.Jobs)+len(filter.Users) == 0 {
		cluster, err := s.Client(ctx)
		if err != nil {
			return nil, err
		}
		caller, err := cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
		if err != nil {
			return nil, err
		}
		coordinates := len(caller.GetCoordinatedAccounts()) > 0 && len(filter.Accounts) > 0
		if !caller.GetOperator() && !coordinates {
			filter.Users = []string{strconv.FormatUint(uint64(caller.GetUser().GetUid()), 10)}
		}
	}
	jobs, err := view.Jobs(ctx, s.Console, view.NewStyle(s.Console), &rpc.ListJobsRequest{Filter: filter, Brief: true})
	return slices.DeleteFunc(jobs, func(job view.Job) bool { return job.GetState().Finished() }), err
}

// reportMissing fails if there was nothing to ask about for some id.
func (s *command) reportMissing(named []*rpc.JobRef, jobs []view.Job) (err error) {
	if s.quiet || s.filterWords() != "" {
		return nil
	}
	found := map[uint64]bool{}
	for _, job := range jobs {
		found[job.GetId()], found[job.ArrayID()] = true, true
	}
	for _, ref := range named {
		if !found[ref.GetId()] {
			s.Notef("error: Kill job error on job id %s: Invalid job id specified", notation.FormatJob(ref))
			err = console.Exit(1)
		}
	}
	return err
}

// confirm asks about a job or a step, with --interactive. Once the input has ended, the answer is no.
func (s *command) confirm(id string, job view.Job) bool {
	if !s.interactive {
		return true
	}
	if s.unanswered {
		return false
	}
	yes, err := s.Confirm(fmt.Sprintf("Cancel %s name=%s partition=%s [y/n]? ", id, job.GetSpec().GetName(), job.Partition()))
	s.unanswered = err != nil
	return yes
}

// announce says what is done to a job or a step, with --verbose.
func (s *command) announce(what string) {
	switch isJob := strings.HasPrefix(what, "job"); {
	case !s.verbose || s.quiet:
	case s.signal == 0:
		s.Notef("Terminating %s", what)
	case s.full && isJob:
		s.Notef("Signal %d to full %s", s.signal, what)
	case s.batch && isJob:
		s.Notef("Signal %d to batch %s", s.signal, what)
	default:
		s.Notef("Signal %d to %s", s.signal, what)
	}
}

// filterWords lists the filters other than ids, as Slurm does.
func (s *command) filterWords() string {
	f := &s.filter
	var words []string
	for _, filter := range [][2]string{
		{"account", strings.Join(f.Accounts, ",")},
		{"job_name", strings.Join(f.Names, ",")},
		{"nodelist", f.Nodes},
		{"partition", strings.Join(f.Partitions, ",")},
		{"qos", strings.Join(f.Qos, ",")},
		{"reservation", strings.Join(f.Reservations, ",")},
		{"state", strings.Join(view.Each(f.States, rpc.JobState.Name), ",")},
		{"user_name", strings.Join(f.Users, ",")},
	} {
		if filter[1] != "" {
			words = append(words, filter[0]+"="+filter[1])
		}
	}
	return strings.Join(words, " ")
}
