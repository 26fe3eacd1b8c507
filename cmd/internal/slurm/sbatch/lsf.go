package sbatch

import (
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
)

// lsf returns the options of a #BSUB line. The help of each says which of sbatch's options it stands for.
func (r *foreignReader) lsf() getopt.Table {
	spec, res := &r.options.Spec, &r.options.Resources
	return getopt.Table{
		getopt.New("-J --job_name=NAME", r.lsfName, "--job-name, and --array for NAME[INDEXES]"),
		getopt.New("-P --project=NAME", r.checked("account", getopt.Text(&spec.Account)), "--account"),
		getopt.New("-q --queue=QUEUE", r.checked("partition", getopt.List(&spec.Partitions)), "--partition"),
		getopt.New("-o --output=PATH", getopt.Parsed(&spec.Stdout, parseLSFPath), "--output"),
		getopt.New("-e --error=PATH", getopt.Parsed(&spec.Stderr, parseLSFPath), "--error"),
		getopt.New("-n --tasks=N", r.lsfTasks, "--ntasks"),
		getopt.New("-m --hosts=HOSTS", r.checked("nodelist", r.setRequiredNodes), "--nodelist"),
		getopt.New("-M --memory=SIZE", r.checked("mem-per-cpu", r.job.Memory(request.PerCPU)), "--mem-per-cpu"),
		getopt.New("-x --exclusive", getopt.Flag(&res.Exclusive), "--exclusive"),
		getopt.New("-W --time=[HOURS:]MINUTES", r.lsfTime, "--time"),
	}
}

// lsfName reads NAME, or NAME[INDEXES] for an array.
func (r *foreignReader) lsfName(value string) error {
	name, indexes, isArray := strings.Cut(value, "[")
	if isArray {
		r.check("array", r.job.SetArray(strings.Replace(indexes, "]", "", 1)))
	}
	r.check("job-name", r.job.SetName(name))
	return nil
}

func (r *foreignReader) lsfTasks(value string) error {
	r.setCount("ntasks", &r.options.Resources.Tasks, value)
	return nil
}

func (r *foreignReader) lsfTime(value string) error {
	if strings.Contains(value, ":") {
		value += ":00" // two fields are hours and minutes in LSF, and minutes and seconds in Slurm
	}
	r.setTimeLimit(value)
	return nil
}

// parseLSFPath reads a file's name, in which %I is the index of an array's task.
func parseLSFPath(value string) ([]byte, error) {
	return joboptions.ParseStream(strings.ReplaceAll(value, "%I", "%a"))
}
