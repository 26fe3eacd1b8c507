package sched

import (
	"slices"

	"github.com/quorate/quorate/config/constraint"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// This file compiles what a job asks of its nodes' features: its constraint, its preference and its script's node.

const (
	constraintField = "spec.resources.constraint"
	preferenceField = "spec.resources.preferred_features"
	batchField      = "spec.resources.batch_features"
)

// featureText returns the length of all three texts.
func featureText(r *rpc.Resources) int {
	return len(r.GetConstraint()) + len(r.GetPreferredFeatures()) + len(r.GetBatchFeatures())
}

// readFeatures parses the job's three texts, and turns those that are more than a test of each node into sets of nodes.
func (s *shape) readFeatures() *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_INVALID_FEATURE
	required, failure := s.parseFeatures(constraintField, s.resources.Constraint)
	if failure != nil {
		return failure
	}
	preferred, failure := s.parseFeatures(preferenceField, s.resources.PreferredFeatures)
	if failure != nil {
		return failure
	}
	batch, failure := s.parseFeatures(batchField, s.resources.BatchFeatures)
	if failure != nil {
		return failure
	}
	named := slices.Concat(required.Features, preferred.Features)
	stray := slices.IndexFunc(batch.Features, func(feature string) bool { return !slices.Contains(named, feature) })
	switch {
	case preferred.Counts != nil:
		return problem.Refuse(preferenceField, "--prefer takes no counts; --constraint does")
	case preferred.Options != nil && (required.Options != nil || required.Counts != nil):
		return problem.Refuse(preferenceField, "--prefer cannot have brackets if --constraint has brackets or a count")
	case batch.Options != nil || batch.Counts != nil:
		return problem.Refuse(batchField, "--batch is about one node, and takes neither brackets nor counts")
	case stray >= 0:
		return problem.Refuse(batchField, "--batch names the feature %.80q, and --constraint does not", batch.Features[stray])
	}

	s.constraint, s.batchConstraint = required.Each, batch.Each
	if preferred.Each != nil {
		s.preference = s.optionsOf(preferred)
	}
	// A constraint that the site's rules have set or approved must not be lost to an option that they do not see.
	replaces := preferred.Each != nil && required.Each != nil && !s.site.rules.useConstraint
	if replaces || required.Options != nil {
		s.setTerms().options = s.optionsOf(required)
	}
	if replaces {
		s.terms.instead = s.preference
	}
	for _, term := range required.Counts {
		s.setTerms().counts = append(s.setTerms().counts, featureCount{s.nodesMeeting(term.Condition, constraint.AnyOption), term.Text, term.Nodes})
		s.countedNodes = min(s.countedNodes+term.Nodes, unbounded)
	}
	if required.Options != nil {
		return s.checkOverlap(constraintField, s.terms.options)
	}
	return s.checkOverlap(preferenceField, s.preference)
}

// checkOverlap bounds the work of trying each option of a matching OR.
func (s *shape) checkOverlap(field string, options []featureOption) *rpc.Failure {
	if len(options) <= limits.ConstraintOverlap {
		return nil
	}
	met := make([]uint8, len(s.site.nodes))
	for _, option := range options {
		for node := range option.set.all() {
			met[node]++
			if met[node] > limits.ConstraintOverlap {
				return rpc.Problem_PROBLEM_INVALID_FEATURE.Refuse(field, "node %s meets more than %d of the options in the brackets",
					s.site.Machines[node].Name, limits.ConstraintOverlap)
			}
		}
	}
	return nil
}

func (s *shape) parseFeatures(field, text string) (constraint.Request, *rpc.Failure) {
	const problem = rpc.Problem_PROBLEM_INVALID_FEATURE
	parsed, err := constraint.Parse(text)
	if err != nil {
		return parsed, problem.Refuse(field, "the constraint %.80q is not valid: %v", text, err)
	}
	if i := slices.IndexFunc(parsed.Features, func(feature string) bool { return !s.site.features[feature] }); i >= 0 {
		s.unknownName = problem.Refuse(field, "no node has the feature %.80q%s", parsed.Features[i], didYouMean(parsed.Features[i], s.site.features))
	}
	return parsed, nil
}

// featureOption is one way to meet a constraint: the nodes that a job may have if it takes that way.
type featureOption struct {
	set  nodeSet
	text string // empty unless it is an option of a matching OR
}

// optionsOf returns the ways to meet a constraint, in the order in which they are written.
func (s *shape) optionsOf(r constraint.Request) (options []featureOption) {
	if r.Options == nil {
		return []featureOption{{set: s.nodesMeeting(r.Each, constraint.AnyOption)}}
	}
	// What surrounds the brackets is read twice for each node, not once for each option.
	possible, certain := s.nodesMeeting(r.Each, constraint.BracketMet), s.nodesMeeting(r.Each, constraint.BracketUnmet)
	for _, option := range r.Options {
		set := s.nodesMeeting(option.Condition, constraint.AnyOption)
		set.keepOnly(possible)
		set.addAll(certain)
		options = append(options, featureOption{set, option.Text})
	}
	return options
}

// nodesMeeting returns the nodes of the partition that meet a constraint.
func (s *shape) nodesMeeting(c *constraint.Condition, bracket constraint.BracketValue) nodeSet {
	set := newNodeSet(len(s.site.nodes))
	for _, machine := range s.partition.Machines {
		if c.HoldsWith(bracket, machine.Features) {
			set.add(int32(machine.Index))
		}
	}
	return set
}

// hasFeatures reports whether a node meets the job's constraint, or a preference that may stand in for it.
func (s *shape) hasFeatures(node int32) bool {
	return s.constraint.Holds(s.site.Machines[node].Features) ||
		s.terms != nil && slices.ContainsFunc(s.terms.instead, func(option featureOption) bool { return option.set.has(node) })
}

// pickPreferred returns offers of preferred nodes on which the job has not failed, or nil. As long as its constraint
// holds, a node that it names need not be a preferred one.
func (s *shape) pickPreferred(offers []offer, how search) []offer {
	replaces := s.terms != nil && s.terms.instead != nil
	for _, option := range s.preference {
		preferred := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool {
			return o.key&keyFailed != 0 || !option.set.has(o.node) && (replaces || !o.required())
		})
		var chosen []offer
		if replaces {
			chosen = s.pickFewest(preferred, how)
		} else {
			chosen = s.pickConnected(preferred, how)
		}
		if chosen != nil {
			return chosen
		}
	}
	return nil
}

// putBatchNodeFirst moves the first offer with the features that the job wants for its script to the front. The other
// offers of its block follow it, so that those stay together.
func (s *shape) putBatchNodeFirst(chosen []offer) {
	at := slices.IndexFunc(chosen, func(o offer) bool { return s.batchConstraint.Holds(s.site.Machines[o.node].Features) })
	if at <= 0 {
		return
	}
	first, b := chosen[at].node, s.site.blocks
	place := func(o offer) int {
		switch {
		case o.node == first:
			return 0
		case b.has(first) && b.blockOf[o.node] == b.blockOf[first]:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(chosen, func(x, y offer) int { return place(x) - place(y) })
}
