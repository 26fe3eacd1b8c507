package slurmjson

import (
	"cmp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ExitCode is how a script or a step's tasks ended.
type ExitCode struct {
	Status     []string `json:"status"`
	ReturnCode Number   `json:"return_code"`
	Signal     struct {
		ID   Number `json:"id"`
		Name string `json:"name"`
	} `json:"signal"`
}

// exitCode gives SUCCESS for what has yet to end too, as Slurm does.
func exitCode(code, signal uint32) ExitCode {
	switch {
	case signal != 0:
		exit := ExitCode{Status: []string{"SIGNALED"}}
		exit.Signal.ID = Set(signal)
		exit.Signal.Name = cmp.Or(strings.TrimPrefix(unix.SignalName(syscall.Signal(signal)), "SIG"), strconv.Itoa(int(signal)))
		return exit
	case code != 0:
		return ExitCode{Status: []string{"ERROR"}, ReturnCode: Set(code)}
	}
	return ExitCode{Status: []string{"SUCCESS"}, ReturnCode: Set(0)}
}

// unknownExitCode is Slurm's value for one that is not set.
func unknownExitCode() ExitCode { return ExitCode{Status: []string{"PENDING"}} }
