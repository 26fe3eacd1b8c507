package admission

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/validate"
)

func nameOf(spec *rpc.JobSpec) string { return cmp.Or(spec.Name, "job") }

// checkSize bounds the bytes that a user may put in a specification.
func checkSize(spec *rpc.JobSpec) *rpc.Failure {
	if proto.Size(spec)-proto.Size(&rpc.JobSpec{RuleOutcome: spec.RuleOutcome, AdmittedSize: spec.AdmittedSize}) > limits.Spec {
		return validate.TooLarge("spec", "the text of the job's options and arguments", limits.Spec)
	}
	return nil
}

// checkValues checks those values of a specification that do not depend on the cluster.
func checkValues(spec *rpc.JobSpec) *rpc.Failure {
	if failure := checkSettings(fsm.SettingsOf(spec)); failure != nil {
		return failure
	}
	if failure := checkDescription(spec); failure != nil {
		return failure
	}
	if failure := checkKind(spec); failure != nil {
		return failure
	}
	if failure := checkAutoResume(spec); failure != nil {
		return failure
	}
	if failure := checkStallTimeout(spec); failure != nil {
		return failure
	}
	if failure := validate.Container("spec.container", spec.Container); failure != nil {
		return failure
	}
	if failure := checkMail(spec); failure != nil {
		return failure
	}
	if failure := checkResources(spec.Resources); failure != nil {
		return failure
	}
	return checkDependencies(spec.Dependencies)
}

// checkSettings checks the values that a rule may have set.
func checkSettings(settings *rpc.JobSettings) *rpc.Failure {
	if failure := validate.Label("spec.account", settings.Account); failure != nil {
		return failure
	}
	if failure := validate.Label("spec.qos", settings.Qos); failure != nil {
		return failure
	}
	if failure := validate.Label("spec.comment", settings.Comment); failure != nil {
		return failure
	}
	if failure := validate.Label("spec.resources.constraint", settings.Constraint); failure != nil {
		return failure
	}
	return validate.Duration("spec.resources.time_limit", settings.TimeLimit)
}

// checkNodeLists refuses nodes that do not exist, but for those that the job excluded before.
func checkNodeLists(view *fsm.State, r, before *rpc.Resources) *rpc.Failure {
	_, failure := validate.Nodes(view, "spec.resources.required_nodes", r.RequiredNodes)
	if failure == nil && r.ExcludedNodes != before.GetExcludedNodes() {
		_, failure = validate.Nodes(view, "spec.resources.excluded_nodes", r.ExcludedNodes)
	}
	return failure
}

func checkKind(spec *rpc.JobSpec) *rpc.Failure {
	switch {
	case spec.Allocation && spec.Array != nil:
		return invalid.Refuse("spec.array", "an allocation cannot be an array")
	case !spec.Allocation && spec.Container.GetName() != "" && len(spec.Container.GetImage()) == 0:
		return invalid.Refuse("spec.container", "a script's container needs an image as well as a name, since no container outlives its job")
	case spec.Allocation && spec.Resources.BatchFeatures != "":
		return invalid.Refuse("spec.resources.batch_features", "--batch picks the node of a batch script, and a job of salloc or srun has none")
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
		if failure := validate.Enum("spec.mail_events", event); failure != nil {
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
		if failure := validate.Signal("spec.warning.signal", warning.Signal); failure != nil {
			return failure
		}
		if failure := validate.Duration("spec.warning.lead", warning.Lead); failure != nil {
			return failure
		}
	}
	if failure := validate.Label("spec.name", spec.Name); failure != nil {
		return failure
	}
	if failure := validate.Label("spec.extra", spec.Extra); failure != nil {
		return failure
	}
	if failure := validate.Label("spec.submit_host", spec.SubmitHost); failure != nil {
		return failure
	}
	if failure := validate.NoNUL("spec.work_dir", spec.WorkDir); failure != nil {
		return failure
	}
	if failure := validate.NoNUL("spec.submit_dir", spec.SubmitDir); failure != nil {
		return failure
	}
	if failure := validate.NoNUL("spec.stdin", spec.Stdin); failure != nil {
		return failure
	}
	if failure := validate.NoNUL("spec.stdout", spec.Stdout); failure != nil {
		return failure
	}
	if failure := validate.NoNUL("spec.stderr", spec.Stderr); failure != nil {
		return failure
	}
	if failure := validate.NoNUL("spec.arguments", spec.Arguments...); failure != nil {
		return failure
	}
	if failure := validate.Enum("spec.open_mode", spec.OpenMode); failure != nil {
		return failure
	}
	if failure := validate.Enum("spec.dialect", spec.Dialect); failure != nil {
		return failure
	}
	return validate.Time("spec.begin_time", spec.BeginTime)
}

func checkResources(r *rpc.Resources) *rpc.Failure {
	const in = "spec.resources."
	switch {
	case r.MaxNodes != 0 && r.MaxNodes < r.MinNodes:
		return invalid.Refuse(in+"max_nodes", "at most %d nodes is fewer than at least %d", r.MaxNodes, r.MinNodes)
	case max(r.GetMemoryPerNodeMb(), r.GetMemoryPerCpuMb(), r.GetMemoryPerGpuMb()) > limits.MemoryPerNode:
		return rpc.Problem_PROBLEM_UNSATISFIABLE.Refuse(in+"memory", "no node has more than %d MiB of memory", limits.MemoryPerNode)
	}
	if failure := checkCounts(r); failure != nil {
		return failure
	}
	if failure := validate.Label(in+"gpu_type", r.GpuType); failure != nil {
		return failure
	}
	if failure := validate.Label(in+"reservation", r.Reservation); failure != nil {
		return failure
	}
	if failure := validate.Duration(in+"min_time", r.MinTime); failure != nil {
		return failure
	}
	if failure := validate.Duration(in+"switch_wait", r.SwitchWait); failure != nil {
		return failure
	}
	if failure := validate.Time(in+"deadline", r.Deadline); failure != nil {
		return failure
	}
	if failure := validate.Label(in+"preferred_features", r.PreferredFeatures); failure != nil {
		return failure
	}
	if failure := validate.Label(in+"batch_features", r.BatchFeatures); failure != nil {
		return failure
	}
	if failure := validate.Duration(in+"reservation_notice", r.ReservationNotice); failure != nil {
		return failure
	}
	if failure := checkNodeCounts(r); failure != nil {
		return failure
	}
	if r.TmpDiskMb > limits.MemoryPerNode {
		return rpc.Problem_PROBLEM_UNSATISFIABLE.Refuse(in+"tmp_disk_mb", "no node has more than %d MiB of temporary disk", limits.MemoryPerNode)
	}
	if failure := checkGres(r.Gres); failure != nil {
		return failure
	}
	return checkLicenses(r.Licenses)
}

func checkNodeCounts(r *rpc.Resources) *rpc.Failure {
	const field = "spec.resources.node_counts"
	switch counts := r.NodeCounts; {
	case len(counts) > limits.NodeCounts:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "a job may list at most %d numbers of nodes", limits.NodeCounts)
	case !slices.IsSorted(counts):
		return invalid.Refuse(field, "the numbers of nodes must be in ascending order")
	case len(counts) > 0 && r.MinNodes == 0:
		return invalid.Refuse(field, "a list of numbers of nodes needs min_nodes and max_nodes, which bound it")
	}
	return nil
}

func checkGres(list []*rpc.GenericResource) *rpc.Failure {
	const field = "spec.resources.gres"
	seen := make(map[string]bool, len(list))
	for _, gres := range list {
		switch {
		case gres.Name != strings.ToLower(gres.Name):
			return invalid.Refuse(field, "%.80q must be in lower case, whatever the cluster document's is", gres.Name)
		case gres.Name == "gpu":
			return invalid.Refuse(field, "GPUs have fields of their own, such as gpus_per_node")
		case gres.Count == 0 || gres.Count > math.MaxInt64:
			return invalid.Refuse(field, "the count of %.80q must be between 1 and %d", gres.Name, math.MaxInt64)
		case seen[gres.Name]:
			return invalid.Refuse(field, "%.80q is named twice", gres.Name)
		}
		seen[gres.Name] = true
		if failure := validate.Label(field, gres.Type); failure != nil {
			return failure
		}
	}
	return nil
}

// checkCounts bounds every uint32 of the resources, so a new count needs no check of its own.
func checkCounts(r *rpc.Resources) *rpc.Failure {
	message := r.ProtoReflect()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.Kind() != protoreflect.Uint32Kind || field.IsList() {
			continue
		}
		if count := uint32(message.Get(field).Uint()); count > limits.Count {
			return validate.Count("spec.resources."+string(field.Name()), count)
		}
	}
	return nil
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
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_UNSPECIFIED || validate.Enum(field, kind) != nil:
			return problem.Refuse(field, "dependency %d has no valid kind", i+1)
		case (kind == rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON) != (condition.JobId == 0):
			return problem.Refuse(field, "dependency %d must name a job, unless it is a singleton, which names none", i+1)
		case condition.Task != nil && kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING:
			return problem.Refuse(field, "dependency %d is on corresponding tasks, so it names a whole array", i+1)
		case kind == rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING && len(dependencies.Conditions) > limits.CorrespondingDependencies:
			return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "a job that depends on corresponding tasks may have at most %d dependencies", limits.CorrespondingDependencies)
		case condition.Delay != nil && (kind != rpc.DependencyKind_DEPENDENCY_KIND_AFTER || validate.Duration(field, condition.Delay) != nil):
			return problem.Refuse(field, "dependency %d has a delay that is not valid; only \"after\" takes one", i+1)
		}
	}
	return nil
}

// normalArray returns an array, which may be nil, with its ranges in order and apart.
func normalArray(view *fsm.State, array *rpc.ArraySpec) (*rpc.ArraySpec, *rpc.Failure) {
	const problem, field = rpc.Problem_PROBLEM_INVALID_ARRAY, "spec.array"
	if array == nil {
		return nil, nil
	}
	if len(array.Tasks) == 0 {
		return nil, problem.Refuse(field, "the array has no tasks")
	}
	limit := view.Config().MaxArraySize
	for _, tasks := range array.Tasks {
		if tasks.Last > limit {
			return nil, problem.Refuse(field, "array index %d is above max_array_size, which is %d", tasks.Last, limit)
		}
	}
	normal := proto.CloneOf(array)
	var err error
	normal.Tasks, err = taskset.Normalize(normal.Tasks)
	if err != nil {
		return nil, problem.Refuse(field, "%v", err)
	}
	if len(normal.Tasks) > limits.NamedRanges {
		return nil, rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "the indexes come to %d separate ranges, and an array may have %d; submit several arrays",
			len(normal.Tasks), limits.NamedRanges)
	}
	return normal, nil
}

// normalPartitions returns each partition once, or the default one for none.
func normalPartitions(view *fsm.State, wanted []string) ([]string, *rpc.Failure) {
	if len(wanted) == 0 {
		wanted = []string{""}
	}
	var names []string
	for _, name := range wanted {
		partition, failure := validate.Partition(view, "spec.partitions", name)
		if failure != nil {
			return nil, failure
		}
		if !slices.Contains(names, partition.Name) {
			names = append(names, partition.Name)
		}
	}
	return names, nil
}
