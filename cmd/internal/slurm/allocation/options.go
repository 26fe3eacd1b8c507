package allocation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/quorate/quorate/cmd/internal/getopt"
)

// Options returns a command's own options, followed by those that describe a job. It leaves out a job option that
// the command has redefined or names as unwanted. If both use a letter, the command's own option keeps it.
func Options(own, job getopt.Table, unwanted ...string) getopt.Table {
	unwanted = slices.Clone(unwanted)
	letters := map[byte]bool{}
	for _, option := range own {
		unwanted = append(unwanted, option.Long...)
		letters[option.Short] = true
	}
	for _, option := range job {
		if letters[option.Short] {
			option.Short = 0
		}
		if !slices.Contains(unwanted, option.Long[0]) {
			own = append(own, option)
		}
	}
	return own
}

// ParseSeconds reads the value of an option such as --immediate, for which none means one second.
func ParseSeconds(value string) (time.Duration, error) {
	if value == "" {
		return time.Second, nil
	}
	seconds, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number of seconds", value)
	}
	return time.Duration(seconds) * time.Second, nil
}
