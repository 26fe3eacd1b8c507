package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

// constraint is a step's --constraint. The zero value holds on every node.
type constraint struct {
	features []string
	anyOne   bool
}

// constraintOf reads a shape's constraint.
func constraintOf(shape *peer.StepShape) (constraint, error) {
	text := shape.GetConstraint()
	all, anyOne := strings.ContainsAny(text, "&,"), strings.Contains(text, "|")
	if all && anyOne || strings.ContainsAny(text, "()[]*") {
		return constraint{}, fmt.Errorf("%w\na step's --constraint is its job's own, or features joined either by & or by |, and %.80q is neither", errBadFeatures, text)
	}
	return constraint{strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("&,| ", r) }), anyOne}, nil
}

// holds is true for a node whose features are not known, as under a leader of cluster version 1.
func (c constraint) holds(n *jobNode) bool {
	if len(c.features) == 0 || n.features == nil {
		return true
	}
	has := func(feature string) bool { return slices.Contains(n.features.GetNames(), feature) }
	if c.anyOne {
		return slices.ContainsFunc(c.features, has)
	}
	return !slices.ContainsFunc(c.features, func(feature string) bool { return !has(feature) })
}
