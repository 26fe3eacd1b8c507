package dialect

import (
	"testing"

	"github.com/quorate/quorate/rpc"
)

func TestFilesOf(t *testing.T) {
	for name, test := range map[string]struct {
		spec    *rpc.JobSpec
		inArray bool
		want    Files
	}{
		"a job":              {want: Files{"/dev/null", "slurm-%j.out", "slurm-%j.out"}},
		"an array's task":    {inArray: true, want: Files{"/dev/null", "slurm-%A_%a.out", "slurm-%A_%a.out"}},
		"only output named":  {spec: &rpc.JobSpec{Stdout: []byte("out")}, want: Files{"/dev/null", "out", "out"}},
		"the others named":   {spec: &rpc.JobSpec{Stdin: []byte("in"), Stderr: []byte("err")}, want: Files{"in", "slurm-%j.out", "err"}},
		"an unknown dialect": {spec: &rpc.JobSpec{Dialect: 99}, want: Files{"/dev/null", "slurm-%j.out", "slurm-%j.out"}},
		"a negative dialect": {spec: &rpc.JobSpec{Dialect: -1}, want: Files{"/dev/null", "slurm-%j.out", "slurm-%j.out"}},
	} {
		if got := FilesOf(test.spec, test.inArray); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestEveryDialectHasDefaults(t *testing.T) {
	for number, name := range rpc.Dialect_name {
		if int(number) >= len(byDialect) || byDialect[number].job.Stdout == "" || byDialect[number].arrayTask.Stdout == "" {
			t.Errorf("%s has no default output file", name)
		}
	}
}

func TestAStreamsOwnNameMeansItsFile(t *testing.T) {
	const usual = "slurm-%j.out"
	for named, want := range map[Files]Files{
		{"/dev/stdin", "/dev/stdout", "/dev/stderr"}: {"/dev/null", usual, usual},
		{"", "/dev/stderr", "/dev/stdout"}:           {"/dev/null", usual, usual},
		{"", "/dev//fd/1", "err"}:                    {"/dev/null", usual, "err"},
		{"", "/dev/stderr", "err"}:                   {"/dev/null", "err", "err"},
		{"in", "out", "/dev/stdout"}:                 {"in", "out", "out"},
		{"", "dev/stdout", "/proc/self/fd/2"}:        {"/dev/null", "dev/stdout", "dev/stdout"},
	} {
		spec := &rpc.JobSpec{Stdin: []byte(named.Stdin), Stdout: []byte(named.Stdout), Stderr: []byte(named.Stderr)}
		if got := FilesOf(spec, false); got != want {
			t.Errorf("%q gives %q, want %q", named, got, want)
		}
	}
}
