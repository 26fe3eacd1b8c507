package layout

import (
	"fmt"

	"github.com/quorate/quorate/config/constraint"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// constraintOf reads a step's --constraint. It returns nil, which holds on every node, if there is none.
func constraintOf(shape *peer.StepShape) (*constraint.Condition, error) {
	text := shape.GetConstraint()
	if len(text) > limits.Label {
		return nil, fmt.Errorf("%w\nthe constraint is longer than %d bytes", errBadFeatures, limits.Label)
	}
	parsed, err := constraint.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w\nthe constraint %.80q is not valid: %w", errBadFeatures, text, err)
	}
	if parsed.Options != nil || parsed.Counts != nil {
		return nil, fmt.Errorf("%w\na step's constraint has brackets or counts only if it is its job's own, and %.80q is not", errBadFeatures, text)
	}
	return parsed.Each, nil
}

// meets is true for a node whose features are not known, as under a leader of cluster version 1.
func (n *jobNode) meets(c *constraint.Condition) bool {
	return n.features == nil || c.Holds(n.features.GetNames())
}
