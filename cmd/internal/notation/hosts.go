package notation

import (
	"fmt"
	"io"
	"strings"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/limits"
)

// ParseHostFile returns the host list of the names in a file, in their order. A # begins a comment. The path
// is only for messages.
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
		names, err := hostlist.Expand(list)
		if err != nil {
			return "", fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
		all = append(all, names...)
		if len(all) > limits.Hosts {
			return "", fmt.Errorf("%s names more than %d nodes", path, limits.Hosts)
		}
	}
	if len(all) == 0 {
		return "", fmt.Errorf("%s names no nodes", path)
	}
	return hostlist.Compress(all), nil
}
