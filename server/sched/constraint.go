package sched

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc/limits"
)

// constraint is a condition on a node's features: one feature, or all or any of some conditions.
type constraint struct {
	feature string
	terms   []*constraint
	either  bool
}

// holds reports whether a node with these features meets the constraint, which may be nil.
func (c *constraint) holds(features []string) bool {
	if c == nil {
		return true
	}
	if c.terms == nil {
		return slices.Contains(features, c.feature)
	}
	for _, term := range c.terms {
		if term.holds(features) == c.either {
			return c.either
		}
	}
	return !c.either
}

// constraintParser reads features joined by & (or a comma) and |, and grouped by parentheses.
type constraintParser struct {
	rest     string
	features []string
}

// parseConstraint also returns the features that the text names. An empty text gives nil.
func parseConstraint(text string) (*constraint, []string, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil, nil
	}
	if strings.ContainsAny(text, "[]*") {
		return nil, nil, errors.New("brackets and counts are not supported; join features with & and |, and group them with parentheses")
	}
	p := &constraintParser{rest: text}
	c, err := p.expression(0)
	if err == nil && p.rest != "" {
		err = fmt.Errorf("expected & or | before %.20q", p.rest)
	}
	return c, p.features, err
}

// expression reads from left to right, as Slurm does: a|b&c is (a|b)&c.
func (p *constraintParser) expression(depth int) (*constraint, error) {
	left, err := p.term(depth)
	var chain *constraint
	for err == nil {
		either := p.take("|")
		if !either && !p.take("&") && !p.take(",") {
			break
		}
		if chain == nil || chain.either != either {
			if chain != nil {
				depth++
			}
			chain = &constraint{terms: []*constraint{left}, either: either}
			left = chain
		}
		var right *constraint
		right, err = p.term(depth)
		chain.terms = append(chain.terms, right)
	}
	return left, err
}

func (p *constraintParser) term(depth int) (*constraint, error) {
	if depth > limits.ConstraintDepth {
		return nil, fmt.Errorf("it nests more than %d deep", limits.ConstraintDepth)
	}
	if p.take("(") {
		inner, err := p.expression(depth + 1)
		if err == nil && !p.take(")") {
			err = errors.New("a parenthesis is not closed")
		}
		return inner, err
	}
	end := strings.IndexAny(p.rest, "&|,() \t")
	switch {
	case p.rest == "":
		return nil, errors.New("a feature is missing at the end")
	case end == 0:
		return nil, fmt.Errorf("a feature is missing before %.20q", p.rest)
	case end < 0:
		end = len(p.rest)
	}
	feature := p.rest[:end]
	p.rest, p.features = p.rest[end:], append(p.features, feature)
	return &constraint{feature: feature}, nil
}

// take skips blanks, and then the token if it comes next.
func (p *constraintParser) take(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " \t"), token)
	return found
}
