package constraint

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/limits"
)

// holdsNaively evaluates a well-formed constraint from left to right, with no tree.
func holdsNaively(text string, has []string) bool {
	type level struct{ value, either bool }
	stack := []level{{value: true}}
	join := func(value bool) {
		if top := &stack[len(stack)-1]; top.either {
			top.value = top.value || value
		} else {
			top.value = top.value && value
		}
	}
	spaced := strings.NewReplacer("(", " ( ", ")", " ) ", "[", " ( ", "]", " ) ", "|", " | ", "&", " & ", ",", " & ", "\t", " ").Replace(text)
	for word := range strings.SplitSeq(spaced, " ") {
		switch top := &stack[len(stack)-1]; word {
		case "":
		case "&", "|":
			top.either = word == "|"
		case "(":
			stack = append(stack, level{value: true})
		case ")":
			stack = stack[:len(stack)-1]
			join(top.value)
		default:
			join(slices.Contains(has, word))
		}
	}
	return stack[0].value
}

func (c *Condition) height() (height int) {
	for _, term := range c.terms {
		height = max(height, 1+term.height())
	}
	return height
}

// A constraint means what it says from left to right, and its tree is of bounded height.
func FuzzConstraint(f *testing.F) {
	for _, text := range []string{"a", "a|b&c", " (a,b) | (c&(d|a))\t", "a b", "(a", "[a*2]", "a&[(b|c)*2&d*1]", "a&[b|(c&d)]", strings.Repeat("a|b&", 15) + "c", strings.Repeat("(", 32) + "a" + strings.Repeat(")", 32)} {
		f.Add(text, uint16(0b101))
	}
	f.Fuzz(func(t *testing.T, text string, chosen uint16) {
		parsed, err := Parse(text)
		c, named := parsed.Each, parsed.Features
		if err != nil || c == nil {
			return
		}
		if parsed.Counts != nil {
			if !c.Holds(named) || parsed.Options != nil || slices.ContainsFunc(parsed.Counts, func(term Count) bool { return !term.Holds(named) || term.Holds(nil) }) {
				t.Errorf("its counts are %+v", parsed.Counts)
			}
			return
		}
		var has []string
		for i, feature := range named {
			if chosen>>(i%16)&1 == 1 {
				has = append(has, feature)
			}
		}
		if got := c.Holds(has); got != holdsNaively(text, has) || !c.Holds(named) || c.Holds(nil) {
			t.Errorf("it is %t with %q, %t with all features, and %t with none", got, has, c.Holds(named), c.Holds(nil))
		}
		// Each level of parentheses may change its operator as often as there are levels left.
		if c.height() > (limits.ConstraintDepth+1)*(limits.ConstraintDepth+2)/2 {
			t.Errorf("the tree is %d high", c.height())
		}
	})
}
