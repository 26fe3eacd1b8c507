package dialect

import (
	"cmp"
	"path"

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
	stdin, stdout, stderr := fileOrNone(spec.GetStdin()), fileOrNone(spec.GetStdout()), fileOrNone(spec.GetStderr())
	if OwnStream(string(spec.GetStdout())) == Stderr {
		stdout = stderr
	}
	stdout = cmp.Or(stdout, fallback.Stdout)
	if OwnStream(string(spec.GetStderr())) == Stdout {
		stderr = stdout
	}
	return Files{
		Stdin:  cmp.Or(stdin, fallback.Stdin, "/dev/null"),
		Stdout: stdout,
		Stderr: cmp.Or(stderr, fallback.Stderr, stdout),
	}
}

// A Stream is one of a process's standard streams.
type Stream int

// The streams.
const (
	NoStream Stream = iota
	Stdin
	Stdout
	Stderr
)

// OwnStream returns the stream that a path such as /dev/stdout stands for. A script has no streams but its files, so such a name
// means the file that the stream has without it.
func OwnStream(name string) Stream {
	switch path.Clean(name) {
	case "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0":
		return Stdin
	case "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1":
		return Stdout
	case "/dev/stderr", "/dev/fd/2", "/proc/self/fd/2":
		return Stderr
	}
	return NoStream
}

func fileOrNone(name []byte) string {
	if OwnStream(string(name)) != NoStream {
		return ""
	}
	return string(name)
}
