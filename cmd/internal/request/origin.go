package request

import (
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

// Origin is where, when and through which front end a job is submitted.
type Origin struct {
	// Dialect is that of the front end. It picks the job's variables and default files.
	Dialect rpc.Dialect
	// Directory is the submitter's current directory, as an absolute path.
	Directory string
	Host      string
	Umask     uint32
	// Limits are the submitter's soft resource limits. The job inherits no limit that is missing here.
	Limits []*rpc.ResourceLimit
	// Environment is the submitter's variables, as NAME=value.
	Environment []string
	// Now is the time of the submission, in the submitter's time zone.
	Now time.Time
	// CommandLine is the command's name and arguments, for display only.
	CommandLine []string
}

// lookup returns the value of one of the origin's variables.
func (o *Origin) lookup(name string) (string, bool) {
	for _, entry := range o.Environment {
		if key, value, valid := strings.Cut(entry, "="); valid && key == name {
			return value, true
		}
	}
	return "", false
}
