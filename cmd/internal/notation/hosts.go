package notation

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/limits"
)

// hostItem matches one item of a host list, and the * and count that may follow it.
var hostItem = regexp.MustCompile(`((?:[^\s,*\[]|\[[^\]]*\]?)*)(\*[^\s,]*)?`)

// ParseHostFile returns the host list of the names in a file, in their order. A # begins a comment, and a name that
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
		for _, part := range hostItem.FindAllStringSubmatch(list, -1) {
			names, err := hostlist.Expand(part[1])
			times, badCount := strconv.ParseUint(cmp.Or(part[2], "*1")[1:], 10, 32)
			if err == nil && badCount != nil {
				err = fmt.Errorf("%.40q is not a count such as *4", part[2])
			}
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
	}
	if len(all) == 0 {
		return "", fmt.Errorf("%s names no nodes", path)
	}
	return hostlist.Compress(all), nil
}
