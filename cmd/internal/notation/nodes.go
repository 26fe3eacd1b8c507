package notation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/limits"
)

// NodeCounts is the value of --nodes.
type NodeCounts struct {
	Min, Max uint32   // Max is zero if only one number was given
	Listed   []uint32 // in order; nil if every number from Min to Max will do
}

// ErrNodeCount refuses text that is no number of nodes.
var ErrNodeCount = errors.New("not a valid node count")

// NodeRangeError refuses a range that ends before it begins.
type NodeRangeError struct{ Min, Max uint32 }

func (e *NodeRangeError) Error() string {
	return fmt.Sprintf("Maximum node count %d is less than minimum node count %d", e.Max, e.Min)
}

// ParseNodeCounts reads N, MIN-MAX, or a list of those and of MIN-MAX:STEP.
func ParseNodeCounts(s string) (NodeCounts, error) {
	if !strings.ContainsAny(s, ",:") {
		return parseNodeRange(s)
	}
	var listed []uint32
	for item := range strings.SplitSeq(s, ",") {
		span, stepText, stepped := strings.Cut(item, ":")
		if !stepped {
			stepText = "1"
		}
		r, err := parseNodeRange(span)
		if err != nil {
			return NodeCounts{}, err
		}
		step, err := parseNodeCount(stepText)
		if err != nil || step == 0 || stepped && r.Max == 0 {
			return NodeCounts{}, ErrNodeCount
		}
		for n := r.Min; n <= max(r.Min, r.Max); n += step {
			if len(listed) == limits.NodeCounts {
				return NodeCounts{}, fmt.Errorf("a job may list at most %d numbers of nodes", limits.NodeCounts)
			}
			listed = append(listed, n)
		}
	}
	slices.Sort(listed)
	listed = slices.Compact(listed)
	counts := NodeCounts{Min: listed[0], Max: listed[len(listed)-1]}
	if len(listed) <= int(counts.Max-counts.Min) {
		counts.Listed = listed
	}
	return counts, nil
}

func parseNodeRange(s string) (r NodeCounts, err error) {
	least, most, ranged := strings.Cut(s, "-")
	r.Min, err = parseNodeCount(least)
	if err != nil || !ranged {
		return r, err
	}
	r.Max, err = parseNodeCount(most)
	if err == nil && r.Max < r.Min {
		err = &NodeRangeError{r.Min, r.Max}
	}
	return r, err
}

// parseNodeCount reads a number, which k multiplies by 1,024 and m by 1,024 times that.
func parseNodeCount(s string) (uint32, error) {
	digits, shift := strings.ToLower(s), 0
	if rest, kilo := strings.CutSuffix(digits, "k"); kilo {
		digits, shift = rest, 10
	} else if rest, mega := strings.CutSuffix(digits, "m"); mega {
		digits, shift = rest, 20
	}
	n, err := strconv.ParseUint(digits, 10, min(21, 31-shift))
	if err != nil {
		return 0, ErrNodeCount
	}
	return uint32(n << shift), nil
}
