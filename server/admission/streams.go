package admission

import (
	"path"

	"github.com/quorate/quorate/rpc"
)

// checkStreams refuses the names of a process's own streams as a job's files. No node could open them, since a script has no
// streams but those files.
func checkStreams(spec *rpc.JobSpec) *rpc.Failure {
	for _, stream := range []struct {
		field, kind, advice string
		name                []byte
	}{
		{"spec.stdin", "input", "name a file, or use srun", spec.Stdin},
		{"spec.stdout", "output", "name a file, or use srun", spec.Stdout},
		{"spec.stderr", "error", "name a file, or leave the option out and errors go with the output", spec.Stderr},
	} {
		switch name := path.Clean(string(stream.name)); name {
		case "/dev/stdin", "/dev/stdout", "/dev/stderr":
			return rpc.Problem_PROBLEM_INVALID_VALUE.Refuse(stream.field,
				"%s cannot be the %s file, since a batch job is not connected to the terminal that submits it; %s", name, stream.kind, stream.advice)
		}
	}
	return nil
}
