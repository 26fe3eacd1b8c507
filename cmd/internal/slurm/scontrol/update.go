package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// releasedKeys gives the order of the keys of scontrol update JobId. An abbreviation means the first key that it
// fits, so these keep their places. A key that is not listed comes after them, and need not be added.
var releasedKeys = [...]string{
	"JobName", "Name", "Comment", "Account", "QOS", "Partition", "Nice", "Dependency", "TimeLimit", "TimeMin",
	"StartTime", "EligibleTime", "Deadline", "NumNodes", "NumTasks", "TasksPerNode", "CPUsPerTask", "MinCPUsNode",
	"MinMemoryNode", "MinMemoryCPU", "Gres", "Features", "ReqNodeList", "ExcNodeList", "Licenses", "Switches",
	"ReservationName", "WorkDir", "StdIn", "StdOut", "StdErr", "MailType", "MailUser", "MaxRequeue", "Requeue",
	"ArrayTaskThrottle",
}

// updateKeys returns the keys from the table of options, and the two that no option has the value of. Those two
// have no Set; applySetting reads them.
func updateKeys(job *joboptions.Parser) []joboptions.UpdateKey {
	keys := append(job.UpdateKeys(),
		joboptions.UpdateKey{Name: "Requeue", Fields: []string{"no_requeue"}},
		joboptions.UpdateKey{Name: "ArrayTaskThrottle", Fields: []string{"array.throttle"}})
	place := func(key joboptions.UpdateKey) int {
		if i := slices.Index(releasedKeys[:], key.Name); i >= 0 {
			return i
		}
		return len(releasedKeys)
	}
	slices.SortStableFunc(keys, func(a, b joboptions.UpdateKey) int { return cmp.Compare(place(a), place(b)) })
	return keys
}

func (s *command) jobKeyNames() []string {
	return slices.Concat(view.Each(s.jobKeys, func(k joboptions.UpdateKey) string { return k.Name }),
		view.Each(derivedKeys(), func(k derivedKey) string { return k.name }), []string{"NodeList"})
}

func (s *command) updateJobs(ctx context.Context, args []string) error {
	settings, err := parseSettings(args, slices.Concat([]string{"JobId"}, s.jobKeyNames(), []string{"UserID"}), refusedJobKeys()...)
	if err != nil {
		return err
	}
	take := func(keys ...string) (value string, given bool) {
		i := slices.IndexFunc(settings, func(s setting) bool { return slices.Contains(keys, s.key) })
		if i < 0 {
			return "", false
		}
		value = settings[i].value
		settings = slices.Delete(settings, i, i+1)
		return value, true
	}
	ids, byID := take("JobId")
	picked, filterUsers := "JobId="+ids, []string(nil)
	if !byID {
		name, _ := take("JobName", "Name")
		picked = "Name=" + name
	}
	if user, given := take("UserID"); given && byID {
		return errors.New("UserID picks jobs together with JobName; a job's owner cannot be changed")
	} else if given {
		filterUsers = []string{user}
	}
	if len(settings) == 0 {
		return errors.New("the form is: scontrol update JobId=JOB KEY=VALUE")
	}
	return s.changeJobs(ctx, []string{picked}, "slurm_update error: ", func(cluster *client.Client, filter *rpc.JobFilter) (*rpc.JobResults, error) {
		filter.Users = filterUsers
		refs, err := namedJobs(ctx, cluster, filter)
		if err != nil {
			return nil, err
		}
		all := &rpc.JobResults{}
		for _, ref := range refs {
			err := s.updateJob(ctx, cluster, ref, settings, all)
			if failure := rpc.FailureOf(err); failure != nil {
				all.Failures = append(all.Failures, &rpc.JobFailure{Job: ref, Failure: failure})
			} else if err != nil {
				return nil, err
			}
		}
		return all, nil
	})
}

// namedJobs returns the jobs that a filter gives by id, or else the unfinished jobs and arrays that it picks by name.
func namedJobs(ctx context.Context, cluster *client.Client, filter *rpc.JobFilter) (refs []*rpc.JobRef, err error) {
	if len(filter.GetJobs()) > 0 {
		return filter.GetJobs(), nil
	}
	filter.States = []rpc.JobState{rpc.JobState_JOB_STATE_PENDING, rpc.JobState_JOB_STATE_RUNNING}
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: filter, Brief: true}) {
		if err != nil {
			return nil, err
		}
		refs = append(refs, &rpc.JobRef{Id: cmp.Or(job.GetArray().GetJobId(), job.GetId()), Tasks: job.GetArray().GetTasks()})
	}
	if len(refs) == 0 {
		return nil, rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "no waiting or running job has the name %q", filter.GetNames()[0]).Err()
	}
	return refs, nil
}

// updateJob changes one job or array. It adds to some results the failures that concern only some of its tasks.
func (s *command) updateJob(ctx context.Context, cluster *client.Client, ref *rpc.JobRef, settings []setting, all *rpc.JobResults) error {
	page, err := cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, PageSize: 1})
	if err != nil {
		return err
	}
	if len(page.GetJobs()) == 0 {
		return rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no job %s", notation.FormatJob(ref)).Err()
	}
	job := view.NewJob(page.GetJobs()[0], s.style)
	if others := slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return s.shrinks(job) }); len(others) > 0 {
		update, err := s.jobUpdate(ref, job, others)
		if err != nil {
			return err
		}
		reply, err := cluster.UpdateJob(ctx, update)
		if failures := reply.GetResults().GetFailures(); err != nil || len(failures) > 0 {
			all.Failures = append(all.Failures, failures...)
			return err
		}
		if err := s.holdByPriority(ctx, cluster, update, all); err != nil {
			return err
		}
	}
	for _, size := range settings {
		if size.shrinks(job) {
			if err := s.shrink(ctx, cluster, ref, job, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdByPriority follows an update as Slurm does: Priority=0 holds the job, and any other priority that is set releases it. It adds
// any failures to some results.
func (s *command) holdByPriority(ctx context.Context, cluster *client.Client, update *rpc.UpdateJobRequest, all *rpc.JobResults) error {
	waiting := &rpc.JobFilter{Jobs: []*rpc.JobRef{update.GetJob()}}
	if s.job.Options.Hold {
		reply, err := cluster.HoldJobs(ctx, &rpc.HoldJobsRequest{Filter: waiting})
		all.Failures = append(all.Failures, reply.GetResults().GetFailures()...)
		return err
	}
	if update.GetSpec().GetPriority() == 0 {
		return nil
	}
	page, err := cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: waiting})
	if err != nil || !slices.ContainsFunc(page.GetJobs(), func(job *rpc.Job) bool { return job.GetPriority() == 0 }) {
		return err
	}
	reply, err := cluster.ReleaseJobs(ctx, &rpc.ReleaseJobsRequest{Filter: waiting})
	all.Failures = append(all.Failures, reply.GetResults().GetFailures()...)
	return err
}

// jobUpdate returns the request that changes one job. It builds a whole job from the settings, as sbatch would, and
// the request's mask picks the fields that they set.
func (s *command) jobUpdate(ref *rpc.JobRef, job view.Job, settings []setting) (*rpc.UpdateJobRequest, error) {
	s.job.Reset()
	s.job.Options.CancelIfNever = job.GetSpec().GetDependencies().GetCancelIfNever()
	s.job.Options.KeepIfNever = job.GetSpec().GetDependencies().GetKeepIfNever()
	mask := &fieldmaskpb.FieldMask{}
	for _, setting := range settings {
		i := slices.Index(s.jobKeyNames(), setting.key)
		if i < 0 {
			return nil, fmt.Errorf("%s is given twice; to change several jobs, list their ids with commas", setting.key)
		}
		if i >= len(s.jobKeys) {
			continue
		}
		if err := s.applySetting(s.jobKeys[i], setting, job); err != nil {
			return nil, err
		}
		mask.Paths = append(mask.Paths, s.jobKeys[i].Fields...)
	}
	derived, err := s.applyDerived(settings, job)
	if err != nil {
		return nil, err
	}
	mask.Paths = slices.Concat(mask.Paths, derived, fitCounts(&s.job.Options.Resources, job.Resources()))
	built, err := s.job.Build()
	if err != nil {
		return nil, err
	}
	return &rpc.UpdateJobRequest{Job: ref, Spec: built.Spec, UpdateMask: mask}, nil
}

// applyDerived parses the settings of derivedKeys into the job's options, and returns the paths that they set.
func (s *command) applyDerived(settings []setting, job view.Job) (paths []string, err error) {
	for _, key := range derivedKeys() {
		for _, setting := range settings {
			if setting.key != key.name {
				continue
			}
			fields, err := key.set(&s.job.Options, job, setting.value)
			if rpc.FailureOf(err) != nil {
				return nil, err
			} else if err != nil {
				return nil, fmt.Errorf("%s=%s: %w", key.name, setting.value, err)
			}
			paths = append(paths, view.Each(fields, func(field string) string { return "resources." + field })...)
		}
	}
	return paths, nil
}

// applySetting parses one setting into the job's options.
func (s *command) applySetting(key joboptions.UpdateKey, setting setting, job view.Job) error {
	options := &s.job.Options
	switch key.Name {
	case "ArrayTaskThrottle":
		n, err := strconv.ParseUint(setting.value, 10, 32)
		if err != nil {
			return errors.New("ArrayTaskThrottle is a number of tasks, or 0 for no limit")
		}
		options.Spec.Array = &rpc.ArraySpec{Throttle: uint32(n)}
		return nil
	case "Requeue":
		if setting.value != "0" && setting.value != "1" {
			return errors.New("the value of Requeue is 0 or 1")
		}
		options.Spec.NoRequeue = setting.value == "0"
		return nil
	case "Priority":
		if setting.value == "-1" { // It is computed again.
			return nil
		}
	case "TimeLimit":
		if sign, amount := signOf(setting); sign != 0 {
			limit, err := adjustedLimit(job, sign, amount)
			options.Resources.TimeLimit = durationpb.New(limit)
			return err
		}
	}
	err := key.Set(setting.value)
	if err == nil || rpc.FailureOf(err) != nil {
		return err
	}
	return fmt.Errorf("%s=%s: %s", key.Name, setting.value, strings.ReplaceAll(err.Error(), "scontrol: error: ", ""))
}

// signOf returns + or - for a relative setting, which is written Key+=5 or Key=+5, and the value without a sign.
func signOf(s setting) (sign byte, amount string) {
	if strings.HasPrefix(s.value, "+") || strings.HasPrefix(s.value, "-") {
		return s.value[0], s.value[1:]
	}
	return s.change, s.value
}

// adjustedLimit adds an amount of time to the job's limit, or takes it away.
func adjustedLimit(job view.Job, sign byte, amount string) (time.Duration, error) {
	delta, err := notation.ParseLimit(amount)
	if sign == '-' {
		delta = -delta
	}
	limit := job.Limit() + delta
	switch {
	case err != nil:
		return 0, fmt.Errorf("TimeLimit: %w", err)
	case job.Limit() == view.Unlimited:
		return 0, fmt.Errorf("job %s has no time limit to add to or take from", job.Label())
	case limit < time.Minute:
		return 0, fmt.Errorf("job %s would have no time left", job.Label())
	}
	return notation.RoundLimit(limit.Truncate(time.Second)), nil
}
