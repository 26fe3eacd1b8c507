package admission

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/sched"
)

// anyTimeFields may be changed while a job runs.
var anyTimeFields = []string{"name", "comment", "extra", "mail_events", "mail_user", "requeue_limits", "auto_resume", fsm.FieldTimeLimit}

// amended returns a copy of what was asked for a job that is not running, with the request's changes.
func amended(view *fsm.State, r Request) (*rpc.JobSpec, *rpc.Failure) {
	old := r.Job.Spec()
	asked := cmp.Or(old.RuleOutcome.GetRequested(), fsm.SettingsOf(old))
	spec := proto.CloneOf(fsm.WithSettings(old, asked))
	spec.Partitions = remainingPartitions(view, asked.Partitions, old.Partitions)
	if r.Job.State.Finished() && r.Job.InMagneticReservation() {
		spec.Resources.Reservation = ""
	}
	r.copyFields(spec)
	if failure := r.moveArbitraryLayout(spec, old); failure != nil {
		return nil, failure
	}
	if r.changes("no_requeue") && !r.changes("requeue") {
		spec.Requeue = !spec.NoRequeue
	}
	if failure := r.checkPriority(view, spec.Priority, old.Priority); failure != nil {
		return nil, failure
	}
	if r.Job.State.Finished() && !r.Admin {
		spec.Priority = 0 // It was set for the run that is over.
	}
	if spec.Priority != 0 && !r.Admin && r.asksForOther(spec, fsm.WithSettings(old, asked)) {
		return nil, notPermitted.Refuse(rpc.FieldPriority,
			"an operator has set the job's priority, so only an operator may change its partitions or resources, other than to lower its time limit")
	}
	if failure := r.checkNice(spec.Nice, min(asked.Nice, 0)); failure != nil {
		return nil, failure
	}
	if failure := checkSize(spec); failure != nil {
		return nil, failure
	}
	if !r.changes(fsm.FieldDependencies) {
		return spec, nil
	}
	if failure := checkDependencies(spec.Dependencies); failure != nil {
		return nil, failure
	}
	if failure := view.CheckDependencyWork(spec.Dependencies.GetConditions(), r.Job.Tasks); failure != nil {
		return nil, failure
	}
	if dependsOn(view, spec.Dependencies, r.Job, map[uint64]bool{}) {
		return nil, rpc.Problem_PROBLEM_INVALID_DEPENDENCY.Refuse("spec.dependencies", "job %s would wait for itself: the dependency is circular", r.Job.Label())
	}
	return spec, nil
}

// asksForOther reports whether a change gives a job other partitions or resources. A lower time limit does not count.
func (r Request) asksForOther(spec, before *rpc.JobSpec) bool {
	resources := proto.CloneOf(spec.Resources)
	if limit := fsm.Span(resources.GetTimeLimit()); limit != 0 && limit <= fsm.Span(before.Resources.GetTimeLimit()) {
		resources.TimeLimit = before.Resources.TimeLimit
	}
	return !proto.Equal(resources, before.Resources) || r.changes("partitions") && !slices.Equal(spec.Partitions, before.Partitions)
}

// remainingPartitions returns the partitions that were asked for and still exist, or else those of the
// ones that the rules sent the job to. If all are gone, it returns them for the refusal to name.
func remainingPartitions(view *fsm.State, asked, given []string) []string {
	gone := func(name string) bool { return view.Layout().Partition(name) == nil }
	for _, names := range [][]string{asked, given} {
		if remaining := slices.DeleteFunc(slices.Clone(names), gone); len(remaining) > 0 {
			return remaining
		}
	}
	return given
}

// ChangesNothing reports whether a job has the values that a request sets already.
func (r Request) ChangesNothing() bool {
	spec := r.Job.Spec()
	r.copyFields(spec)
	return proto.Equal(spec, r.Job.Spec())
}

// copyFields makes the request's changes to a specification.
func (r Request) copyFields(spec *rpc.JobSpec) {
	from := proto.CloneOf(r.Spec).ProtoReflect()
	for _, path := range r.Fields {
		copyField(spec.ProtoReflect(), from, strings.Split(path, "."))
	}
}

func copyField(to, from protoreflect.Message, path []string) {
	field := to.Descriptor().Fields().ByName(protoreflect.Name(path[0]))
	switch {
	case len(path) > 1:
		copyField(to.Mutable(field).Message(), from.Get(field).Message(), path[1:])
	case from.Has(field):
		to.Set(field, from.Get(field))
	default:
		to.Clear(field)
	}
}

// dependsOn reports whether some dependencies wait for a job, directly or through others that wait.
func dependsOn(view *fsm.State, dependencies *rpc.Dependencies, job *fsm.Job, seen map[uint64]bool) bool {
	for _, condition := range dependencies.GetConditions() {
		target := &rpc.JobRef{Id: condition.JobId}
		if condition.Task != nil {
			target.Tasks = taskset.One(*condition.Task)
		}
		for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{target}}, 0) {
			other := match.Job
			if other.Id == job.Id {
				return true
			}
			if !seen[other.Id] && other.State == rpc.JobState_JOB_STATE_PENDING {
				seen[other.Id] = true
				if dependsOn(view, other.Dependencies(), job, seen) {
					return true
				}
			}
		}
	}
	return false
}

// changeRunning admits a change to a job that holds resources. The partitions and nodes that it named no
// longer matter, and may be gone.
func changeRunning(view *fsm.State, r Request, now int64) (*rpc.JobSpec, *rpc.Failure) {
	for _, field := range r.Fields {
		switch {
		case slices.Contains(anyTimeFields, field):
		case strings.HasPrefix(field, "resources."):
			return nil, rpc.Problem_PROBLEM_JOB_STARTED.Refuse(field, "what a job asks for can be changed only while the job waits; a running one can shorten its time limit, or give up nodes")
		default:
			return nil, rpc.Problem_PROBLEM_JOB_STARTED.Refuse(field, "%s can be changed only while the job waits", field)
		}
	}
	spec, attempt := r.Job.Spec(), r.Job.LastAttempt()
	r.copyFields(spec)
	spec.Name = nameOf(spec)
	if view.AtVersion1() {
		dropRequeueLimitsV1(spec)
		dropMailEventsV1(spec)
	}
	limit, old := cmp.Or(fsm.Span(spec.Resources.TimeLimit), fsm.Never), cmp.Or(fsm.Span(attempt.TimeLimit), fsm.Never)
	if r.changes(fsm.FieldTimeLimit) && limit > old && !r.Admin {
		return nil, notPermitted.Refuse(fsm.FieldTimeLimit, "only an administrator or an operator may raise the time limit of a running job")
	}
	if failure := checkSize(spec); failure != nil {
		return nil, failure
	}
	comment, failure := ruleOnRunning(view, r.Owner, spec, attempt.Partition, attempt.FinalAllocations(), now)
	if failure != nil {
		return nil, failure
	}
	r.updateOutcome(spec, attempt.Partition, comment)
	spec.Comment = comment
	if spec.AdmittedSize != nil && r.changes(fsm.FieldTimeLimit) {
		spec.AdmittedSize.TimeLimit = spec.Resources.TimeLimit
	}
	if failure := checkValues(spec); failure != nil {
		return nil, failure
	}
	return spec, nil
}

// ruleOnRunning runs the submit rules on a job where it runs and at the size that it has. They may reject
// it. Of what they set, only the comment can still take effect, which it returns.
func ruleOnRunning(view *fsm.State, owner *rpc.User, spec *rpc.JobSpec, partition string, held []*rpc.Allocation, now int64) (string, *rpc.Failure) {
	set, failure := siteRules(view)
	if failure != nil {
		return "", failure
	}
	ruled, size := proto.CloneOf(spec), sched.SizeOf(held)
	for i := range set {
		job := rules.Describe(owner, ruled, partition, time.Unix(0, now)).Sized(size)
		if failure := set[i].Apply(job, ruled, new(rules.Outcome)); failure != nil {
			return "", failure
		}
	}
	return ruled.Comment, nil
}

// updateOutcome makes a change to a running job outlast a requeue. It goes into what was asked for, into the
// settings of the job's own partition, and into those of others in which no rule had set that field.
func (r Request) updateOutcome(spec *rpc.JobSpec, partition, ruledComment string) {
	outcome := spec.RuleOutcome
	if outcome == nil {
		return
	}
	asked := outcome.Requested
	for _, settings := range outcome.ByPartition {
		runsThere := slices.Contains(settings.Partitions, partition)
		if runsThere {
			settings.Comment = ruledComment
		} else if r.changes("comment") && settings.Comment == asked.Comment {
			settings.Comment = spec.Comment
		}
		if r.changes(fsm.FieldTimeLimit) && (runsThere || proto.Equal(settings.TimeLimit, asked.TimeLimit)) {
			settings.TimeLimit = spec.Resources.TimeLimit
		}
	}
	if r.changes("comment") {
		asked.Comment = spec.Comment
	}
	if r.changes(fsm.FieldTimeLimit) {
		asked.TimeLimit = spec.Resources.TimeLimit
	}
}
