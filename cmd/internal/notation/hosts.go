package notation

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/limits"
)

// ParseHostFile returns the host list of the names in a file, in their order. A # begins a comment, and a line that
// ends in *N counts N times. The path is only for messages.
func ParseHostFile(path string, file io.Reader) (string, error) {
	content, err := io.ReadAll(io.LimitReader(file, limits.Document+1))
	if err != nil {
		return "", err
	}
	if len(content) > limits.Document {
		return "", fmt.Errorf("%s is larger than %d MiB", path, limits.Document>>20)
	}
	var all []string
	for i, line := range strings.Split(strings.TrimPrefix(string(content), "\uFEFF"), "\n") {
		list, _, _ := strings.Cut(line, "#")
		list, count, repeats := strings.Cut(list, "*")
		times, err := strconv.ParseUint(strings.TrimSpace(count), 10, 32)
		if !repeats {
			times = 1
		} else if err != nil {
			return "", fmt.Errorf("%s, line %d: %.40q after the * is not a count", path, i+1, strings.TrimSpace(count))
		}
		names, err := hostlist.Expand(list)
		if err != nil {
			return "", fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
		if uint64(len(all))+times*uint64(len(names)) > limits.Hosts {
			return "", fmt.Errorf("%s names more than %d nodes", path, limits.Hosts)
		}
		for _, name := range names {
			all = append(all, slices.Repeat([]string{name}, int(times))...)
		}
	}
	if len(all) == 0 {
		return "", fmt.Errorf("%s names no nodes", path)
	}
	return hostlist.Compress(all), nil
}
