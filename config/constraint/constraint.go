package constraint

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/limits"
)

// Condition is a condition on a node's features: one feature, or all or any of some conditions.
type Condition struct {
	feature  string
	terms    []*Condition
	either   bool
	matching bool // with either: all of a job's nodes must meet the same term, as in [a|b]
	counted  bool // it stands where counts were written, which ask nothing of each node
}

// BracketValue says what to take a constraint's matching OR for.
type BracketValue int

// The values of a matching OR.
const (
	AnyOption BracketValue = iota // as it is for the node
	BracketMet
	BracketUnmet
)

// Holds reports whether a node with these features meets the constraint, which may be nil, by some option of its matching OR.
func (c *Condition) Holds(features []string) bool { return c.HoldsWith(AnyOption, features) }

// HoldsWith is Holds with some value for the matching OR.
func (c *Condition) HoldsWith(bracket BracketValue, features []string) bool {
	switch {
	case c == nil || c.counted:
		return true
	case c.terms == nil:
		return slices.Contains(features, c.feature)
	case c.matching && bracket != AnyOption:
		return bracket == BracketMet
	}
	for _, term := range c.terms {
		if term.HoldsWith(bracket, features) == c.either {
			return c.either
		}
	}
	return !c.either
}

// countsUnderOr reports whether counts are one side of an OR, where they would mean nothing.
func (c *Condition) countsUnderOr(under bool) bool {
	if c.counted {
		return under
	}
	return slices.ContainsFunc(c.terms, func(term *Condition) bool { return term.countsUnderOr(under || c.either) })
}

// Request is the whole text of a constraint, parsed.
type Request struct {
	Each     *Condition // what every node must meet; nil for an empty text
	Options  []Count    // of its matching OR, if it has one; they count no nodes
	Counts   []Count
	Features []string // that the text names
}

// Count asks that so many of a job's nodes meet a constraint. No node counts for two terms.
type Count struct {
	*Condition
	Text  string
	Nodes int64
}

// parser reads features joined by & (or a comma) and |, and grouped by parentheses. One term may have a count,
// as in a*2, or be in brackets: a matching OR such as [a|b], or several counts such as [a*2&b*4].
type parser struct {
	Request
	rest    string
	special bool // a count or a bracket has been read
}

var errSecondBracket = errors.New("it may have one count or one pair of brackets; write several counts as [a*2&b*4]")

// Parse reads a constraint. An error says what is wrong, and does not repeat the text.
func Parse(text string) (Request, error) {
	if strings.TrimSpace(text) == "" {
		return Request{}, nil
	}
	p := &parser{rest: text}
	var err error
	p.Each, err = p.expression(0)
	switch {
	case err != nil:
		return Request{}, err
	case p.rest != "":
		return Request{}, fmt.Errorf("expected & or | before %.20q", p.rest)
	case p.Each.countsUnderOr(false):
		return Request{}, errors.New("a count cannot be joined by |; to count nodes of either kind, write (a|b)*2")
	}
	return p.Request, nil
}

// expression reads from left to right, as Slurm does: a|b&c is (a|b)&c.
func (p *parser) expression(depth int) (*Condition, error) {
	left, err := p.term(depth)
	var chain *Condition
	for err == nil {
		either := p.take("|")
		if !either && !p.takeAnd() {
			break
		}
		if chain == nil || chain.either != either {
			if chain != nil {
				depth++
			}
			chain = &Condition{terms: []*Condition{left}, either: either}
			left = chain
		}
		var right *Condition
		right, err = p.term(depth)
		chain.terms = append(chain.terms, right)
	}
	return left, err
}

// term reads a bracket, or an operand with or without a count.
func (p *parser) term(depth int) (*Condition, error) {
	if p.take("[") {
		if p.special {
			return nil, errSecondBracket
		}
		p.special = true
		return p.bracket(depth + 1)
	}
	term, err := p.countedOperand(depth)
	switch {
	case err != nil || term.Nodes == 0:
		return term.Condition, err
	case p.special:
		return nil, errSecondBracket
	}
	p.special, p.Counts = true, []Count{term}
	return &Condition{counted: true}, nil
}

// bracket reads what follows an opening bracket.
func (p *parser) bracket(depth int) (*Condition, error) {
	var terms []Count
	var ors, ands, counts int
	for more := true; more; {
		term, err := p.countedOperand(depth)
		if err != nil {
			return nil, err
		}
		terms, counts = append(terms, term), counts+int(min(term.Nodes, 1))
		switch {
		case p.take("|"):
			ors++
		case p.takeAnd():
			ands++
		default:
			more = false
		}
	}
	switch {
	case !p.take("]"):
		return nil, errors.New("a bracket is not closed")
	case counts == len(terms) && ors == 0 && counts > limits.ConstraintCounts:
		return nil, fmt.Errorf("it has more than %d counts", limits.ConstraintCounts)
	case counts == len(terms) && ors == 0:
		p.Counts = terms
		return &Condition{counted: true}, nil
	case counts+ands > 0:
		return nil, errors.New("brackets hold either options, as in [a|b], or a count for each term, as in [a*2&b*4]")
	case len(terms) > limits.ConstraintOptions:
		return nil, fmt.Errorf("its brackets hold more than %d options", limits.ConstraintOptions)
	}
	matching := &Condition{either: true, matching: true}
	for _, term := range terms {
		matching.terms = append(matching.terms, term.Condition)
	}
	p.Options = terms
	return matching, nil
}

// countedOperand reads an operand, and any count after it.
func (p *parser) countedOperand(depth int) (term Count, err error) {
	before := p.rest
	term.Condition, err = p.operand(depth)
	term.Text = strings.TrimSpace(before[:len(before)-len(p.rest)])
	if err != nil || !p.take("*") {
		return term, err
	}
	rest := strings.TrimLeft(p.rest, "0123456789")
	term.Nodes, err = strconv.ParseInt(p.rest[:len(p.rest)-len(rest)], 10, 32)
	if err != nil || term.Nodes == 0 {
		return term, fmt.Errorf("a number of nodes above zero must follow %.20q", term.Text+"*")
	}
	p.rest = rest
	return term, nil
}

// operand reads a feature, or an expression in parentheses.
func (p *parser) operand(depth int) (*Condition, error) {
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
	end := strings.IndexAny(p.rest, "&|,()[]* \t")
	switch {
	case p.rest == "":
		return nil, errors.New("a feature is missing at the end")
	case end == 0:
		return nil, fmt.Errorf("a feature is missing before %.20q", p.rest)
	case end < 0:
		end = len(p.rest)
	}
	feature := p.rest[:end]
	p.rest, p.Features = p.rest[end:], append(p.Features, feature)
	return &Condition{feature: feature}, nil
}

func (p *parser) takeAnd() bool { return p.take("&") || p.take(",") }

// take skips blanks, and then the token if it comes next.
func (p *parser) take(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " \t"), token)
	return found
}
