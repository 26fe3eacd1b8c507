package cores

import (
	"fmt"
	"strconv"
	"strings"
)

// FormatPerNode writes a count for each of a job's nodes as Slurm's variables do, such as 4(x2),1.
func FormatPerNode(counts []uint32) string {
	var runs []string
	for start, end := 0, 0; start < len(counts); start = end {
		for end < len(counts) && counts[end] == counts[start] {
			end++
		}
		run := strconv.FormatUint(uint64(counts[start]), 10)
		if end-start > 1 {
			run += fmt.Sprintf("(x%d)", end-start)
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ",")
}
