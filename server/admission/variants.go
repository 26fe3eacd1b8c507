package admission

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// variant is a job as it would be in one partition.
type variant struct {
	partition string
	// settings list no partitions. Variants may share them, so they are replaced rather than changed.
	settings *rpc.JobSettings
	// granted says which of them a rule set, and so need no association.
	granted rules.Outcome
}

// settingsOf returns the settings of a specification as a variant holds them.
func settingsOf(spec *rpc.JobSpec) *rpc.JobSettings {
	settings := fsm.SettingsOf(spec)
	settings.Partitions = nil
	return settings
}

// distinctSettings returns each of the variants' settings once, with the partitions in which they hold.
func distinctSettings(variants []variant) (distinct []*rpc.JobSettings) {
	var seen []*rpc.JobSettings
	for _, v := range variants {
		at := slices.IndexFunc(seen, func(other *rpc.JobSettings) bool { return proto.Equal(other, v.settings) })
		if at < 0 {
			at = len(seen)
			seen, distinct = append(seen, v.settings), append(distinct, proto.CloneOf(v.settings))
		}
		distinct[at].Partitions = append(distinct[at].Partitions, v.partition)
	}
	return distinct
}

// siteRules returns the site's submit rules.
func siteRules(view *fsm.State) (rules.Set, *rpc.Failure) {
	set, err := sched.Rules(view.Layout())
	if err != nil {
		return nil, rpc.Problem_PROBLEM_REJECTED_BY_RULE.Refuse("", "this controller cannot compile the site's submit rules: %v", err)
	}
	return set, nil
}

// ruleRun is one job on its way through the rules.
type ruleRun struct {
	view  *fsm.State
	owner *rpc.User
	asked *rpc.JobSpec
	now   time.Time

	variants []variant
	changed  bool         // a rule has set something
	refusal  *rpc.Failure // why the job first lost a partition
}

// apply runs one rule on each variant. A partition to which two of them lead stays with the first.
func (r *ruleRun) apply(rule *rules.Rule) {
	var partitions []string
	for _, v := range r.variants {
		partitions = append(partitions, v.partition)
	}
	var next []variant
	for _, v := range r.variants {
		results, failure := r.applyTo(rule, v, partitions)
		r.refusal = cmp.Or(r.refusal, failure)
		for _, result := range results {
			if !slices.ContainsFunc(next, func(other variant) bool { return other.partition == result.partition }) {
				next = append(next, result)
			}
		}
	}
	r.variants = next
}

// applyTo returns what a rule makes of a variant: none if it rejects it, and several if it sends it to
// several partitions.
func (r *ruleRun) applyTo(rule *rules.Rule, v variant, partitions []string) ([]variant, *rpc.Failure) {
	spec := fsm.WithSettings(r.asked, v.settings)
	spec.Partitions = partitions
	job := rules.Describe(r.owner, spec, v.partition, r.now)
	if rule.ReadsSize() {
		rejecting := rules.Set{*rule}.OnSize()
		check := func(size *rpc.Totals) *rpc.Failure { return rejecting.Rejection(job.Sized(size)) }
		job = job.Sized(sched.LeastSize(r.view, v.partition, spec.Resources, check))
		spec = fsm.WithSettings(r.asked, v.settings) // the scheduler keeps the resources that it is shown
	}
	spec.Partitions = []string{v.partition}
	granted := v.granted
	if failure := rule.Apply(job, spec, &granted); failure != nil {
		return nil, failure
	}
	targets, failure := normalPartitions(r.view, spec.Partitions)
	if failure != nil {
		return nil, failure
	}
	settings := settingsOf(spec)
	r.changed = r.changed || granted != v.granted || !proto.Equal(settings, v.settings) || !slices.Equal(targets, []string{v.partition})
	results := make([]variant, len(targets))
	for i, partition := range targets {
		results[i] = variant{partition, settings, granted}
	}
	return results, nil
}
