package idlist

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/limits"
)

// Parse returns the numbers of a list in order, each once. An empty text has none.
func Parse(text string) ([]uint32, error) {
	if text == "" {
		return nil, nil
	}
	var ids []uint32
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("%.40q is not a list of numbers such as 0-3,8", text)
		}
		if last >= limits.CPUsPerNode || len(ids) > limits.CPUsPerNode {
			return nil, fmt.Errorf("%.40q goes past %d", text, limits.CPUsPerNode-1)
		}
		for id := first; id <= last; id++ {
			ids = append(ids, uint32(id))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Format writes numbers as a list, in order and each once.
func Format(ids []uint32) string {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	var parts []string
	for len(ids) > 0 {
		length := 1
		for length < len(ids) && ids[length] == ids[length-1]+1 {
			length++
		}
		part := fmt.Sprint(ids[0])
		if length > 1 {
			part += fmt.Sprint("-", ids[length-1])
		}
		parts, ids = append(parts, part), ids[length:]
	}
	return strings.Join(parts, ",")
}
