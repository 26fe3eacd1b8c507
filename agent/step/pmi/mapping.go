package pmi

import (
	"fmt"
	"strings"
)

// maxMapping leaves room for the rest of a reply in a client's line of 1024 bytes.
const maxMapping = 900

// processMapping says which ranks share a node. It names every rank if that fits, because Open MPI's PMI-2
// client reads the mapping only once. Otherwise it gives one period, which MPICH repeats until it has placed
// every rank. If that is too long as well it returns "", and clients then compare host names.
func processMapping(nodeOfRank []int) string {
	if whole := vector(nodeOfRank); whole != "" {
		return whole
	}
	return vector(nodeOfRank[:period(nodeOfRank)])
}

// vector writes ranks as blocks of (first node, nodes, ranks on each), or returns "" if that is too long.
func vector(nodeOfRank []int) string {
	type block struct{ first, nodes, ranks int }
	var blocks []block
	for rest := nodeOfRank; len(rest) > 0; {
		node, ranks := rest[0], 1
		for ranks < len(rest) && rest[ranks] == node {
			ranks++
		}
		rest = rest[ranks:]
		if last := len(blocks) - 1; last >= 0 && blocks[last].ranks == ranks && blocks[last].first+blocks[last].nodes == node {
			blocks[last].nodes++
		} else {
			blocks = append(blocks, block{node, 1, ranks})
		}
	}
	var text strings.Builder
	for _, b := range blocks {
		fmt.Fprintf(&text, ",(%d,%d,%d)", b.first, b.nodes, b.ranks)
		if text.Len() > maxMapping {
			return ""
		}
	}
	return "(vector" + text.String() + ")"
}

// period returns the length of the shortest prefix whose repetition gives s, by Knuth, Morris and Pratt.
func period(s []int) int {
	border := make([]int, len(s)+1) // of each prefix: its longest proper prefix that is also its suffix
	for i := 1; i < len(s); i++ {
		length := border[i]
		for length > 0 && s[i] != s[length] {
			length = border[length]
		}
		if s[i] == s[length] {
			length++
		}
		border[i+1] = length
	}
	return len(s) - border[len(s)]
}
