package scontrol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// A jobKey is something about a job that can be changed.
type jobKey struct {
	name   string
	option string // the option of sbatch that reads its value, if one does
	fields string // the fields of the specification that it sets
}

var jobKeys = [...]jobKey{
	{"JobId", "", ""},
	{"JobName", "job-name", "name"},
	{"Name", "job-name", "name"},
	{"Comment", "comment", "comment"},
	{"Account", "account", "account"},
	{"QOS", "qos", "qos"},
	{"Partition", "partition", "partitions"},
	{"Nice", "nice", "nice"},
	{"Dependency", "dependency", "dependencies"},
	{"TimeLimit", "time", "resources.time_limit"},
	{"TimeMin", "time-min", "resources.min_time"},
	{"StartTime", "begin", "begin_time"},
	{"EligibleTime", "begin", "begin_time"},
	{"Deadline", "deadline", "resources.deadline"},
	{"NumNodes", "nodes", "resources.min_nodes resources.max_nodes"},
	{"NumTasks", "ntasks", "resources.tasks"},
	{"TasksPerNode", "ntasks-per-node", "resources.tasks_per_node"},
	{"CPUsPerTask", "cpus-per-task", "resources.cpus_per_task"},
	{"MinCPUsNode", "mincpus", "resources.min_cpus_per_node"},
	{"MinMemoryNode", "mem", "resources.memory_per_node_mb"},
	{"MinMemoryCPU", "mem-per-cpu", "resources.memory_per_cpu_mb"},
	{"Gres", "gres", "resources.gpus_per_node resources.gpu_type"},
	{"Features", "constraint", "resources.constraint"},
	{"ReqNodeList", "nodelist", "resources.required_nodes"},
	{"ExcNodeList", "exclude", "resources.excluded_nodes"},
	{"Licenses", "licenses", "resources.licenses"},
	{"Switches", "switches", "resources.max_switches resources.switch_wait"},
	{"ReservationName", "reservation", "resources.reservation"},
	{"WorkDir", "chdir", "work_dir"},
	{"StdIn", "input", "stdin"},
	{"StdOut", "output", "stdout"},
	{"StdErr", "error", "stderr"},
	{"MailType", "mail-type", "mail_events"},
	{"MailUser", "mail-user", "mail_user"},
	{"MaxRequeue", "max-requeue", "requeue_limits"},
	{"Requeue", "", "no_requeue"},
	{"ArrayTaskThrottle", "", "array.throttle"},
}

func jobKeyNames() []string { return view.Each(jobKeys[:], func(k jobKey) string { return k.name }) }

func (s *command) updateJobs(ctx context.Context, args []string) error {
	settings, err := parseSettings(args, jobKeyNames())
	if err != nil {
		return err
	}
	i := slices.IndexFunc(settings, func(s setting) bool { return s.key == "JobId" })
	if i < 0 || len(settings) == 1 {
		return errors.New("the form is: scontrol update JobId=JOB KEY=VALUE")
	}
	ids := settings[i].value
	settings = slices.Delete(settings, i, i+1)
	return s.changeJobs(ctx, []string{"JobId=" + ids}, "slurm_update error: ", func(cluster *client.Client, filter *rpc.JobFilter) (*rpc.JobResults, error) {
		all := &rpc.JobResults{}
		for _, ref := range filter.GetJobs() {
			update, err := s.jobUpdate(ctx, cluster, ref, settings)
			var reply *rpc.UpdateJobResponse
			if err == nil {
				reply, err = cluster.UpdateJob(ctx, update)
			}
			if failure := rpc.FailureOf(err); failure != nil {
				all.Failures = append(all.Failures, &rpc.JobFailure{Job: ref, Failure: failure})
			} else if err != nil {
				return nil, err
			}
			all.Failures = append(all.Failures, reply.GetResults().GetFailures()...)
		}
		return all, nil
	})
}

// jobUpdate reads the settings with sbatch's own parsers.
func (s *command) jobUpdate(ctx context.Context, cluster *client.Client, ref *rpc.JobRef, settings []setting) (*rpc.UpdateJobRequest, error) {
	page, err := cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, PageSize: 1})
	if err != nil {
		return nil, err
	}
	if len(page.GetJobs()) == 0 {
		return nil, rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no job %s", notation.FormatJob(ref)).Err()
	}
	job := view.NewJob(page.GetJobs()[0], s.style)
	var r request.Request
	r.Reset(s.Console)
	options, mask := r.Options("SBATCH"), &fieldmaskpb.FieldMask{}
	var array *rpc.ArraySpec
	for _, setting := range settings {
		key := jobKeys[slices.Index(jobKeyNames(), setting.key)]
		mask.Paths = append(mask.Paths, strings.Fields(key.fields)...)
		word := "--" + key.option + "=" + setting.value
		switch key.name {
		case "ArrayTaskThrottle":
			n, err := strconv.ParseUint(setting.value, 10, 32)
			if array = (&rpc.ArraySpec{Throttle: uint32(n)}); err != nil {
				return nil, errors.New("ArrayTaskThrottle is a number of tasks, or 0 for no limit")
			}
			continue
		case "Requeue":
			if word = map[string]string{"0": "--no-requeue", "1": "--requeue"}[setting.value]; word == "" {
				return nil, errors.New("the value of Requeue is 0 or 1")
			}
		case "TimeLimit":
			if word, err = timeOption(setting, job); err != nil {
				return nil, err
			}
		}
		line, err := options.Scan([]string{word}, true)
		if err == nil {
			err = getopt.Apply(line.Uses)
		}
		if use, bad := errors.AsType[*getopt.UseError](err); bad && rpc.FailureOf(err) == nil {
			return nil, fmt.Errorf("%s=%s: %s", key.name, setting.value, strings.ReplaceAll(use.Err.Error(), "scontrol: error: ", ""))
		} else if err != nil {
			return nil, err
		}
	}
	spec, err := r.Spec("")
	if err != nil {
		return nil, err
	}
	if spec.Array = array; spec.Dependencies != nil {
		spec.Dependencies.CancelIfNever = job.GetSpec().GetDependencies().GetCancelIfNever()
	}
	return &rpc.UpdateJobRequest{Job: ref, Spec: spec, UpdateMask: mask}, nil
}

// timeOption returns the --time that a setting comes to. With a sign it is relative to the job's limit.
func timeOption(s setting, job view.Job) (string, error) {
	if strings.HasPrefix(s.value, "+") || strings.HasPrefix(s.value, "-") {
		s.change, s.value = s.value[0], s.value[1:]
	}
	if s.change == 0 {
		return "--time=" + s.value, nil
	}
	delta, err := notation.ParseLimit(s.value)
	if s.change == '-' {
		delta = -delta
	}
	switch limit := job.Limit() + delta; {
	case err != nil:
		return "", fmt.Errorf("TimeLimit: %w", err)
	case job.Limit() == view.Unlimited:
		return "", fmt.Errorf("job %s has no time limit to add to or take from", job.Label())
	case limit < time.Minute:
		return "", fmt.Errorf("job %s would have no time left", job.Label())
	default:
		return "--time=" + notation.Long(limit), nil
	}
}

// A partitionKey is one of Slurm's keys of a partition, and the key of the cluster document that it sets.
type partitionKey struct {
	name, key string
	convert   func(string) (json.RawMessage, error)
}

func partitionKeys() []partitionKey {
	type converter = func(string) (json.RawMessage, error)
	text := func(s string) (json.RawMessage, error) { return json.Marshal(s) }
	word := func(s string) (json.RawMessage, error) { return text(strings.ToLower(s)) }
	number := func(s string) (json.RawMessage, error) {
		n, err := strconv.ParseUint(s, 10, 32)
		return json.RawMessage(strconv.FormatUint(n, 10)), errors.Unwrap(err)
	}
	list := func(s string) (json.RawMessage, error) { return json.Marshal(strings.Split(s, ",")) }
	limit := func(s string) (json.RawMessage, error) {
		d, err := notation.ParseLimit(s)
		if d == 0 {
			return json.RawMessage("null"), err
		}
		return text(notation.Long(d))
	}
	// unless returns a converter that removes the key for some words.
	unless := func(words string, convert converter) converter {
		return func(s string) (json.RawMessage, error) {
			if slices.Contains(strings.Fields(words), strings.ToUpper(s)) {
				return json.RawMessage("null"), nil
			}
			return convert(s)
		}
	}
	return []partitionKey{
		{"PartitionName", "", nil},
		{"State", "state", word},
		{"MaxTime", "max_time", limit},
		{"Default", "default", word},
		{"DefaultTime", "default_time", unless("NONE", limit)},
		{"Nodes", "nodes", unless("ALL", func(s string) (json.RawMessage, error) {
			if s == "" {
				return nil, errors.New("a partition needs nodes; State=INACTIVE closes it")
			}
			return text(s)
		})},
		{"AllowGroups", "allow_groups", unless("ALL", list)},
		{"AllowAccounts", "allow_accounts", unless("ALL", list)},
		{"AllowQos", "allow_qos", unless("ALL", list)},
		{"PriorityTier", "tier", number},
		{"PriorityJobFactor", "priority", number},
		{"PreemptMode", "preempt", word},
		{"GraceTime", "grace_time", func(s string) (json.RawMessage, error) { return text(s + "s") }},
		{"DefMemPerCPU", "default_memory_per_cpu", unless("UNLIMITED 0", text)},
		{"MaxMemPerNode", "max_memory_per_node", unless("UNLIMITED 0", text)},
		{"OverSubscribe", "exclusive", unless("NO", func(s string) (json.RawMessage, error) {
			if !strings.EqualFold(s, "EXCLUSIVE") {
				return nil, errors.New("it is EXCLUSIVE or NO, since CPUs are never shared")
			}
			return json.RawMessage("true"), nil
		})},
	}
}

func partitionKeyNames() []string {
	return view.Each(partitionKeys(), func(k partitionKey) string { return k.name })
}

func (s *command) updatePartition(ctx context.Context, args []string) error {
	settings, err := parseSettings(args, partitionKeyNames())
	if err != nil {
		return err
	}
	update, values := &rpc.UpdatePartitionRequest{}, map[string]json.RawMessage{}
	for _, setting := range settings {
		key := partitionKeys()[slices.Index(partitionKeyNames(), setting.key)]
		if key.convert == nil {
			update.Name = setting.value
		} else if values[key.key], err = key.convert(setting.value); err != nil {
			return fmt.Errorf("%s=%s: %w", key.name, setting.value, err)
		}
	}
	if len(values) == 0 {
		return console.Exit(1, "scontrol: error: No changes specified")
	}
	keys, err := json.Marshal(values) // JSON is YAML too
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	update.Keys = string(keys)
	_, err = cluster.UpdatePartition(ctx, update)
	return err
}
