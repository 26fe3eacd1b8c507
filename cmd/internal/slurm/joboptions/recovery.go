package joboptions

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
)

// recoveryRows are the options that say how a job outlasts a failed node or a hang.
func (p *Parser) recoveryRows() []row {
	spec := &p.Options.Spec
	return []row{
		{
			Option: getopt.New("--auto-resume[=0|1] $AUTO_RESUME", getopt.Parsed(&spec.AutoResume, ParseSwitch),
				"when a node fails, keep the others, get a replacement first, and run the script again"),
			batchOnly: true,
			update:    update{"AutoResume", "auto_resume"},
			show:      show{"AutoResume", func(j view.Job) string { return oneIf(j.GetSpec().GetAutoResume()) }},
		},
		{
			Option: getopt.New("--stall-timeout=TIME $STALL_TIMEOUT", getopt.Parsed(&spec.StallTimeout, parseStallTimeout),
				"stop and requeue the job when its output has not grown for so long; as for --time, but 0:30 is 30 seconds"),
			batchOnly: true,
			update:    update{"StallTimeout", "stall_timeout"},
			show:      show{"StallTimeout", showStallTimeout},
		},
		{
			Option: getopt.New("-k --no-kill[=off] $NO_KILL", getopt.Parsed(&spec.NoKill, parseNoKill),
				"go on without a failed node, unless it is the job's first; with srun, so do the step's other tasks"),
			update: update{"NoKill", "no_kill"},
			show:   show{"NoKill", func(j view.Job) string { return oneIf(j.GetSpec().GetNoKill()) }},
			srun:   srunVariables{always: []string{"SLURM_NO_KILL"}},
		},
	}
}

// ParseSwitch reads the value of an option that is on unless it is given as 0.
func ParseSwitch(value string) (bool, error) {
	if value != "" && value != "0" && value != "1" {
		return false, fmt.Errorf("%.40q is neither 0 nor 1", value)
	}
	return value != "0", nil
}

func parseNoKill(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "", "1", "on", "yes", "set":
		return true, nil
	case "0", "off", "no":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither on nor off", value)
}

// parseStallTimeout returns nil for a time of zero, or an unlimited one.
func parseStallTimeout(value string) (timeout *durationpb.Duration, err error) {
	d, err := notation.ParseExactLimit(value)
	if d > 0 {
		timeout = durationpb.New(d)
	}
	return timeout, err
}

func showStallTimeout(j view.Job) string {
	if timeout := j.GetSpec().GetStallTimeout(); timeout != nil {
		return notation.Long(timeout.AsDuration())
	}
	return ""
}

func oneIf(set bool) string {
	if set {
		return "1"
	}
	return ""
}
