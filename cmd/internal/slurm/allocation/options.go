package allocation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/quorate/quorate/cmd/internal/getopt"
)

// scriptOnly are the options of sbatch that mean nothing without a script.
var scriptOnly = []string{"requeue", "no-requeue", "max-requeue", "get-user-env"}

// Options returns a command's own options, and then those that describe a job, less any that it has
// redefined or names as unwanted. Its own also win a letter.
func Options(own, job getopt.Table, unwanted ...string) getopt.Table {
	unwanted = slices.Concat(unwanted, scriptOnly)
	letters := map[byte]bool{}
	for _, option := range own {
		unwanted, letters[option.Short] = append(unwanted, option.Long...), true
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
