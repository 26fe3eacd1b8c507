package scontrol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// A derivedKey is a key of scontrol update JobId whose value is not that of an option of sbatch. Its function parses the
// value into the options, and returns the fields of the job's resources that it has set.
type derivedKey struct {
	name string
	set  func(o *request.Options, job view.Job, value string) (fields []string, err error)
}

// derivedKeys are applied after the others, in this order.
func derivedKeys() []derivedKey {
	return []derivedKey{
		{"NumCPUs", setCPUs},
		{"TresPerJob", gpuKey("gpus", func(o *request.Options) *notation.GPUs { return &o.GPUs })},
		{"TresPerNode", setTresPerNode},
		{"TresPerSocket", setTresPerSocket},
		{"TresPerTask", setTresPerTask},
		{"CpusPerTres", setCPUsPerGPU},
		{"MemPerTres", setMemoryPerGPU},
		{"OverSubscribe", setSharing},
		{"Shared", setSharing},
		{"Contiguous", setContiguous},
		{"EndTime", setEndTime},
		{"wait-for-switch", setSwitchWait},
	}
}

// setCPUs gives a job a number of CPUs, which here are always its tasks times the CPUs of each. A job of one task gets them for
// that task, and any other gets more or fewer tasks if that comes out even. Of a range, the least counts.
func setCPUs(o *request.Options, job view.Job, value string) ([]string, error) {
	least, _, _ := strings.Cut(value, "-")
	cpus, err := parsePositive(least)
	if err != nil {
		return nil, err
	}
	given := &o.Resources
	tasks := cmp.Or(given.Tasks, job.Resources().GetTasks(), given.MinNodes*max(1, given.TasksPerNode, job.Resources().GetTasksPerNode()), job.GetTotals().GetTasks(), 1)
	each := cmp.Or(given.CpusPerTask, job.Resources().GetCpusPerTask(), 1)
	switch {
	case uint64(tasks)*uint64(each) == uint64(cpus):
		given.CpusPerTask = cmp.Or(given.CpusPerTask, job.Resources().GetCpusPerTask())
		return []string{"cpus_per_task"}, nil
	case given.Tasks == 0 && cpus%each == 0 && (tasks > 1 || given.CpusPerTask != 0):
		given.Tasks = cpus / each
		return []string{"tasks"}, nil
	case given.CpusPerTask == 0 && cpus%tasks == 0:
		given.CpusPerTask = cpus / tasks
		return []string{"cpus_per_task"}, nil
	}
	return nil, fmt.Errorf("a job's CPUs are its NumTasks (%d) times its CPUsPerTask (%d); give those", tasks, each)
}

// fitCounts keeps a task on each node when an update gives only one of the two counts: more nodes bring more tasks, and fewer
// tasks fewer nodes. It returns the paths that it has set.
func fitCounts(given, old *rpc.Resources) (paths []string) {
	switch {
	case given.Tasks == 0 && old.GetTasks() > 0 && given.MinNodes > old.GetTasks():
		given.Tasks = given.MinNodes
		return []string{"resources.tasks"}
	case given.MinNodes == 0 && given.Tasks > 0 && given.Tasks < old.GetMinNodes():
		given.MinNodes = given.Tasks
		return []string{"resources.min_nodes", "resources.max_nodes", "resources.node_counts"}
	}
	return nil
}

// parseTres reads generic resources as scontrol show job prints them, as in gres/gpu:a100:2 or gres/gpu=2. Nothing means none.
func parseTres(value string) (notation.Gres, error) {
	return notation.ParseGres(cmp.Or(strings.ReplaceAll(value, "=", ":"), "none"))
}

func parseGPUs(value string) (notation.GPUs, error) {
	gres, err := parseTres(value)
	if len(gres.Others) > 0 {
		return gres.GPUs, fmt.Errorf("only GPUs are counted in this way; give %s in TresPerNode", gres.Others[0].GetName())
	}
	return gres.GPUs, err
}

// gpuKey returns the function of a key that sets one of a job's counts of GPUs, and their type unless it clears the count.
func gpuKey(field string, of func(*request.Options) *notation.GPUs) func(*request.Options, view.Job, string) ([]string, error) {
	return func(o *request.Options, job view.Job, value string) (fields []string, err error) {
		*of(o), err = parseGPUs(value)
		r := job.Resources()
		counts := map[string]uint32{"gpus": r.GetGpus(), "gpus_per_node": r.GetGpusPerNode(), "gpus_per_task": r.GetGpusPerTask(), "gpus_per_socket": r.GetGpusPerSocket()}
		counts[field] = 0
		if of(o).Count == 0 && counts["gpus"]|counts["gpus_per_node"]|counts["gpus_per_task"]|counts["gpus_per_socket"] != 0 {
			return []string{field}, err
		}
		return []string{field, "gpu_type"}, err
	}
}

func setTresPerNode(o *request.Options, _ view.Job, value string) ([]string, error) {
	gres, err := parseTres(value)
	o.Gres, o.Resources.Gres = gres.GPUs, gres.Others
	return []string{"gpus_per_node", "gpu_type", "gres"}, err
}

func setTresPerSocket(o *request.Options, job view.Job, value string) ([]string, error) {
	o.Resources.SocketsPerNode = cmp.Or(o.Resources.SocketsPerNode, job.Resources().GetSocketsPerNode())
	return gpuKey("gpus_per_socket", func(o *request.Options) *notation.GPUs { return &o.GPUsPerSocket })(o, job, value)
}

func setTresPerTask(o *request.Options, job view.Job, value string) ([]string, error) {
	var fields []string
	items := strings.Split(value, ",")
	if i := slices.IndexFunc(items, func(item string) bool { return strings.HasPrefix(item, "cpu=") || strings.HasPrefix(item, "cpu:") }); i >= 0 {
		cpus, err := parsePositive(items[i][len("cpu="):])
		if err != nil {
			return nil, err
		}
		o.Resources.CpusPerTask, fields, items = cpus, []string{"cpus_per_task"}, slices.Delete(items, i, i+1)
	}
	more, err := gpuKey("gpus_per_task", func(o *request.Options) *notation.GPUs { return &o.GPUsPerTask })(o, job, strings.Join(items, ","))
	return append(fields, more...), err
}

func setCPUsPerGPU(o *request.Options, _ view.Job, value string) ([]string, error) {
	gpus, err := parseGPUs(value)
	o.Resources.CpusPerGpu = gpus.Count
	return []string{"cpus_per_gpu"}, err
}

func setMemoryPerGPU(o *request.Options, _ view.Job, value string) ([]string, error) {
	gpus, err := parseGPUs(value)
	if err != nil {
		return nil, errors.New("it is MiB for each GPU, as in gres/gpu:4096")
	}
	if gpus.Count > 0 {
		o.Memory[request.PerGPU] = new(uint64(gpus.Count))
	}
	return []string{"memory_per_gpu_mb"}, nil
}

func setSharing(o *request.Options, _ view.Job, value string) ([]string, error) {
	switch strings.ToUpper(value) {
	case "NO", "EXCLUSIVE":
		o.Resources.Exclusive = true
	case "USER":
		o.Resources.ExclusiveUser = true
	case "YES", "OK": // It shares nodes, but never CPUs.
	default:
		return nil, errors.New("it is NO for whole nodes, USER for nodes without other users, or YES")
	}
	return []string{"exclusive", "exclusive_user"}, nil
}

func setContiguous(o *request.Options, _ view.Job, value string) ([]string, error) {
	switch strings.ToUpper(value) {
	case "YES", "1":
		o.Resources.Contiguous = true
	case "NO", "0":
	default:
		return nil, errors.New("it is YES or NO")
	}
	return []string{"contiguous"}, nil
}

func setEndTime(o *request.Options, job view.Job, value string) ([]string, error) {
	if job.Pending() {
		return nil, rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "EndTime is for a running job; give a waiting one a TimeLimit or a Deadline").Err()
	}
	end, err := notation.ParseTime(value, job.Style.Now)
	if err != nil {
		return nil, err
	}
	if !end.After(job.Style.Now) {
		return nil, errors.New("that time has passed; scancel ends a job now")
	}
	o.Resources.TimeLimit = durationpb.New(notation.RoundLimit(end.Sub(job.GetStartTime().AsTime()).Truncate(time.Second)))
	return []string{"time_limit"}, nil
}

func setSwitchWait(o *request.Options, _ view.Job, value string) ([]string, error) {
	wait, err := notation.ParseSeconds(value)
	o.Resources.SwitchWait = durationpb.New(wait)
	return []string{"switch_wait"}, err
}
