package fsm

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// A user's jobs mostly differ in a name or an argument. Each new record therefore takes over the equal
// parts of that user's last, which cuts its memory to a third. No value changes, so no snapshot does.

// shareParts points a record that is not stored yet at what others have already.
func (s *State) shareParts(job *Job) {
	job.Script = same(job.Script, s.Blob(job.Script).GetHash(), bytes.Equal)
	job.Environment = same(job.Environment, s.Blob(job.Environment).GetHash(), bytes.Equal)
	if last := lookup(&s.lastJobs, job.Owner.Uid); last != nil {
		job.Owner = same(job.Owner, last.Owner, equalMessages)
		job.Spec = s.shareSpec(job, last.Spec)
	}
	s.lastJobs.Set(job.Owner.Uid, job)
}

func (s *State) shareSpec(job *Job, last *rpc.JobSpec) *rpc.JobSpec {
	if equalMessages(job.Spec, last) {
		return last
	}
	spec := edit(job.Spec)
	spec.Resources = same(spec.Resources, last.Resources, equalMessages)
	if spec.Resources != last.Resources && len(spec.Partitions) > 0 {
		key, _ := groupKey(job, spec.Partitions[0])
		if group := lookup(&s.groups, key).Group; group != nil && equalMessages(group.Resources, spec.Resources) {
			spec.Resources = group.Resources
		}
	}
	spec.Partitions = same(spec.Partitions, last.Partitions, slices.Equal)
	spec.RuleOutcome = same(spec.RuleOutcome, last.RuleOutcome, equalMessages)
	spec.AdmittedSize = same(spec.AdmittedSize, last.AdmittedSize, equalMessages)
	spec.ResourceLimits = same(spec.ResourceLimits, last.ResourceLimits, func(a, b []*rpc.ResourceLimit) bool { return slices.EqualFunc(a, b, equalMessages) })
	for _, pair := range [...][2]*[]byte{
		{&spec.WorkDir, &last.WorkDir},
		{&spec.SubmitDir, &last.SubmitDir},
		{&spec.Command, &last.Command},
		{&spec.Stdout, &last.Stdout},
		{&spec.Stderr, &last.Stderr},
		{&spec.SubmitLine, &last.SubmitLine},
	} {
		*pair[0] = same(*pair[0], *pair[1], bytes.Equal)
	}
	for _, pair := range [...][2]*string{{&spec.Name, &last.Name}, {&spec.Account, &last.Account}, {&spec.Qos, &last.Qos}, {&spec.SubmitHost, &last.SubmitHost}} {
		*pair[0] = same(*pair[0], *pair[1], func(a, b string) bool { return a == b })
	}
	return spec
}

// same returns old if the two are equal, and otherwise fresh.
func same[T any](fresh, old T, equal func(a, b T) bool) T {
	if equal(fresh, old) {
		return old
	}
	return fresh
}

func equalMessages[M proto.Message](a, b M) bool { return proto.Equal(a, b) }
