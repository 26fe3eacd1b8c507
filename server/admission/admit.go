package admission

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

const (
	invalid        = rpc.Problem_PROBLEM_INVALID_VALUE
	notPermitted   = rpc.Problem_PROBLEM_NOT_PERMITTED
	invalidAccount = rpc.Problem_PROBLEM_INVALID_ACCOUNT
	invalidQos     = rpc.Problem_PROBLEM_INVALID_QOS
)

// Request is a job that is submitted, changed or requeued.
type Request struct {
	// Owner is whom the job runs as, with their groups.
	Owner *rpc.User
	// Admin says that an operator or an administrator asks.
	Admin bool
	// Host is where the request comes from, for a partition's allow_hosts. Empty means that it is not checked.
	Host string
	// Job is the job that is changed or, if it has finished, requeued. It is nil for a new one.
	Job *fsm.Job
	// Spec is a new job, or holds the values of the Fields that are changed.
	Spec *rpc.JobSpec
	// CronSchedule is set for a new job that is the run of a crontab entry.
	CronSchedule string
	// Fields are valid paths into a JobSpec, as in a field mask.
	Fields []string
}

func (r Request) changes(field string) bool { return slices.Contains(r.Fields, field) }

// recordedOwner returns the owner as the job's record has them, or will.
func (r Request) recordedOwner() *rpc.User {
	if r.Job == nil {
		return r.Owner
	}
	return r.Job.Owner
}

// resourcesBefore returns the resources with which the job was last admitted, or nil for a new job.
func (r Request) resourcesBefore() *rpc.Resources {
	if r.Job == nil {
		return nil
	}
	return r.Job.Shape.Resources
}

// queuedIn returns the partitions to which the job is not new.
func (r Request) queuedIn() []string {
	if r.Job.GetState() != rpc.JobState_JOB_STATE_PENDING {
		return nil
	}
	return r.Job.Shape.Partitions
}

// Admit returns the specification that the log should keep for a request, or why there is none. The time
// is in nanoseconds since 1970. The result shares no memory with the state, but may with Request.Spec.
func Admit(view *fsm.State, r Request, now int64) (*rpc.JobSpec, *rpc.Failure) {
	if r.Job.GetRun() != nil {
		return changeRunning(view, r, now)
	}
	spec, failure := requested(view, r)
	if failure != nil {
		return nil, failure
	}
	if view.AtVersion1() {
		dropPlacementV1(spec.Resources)
		dropRequeueLimitsV1(spec)
		dropOverridesV1(spec)
		dropMailEventsV1(spec)
	}
	variants, ruled, failure := applyPolicy(view, r, spec, now)
	if failure != nil {
		return nil, failure
	}
	if view.AtVersion1() {
		return firstVariantV1(view, r, spec, variants, now)
	}
	admitted := combine(spec, variants, ruled)
	if failure := checkFit(view, r, admitted, now); failure != nil {
		return nil, failure
	}
	admitted.AdmittedSize = sched.SizeAtAdmission(view, r.recordedOwner(), admitted)
	return admitted, nil
}

// requested returns what the user asks for, checked, with its partitions and account filled in.
func requested(view *fsm.State, r Request) (*rpc.JobSpec, *rpc.Failure) {
	var spec *rpc.JobSpec
	var failure *rpc.Failure
	if r.Job == nil {
		spec, failure = submitted(view, r)
	} else {
		spec, failure = amended(view, r)
	}
	if failure != nil {
		return nil, failure
	}
	spec.RuleOutcome, spec.AdmittedSize = nil, nil
	spec.Name, spec.NoRequeue = nameOf(spec), spec.NoRequeue || spec.Allocation
	if failure := checkValues(spec); failure != nil {
		return nil, failure
	}
	if failure := checkNodeLists(view, spec.Resources, r.resourcesBefore()); failure != nil {
		return nil, failure
	}
	spec.Partitions, failure = normalPartitions(view, spec.Partitions)
	if failure != nil {
		return nil, failure
	}
	fillInAccount(view.Accounts(), r.Owner.Name, spec)
	fillInDependencies(view.Config(), spec)
	return spec, nil
}

// submitted returns a copy of a new job's specification whose own fields, and whose resources', may be set.
func submitted(view *fsm.State, r Request) (*rpc.JobSpec, *rpc.Failure) {
	if r.Spec == nil {
		return nil, invalid.Refuse("spec", "the job has no spec")
	}
	if failure := checkSize(r.Spec); failure != nil {
		return nil, failure
	}
	if failure := r.checkNice(r.Spec.Nice, 0); failure != nil {
		return nil, failure
	}
	if failure := r.checkPriority(view, r.Spec.Priority, 0); failure != nil {
		return nil, failure
	}
	spec := fsm.WithSettings(r.Spec, fsm.SettingsOf(r.Spec))
	spec.CronSchedule = r.CronSchedule
	var failure *rpc.Failure
	spec.Array, failure = normalArray(view, spec.Array)
	if failure != nil {
		return nil, failure
	}
	return spec, view.CheckDependencyWork(spec.Dependencies.GetConditions(), spec.Array.GetTasks())
}

func (r Request) checkNice(nice, least int32) *rpc.Failure {
	if nice < least && !r.Admin {
		return notPermitted.Refuse("spec.nice", "only an administrator or an operator may give a nice value below %d", least)
	}
	return nil
}

// checkPriority refuses a change of the priority that is set for a job, unless an operator makes it.
func (r Request) checkPriority(view *fsm.State, priority, before uint32) *rpc.Failure {
	switch {
	case priority == before:
		return nil
	case !r.Admin:
		return notPermitted.Refuse(rpc.FieldPriority, "only an operator or an administrator may set a job's priority; a nice value lowers it")
	case view.AtVersion1():
		return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse(rpc.FieldPriority,
			"setting a priority needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run")
	}
	return nil
}

// combine returns the specification of a job that has these variants. If the rules have changed it, it also
// records what was asked for.
func combine(asked *rpc.JobSpec, variants []variant, ruled bool) *rpc.JobSpec {
	spec := fsm.WithSettings(asked, variants[0].settings)
	spec.Partitions = nil
	for _, v := range variants {
		spec.Partitions = append(spec.Partitions, v.partition)
	}
	if !ruled {
		return spec
	}
	spec.RuleOutcome = &rpc.RuleOutcome{Requested: fsm.SettingsOf(asked)}
	if distinct := distinctSettings(variants); len(distinct) > 1 {
		spec.RuleOutcome.ByPartition = distinct
	}
	return spec
}

// checkFit refuses a job that could never run in any of its partitions. The scheduler knows an owner's groups
// only as the job records them, so a job that it would never start with those is refused too.
func checkFit(view *fsm.State, r Request, spec *rpc.JobSpec, now int64) *rpc.Failure {
	if !r.needsAllPartitions(view) {
		return sched.Readmit(view, spec, r.resourcesBefore(), r.recordedOwner(), now)
	}
	for _, partition := range spec.Partitions {
		there := table.Edit(spec)
		there.Partitions = []string{partition}
		if failure := sched.Readmit(view, there, r.resourcesBefore(), r.recordedOwner(), now); failure != nil {
			return failure
		}
	}
	return nil
}

// needsAllPartitions reports whether the job is refused unless each of its partitions would take it. A job that is in
// the queue is held to that again only when it asks for something else.
func (r Request) needsAllPartitions(view *fsm.State) bool {
	asksAnew := func(field string) bool {
		return strings.HasPrefix(field, "resources.") || field == "partitions" || field == "account" || field == "qos"
	}
	return view.Config().EnforceAllPartitions && (r.Job == nil || slices.ContainsFunc(r.Fields, asksAnew))
}

// UsesGroupNames reports whether the cluster document treats jobs by the names of their owners' groups.
func UsesGroupNames(l *layout.Layout) bool {
	set, _ := sched.Rules(l) // rules that do not compile admit nothing
	return set.Reads("group", "groups") ||
		slices.ContainsFunc(l.Partitions, func(p *layout.Partition) bool { return len(p.AllowGroups) > 0 }) ||
		slices.ContainsFunc(l.Config.GetFairshare(), func(tree *rpc.FairshareConfig) bool { return strings.Contains(tree.Entity, "group") })
}
