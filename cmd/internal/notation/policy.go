package notation

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
)

// ParseNice reads a nice value. An empty one means 100.
func ParseNice(s string) (int32, error) {
	if s == "" {
		return 100, nil
	}
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number within ±%d", s, math.MaxInt32)
	}
	return int32(n), nil
}

// ParseWarning reads the value of --signal, and reports whether that lets the job borrow from reservations.
func ParseWarning(s string) (warning *rpc.WarningSignal, borrows bool, err error) {
	signal := &rpc.Signal{}
	if flags, rest, flagged := strings.Cut(strings.ToUpper(s), ":"); flagged {
		if !slices.Contains([]string{"B", "R", "BR", "RB"}, flags) {
			return nil, false, errors.New("only B:, R: or BR: may come before the signal")
		}
		if strings.Contains(flags, "B") {
			signal.Target = rpc.SignalTarget_SIGNAL_TARGET_SCRIPT
		}
		s, borrows = rest, strings.Contains(flags, "R")
	}
	name, lead, timed := strings.Cut(s, "@")
	if !timed {
		lead = "60"
	}
	seconds, err := strconv.ParseUint(lead, 10, 16)
	if err != nil {
		return nil, false, fmt.Errorf("%.40q is not a number of seconds up to 65535", lead)
	}
	signal.Number, err = ParseSignal(name)
	return &rpc.WarningSignal{Signal: signal, Lead: durationpb.New(time.Duration(seconds) * time.Second)}, borrows, err
}

// RequeueCauses are the names of the causes of a requeue, in the order of the fields of rpc.RequeueLimits.
var RequeueCauses = [...]string{"launch_failure", "node_failure", "exit_code", "preemption", "auto_resume", "stall"}

// ParseRequeueLimits reads N and CAUSE:N. A bare N limits every cause that is not named.
func ParseRequeueLimits(s string) (*rpc.RequeueLimits, error) {
	var limits [len(RequeueCauses)]*rpc.Limit
	for item := range strings.SplitSeq(strings.ToLower(s), ",") {
		cause, value, named := strings.Cut(item, ":")
		if !named {
			value = cause
		}
		if named && !slices.Contains(RequeueCauses[:], cause) {
			return nil, fmt.Errorf("%.40q is not a cause: the causes are %s", cause, strings.Join(RequeueCauses[:], ", "))
		}
		n, err := strconv.ParseUint(value, 10, 31)
		if err != nil && value != "unlimited" {
			return nil, fmt.Errorf("%.40q is not a limit: write N or CAUSE:N, where N is 0 or more, or unlimited, and the causes are %s",
				item, strings.Join(RequeueCauses[:], ", "))
		}
		for i := range limits {
			if RequeueCauses[i] == cause || !named && limits[i] == nil {
				limits[i] = &rpc.Limit{Count: uint32(n), Unlimited: err != nil}
			}
		}
	}
	return &rpc.RequeueLimits{
		LaunchFailure: limits[0], NodeFailure: limits[1], ExitCode: limits[2], Preemption: limits[3], AutoResume: limits[4], Stall: limits[5],
	}, nil
}

// ParseMailTypes reads a list of the occasions for mail. It skips STAGE_OUT, which never comes without burst buffers.
func ParseMailTypes(list string) ([]rpc.MailEvent, error) {
	var events []rpc.MailEvent
	for name := range strings.SplitSeq(strings.Replace(strings.ToUpper(list), "ALL", "BEGIN,END,FAIL,REQUEUE,INVALID_DEPEND", 1), ",") {
		event := rpc.MailEvent(rpc.MailEvent_value["MAIL_EVENT_"+name])
		switch {
		case event != rpc.MailEvent_MAIL_EVENT_UNSPECIFIED:
			events = append(events, event)
		case name != "NONE" && name != "STAGE_OUT":
			return nil, fmt.Errorf("%.40q is not one of NONE, BEGIN, END, FAIL, REQUEUE, INVALID_DEPEND, ALL, TIME_LIMIT, TIME_LIMIT_50, _80, _90 and ARRAY_TASKS", name)
		}
	}
	return events, nil
}
