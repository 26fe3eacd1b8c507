package dialect

import (
	"cmp"

	"github.com/quorate/quorate/rpc"
)

// Files are the patterns of the files that a job's script reads and writes, as in rpc.JobSpec.
type Files struct {
	Stdin, Stdout, Stderr string
}

// defaults are a dialect's files for a job that names none. An empty Stderr means the same file as Stdout.
type defaults struct {
	job, arrayTask Files
}

var byDialect = [...]defaults{
	rpc.Dialect_DIALECT_UNSPECIFIED: {
		job:       Files{Stdout: "slurm-%j.out"},
		arrayTask: Files{Stdout: "slurm-%A_%a.out"},
	},
}

// FilesOf returns a job's files: those that it names, and its dialect's defaults for the others. None is empty.
// Admission refuses a dialect that the cluster does not know, but a command may be older than the cluster: for a
// dialect that this program does not know, the defaults are Slurm's.
func FilesOf(spec *rpc.JobSpec, inArray bool) Files {
	row := byDialect[rpc.Dialect_DIALECT_UNSPECIFIED]
	if d := spec.GetDialect(); d >= 0 && int(d) < len(byDialect) {
		row = byDialect[d]
	}
	fallback := row.job
	if inArray {
		fallback = row.arrayTask
	}
	stdout := cmp.Or(string(spec.GetStdout()), fallback.Stdout)
	return Files{
		Stdin:  cmp.Or(string(spec.GetStdin()), fallback.Stdin, "/dev/null"),
		Stdout: stdout,
		Stderr: cmp.Or(string(spec.GetStderr()), fallback.Stderr, stdout),
	}
}
