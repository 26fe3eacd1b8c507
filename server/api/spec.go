package api

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// checkSpec checks the values of a job's specification, and puts it in the form that the log keeps.
func checkSpec(view *fsm.State, spec *rpc.JobSpec) *rpc.Failure {
	if spec == nil {
		return invalid.Refuse("spec", "the job has no spec")
	}
	if proto.Size(spec) > limits.Spec {
		return tooLarge("spec", "the job's options and arguments", limits.Spec)
	}
	spec.Name = cmp.Or(spec.Name, "job")
	spec.Resources = cmp.Or(spec.Resources, new(rpc.Resources))
	spec.NoRequeue = spec.NoRequeue || spec.Allocation
	return cmp.Or(
		checkDescription(spec),
		checkKind(spec),
		checkMail(spec),
		checkResources(view, spec.Resources),
		checkDependencies(spec.Dependencies),
		normalizePartitions(view, spec),
	)
}

func checkKind(spec *rpc.JobSpec) *rpc.Failure {
	switch {
	case spec.Allocation && spec.Array != nil:
		return invalid.Refuse("spec.array", "an allocation cannot be an array")
	case spec.Detached && !spec.Allocation:
		return invalid.Refuse("spec.detached", "only an allocation can be detached")
	}
	for _, limit := range spec.ResourceLimits {
		if !slices.Contains(limits.Resources, limit.Name) {
			return invalid.Refuse("spec.resource_limits", "%.40q is not one of %s", limit.Name, strings.Join(limits.Resources, ", "))
		}
	}
	return nil
}

// mailAddresses admits nothing that a mail program could take for an option, a file or a command.
var mailAddresses = regexp.MustCompile(`^(\w[\w.+=%@'-]*(,\w[\w.+=%@'-]*)*)?$`)

func checkMail(spec *rpc.JobSpec) *rpc.Failure {
	if len(spec.MailUser) > limits.Label || !mailAddresses.MatchString(spec.MailUser) {
		return invalid.Refuse("spec.mail_user", "%.80q is not a list of mail addresses", spec.MailUser)
	}
	for _, event := range spec.MailEvents {
		if failure := checkEnum("spec.mail_events", event); failure != nil {
			return failure
		}
	}
	return nil
}

func checkDescription(spec *rpc.JobSpec) *rpc.Failure {
	if !bytes.HasPrefix(spec.WorkDir, []byte("/")) {
		return invalid.Refuse("spec.work_dir", "the working directory must be an absolute path")
	}
	if spec.GetUmask() > 0o777 {
		return invalid.Refuse("spec.umask", "%#o is not a umask", spec.GetUmask())
	}
	if warning := spec.Warning; warning != nil {
		if failure := cmp.Or(checkSignal("spec.warning.signal", warning.Signal), checkDuration("spec.warning.lead", warning.Lead)); failure != nil {
			return failure
		}
	}
	return cmp.Or(
		checkLabel("spec.name", spec.Name),
		checkLabel("spec.account", spec.Account),
		checkLabel("spec.qos", spec.Qos),
		checkLabel("spec.comment", spec.Comment),
		checkLabel("spec.submit_host", spec.SubmitHost),
		checkNoNUL("spec.work_dir", spec.WorkDir),
		checkNoNUL("spec.submit_dir", spec.SubmitDir),
		checkNoNUL("spec.stdin", spec.Stdin),
		checkNoNUL("spec.stdout", spec.Stdout),
		checkNoNUL("spec.stderr", spec.Stderr),
		checkNoNUL("spec.arguments", spec.Arguments...),
		checkEnum("spec.open_mode", spec.OpenMode),
		checkTime("spec.begin_time", spec.BeginTime),
	)
}

func checkResources(view *fsm.State, r *rpc.Resources) *rpc.Failure {
	const in = "spec.resources."
	_, required := knownNodes(view, in+"required_nodes", r.RequiredNodes)
	_, excluded := knownNodes(view, in+"excluded_nodes", r.ExcludedNodes)
	switch {
	case r.MaxNodes != 0 && r.MaxNodes < r.MinNodes:
		return invalid.Refuse(in+"max_nodes", "at most %d nodes is fewer than at least %d", r.MaxNodes, r.MinNodes)
	case max(r.GetMemoryPerNodeMb(), r.GetMemoryPerCpuMb(), r.GetMemoryPerGpuMb()) > limits.MemoryPerNode:
		return rpc.Problem_PROBLEM_UNSATISFIABLE.Refuse(in+"memory", "no node has more than %d MiB of memory", limits.MemoryPerNode)
	}
	return cmp.Or(
		required,
		excluded,
		checkCount(in+"min_nodes", r.MinNodes),
		checkCount(in+"max_nodes", r.MaxNodes),
		checkCount(in+"tasks", r.Tasks),
		checkCount(in+"tasks_per_node", r.TasksPerNode),
		checkCount(in+"cpus_per_task", r.CpusPerTask),
		checkCount(in+"min_cpus_per_node", r.MinCpusPerNode),
		checkCount(in+"gpus", r.Gpus),
		checkCount(in+"gpus_per_node", r.GpusPerNode),
		checkCount(in+"gpus_per_task", r.GpusPerTask),
		checkCount(in+"cpus_per_gpu", r.CpusPerGpu),
		checkCount(in+"max_switches", r.MaxSwitches),
		checkLabel(in+"gpu_type", r.GpuType),
		checkLabel(in+"constraint", r.Constraint),
		checkLabel(in+"reservation", r.Reservation),
		checkDuration(in+"time_limit", r.TimeLimit),
		checkDuration(in+"min_time", r.MinTime),
		checkDuration(in+"switch_wait", r.SwitchWait),
		checkTime(in+"deadline", r.Deadline),
		checkLicenses(r.Licenses),
	)
}

func checkLicenses(licenses []*rpc.License) *rpc.Failure {
	const problem, field = rpc.Problem_PROBLEM_INVALID_LICENSE, "spec.resources.licenses"
	seen := make(map[string]bool, len(licenses))
	for _, license := range licenses {
		switch {
		case license.Count == 0 || license.Count > limits.Count:
			return problem.Refuse(field, "the count of licence %s must be between 1 and %d", license.Name, limits.Count)
		case seen[license.Name]:
			return problem.Refuse(field, "licence %s is named twice", license.Name)
		}
		seen[license.Name] = true
	}
	return nil
}

func checkDependencies(dependencies *rpc.Dependencies) *rpc.Failure {
	const problem, field = rpc.Problem_PROBLEM_INVALID_DEPENDENCY, "spec.dependencies"
	if len(dependencies.GetConditions()) > limits.Dependencies {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "a job may have at most %d dependencies", limits.Dependencies)
	}
	for i, condition := range dependencies.GetConditions() {
		kind := condition.Kind
		switch {
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_UNSPECIFIED || checkEnum(field, kind) != nil:
			return problem.Refuse(field, "dependency %d has no valid kind", i+1)
		case (kind == rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON) != (condition.JobId == 0):
			return problem.Refuse(field, "dependency %d must name a job, unless it is a singleton, which names none", i+1)
		case condition.Task != nil && kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING:
			return problem.Refuse(field, "dependency %d is on corresponding tasks, so it names a whole array", i+1)
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING && len(dependencies.Conditions) > limits.CorrespondingDependencies:
			return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "a job that depends on corresponding tasks may have at most %d dependencies", limits.CorrespondingDependencies)
		case condition.Delay != nil && (kind != rpc.DependencyKind_DEPENDENCY_KIND_AFTER || checkDuration(field, condition.Delay) != nil):
			return problem.Refuse(field, "dependency %d has a delay that is not valid; only \"after\" takes one", i+1)
		}
	}
	return nil
}

func normalizeArray(view *fsm.State, array *rpc.ArraySpec) *rpc.Failure {
	const problem, field = rpc.Problem_PROBLEM_INVALID_ARRAY, "spec.array"
	if array == nil {
		return nil
	}
	if len(array.Tasks) == 0 {
		return problem.Refuse(field, "the array has no tasks")
	}
	for _, tasks := range array.Tasks {
		if limit := view.Config().MaxArraySize; tasks.Last > limit {
			return problem.Refuse(field, "array index %d is above max_array_size, which is %d", tasks.Last, limit)
		}
	}
	var err error
	if array.Tasks, err = taskset.Normalize(array.Tasks); err != nil {
		return problem.Refuse(field, "%v", err)
	}
	return nil
}

func normalizePartitions(view *fsm.State, spec *rpc.JobSpec) *rpc.Failure {
	wanted := spec.Partitions
	if len(wanted) == 0 {
		wanted = []string{""}
	}
	spec.Partitions = nil
	for _, name := range wanted {
		partition, failure := knownPartition(view, "spec.partitions", name)
		if failure != nil {
			return failure
		}
		if !slices.Contains(spec.Partitions, partition.Name) {
			spec.Partitions = append(spec.Partitions, partition.Name)
		}
	}
	return nil
}
