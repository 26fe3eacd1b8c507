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
