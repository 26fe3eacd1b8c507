package sbatch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
)

// pbs returns the options of a #PBS line. The help of each says which of sbatch's options it stands for.
func (r *foreignReader) pbs() getopt.Table {
	o, spec := r.options, &r.options.Spec
	nothing := func(string) error { return nil }
	return getopt.Table{
		getopt.New("-N --job_name=NAME", r.checked("job-name", r.job.SetName), "--job-name"),
		getopt.New("-A --account=NAME", r.checked("account", getopt.Text(&spec.Account)), "--account"),
		getopt.New("-q --destination=QUEUE", r.checked("partition", getopt.List(&spec.Partitions)), "--partition"),
		getopt.New("-o --out=PATH", pbsPath(&spec.Stdout, "%x.o%j"), "--output"),
		getopt.New("-e --error=PATH", pbsPath(&spec.Stderr, "%x.e%j"), "--error"),
		getopt.New("-d --workdir=DIR", getopt.Bytes(&spec.WorkDir), "--chdir"),
		getopt.New("-J --job_array=INDEXES", r.checked("array", r.job.SetArray), "--array"),
		getopt.New("-t --array=INDEXES", r.checked("array", r.job.SetArray), "--array"),
		getopt.New("-h --hold", getopt.Flag(&o.Hold), "--hold"),
		getopt.New("-a --start_time=WHEN", getopt.Parsed(&o.Begin, parsePBSTime), "--begin"),
		getopt.New("-l --resource_list=LIST", r.pbsResources, "nodes, select, walltime, mem, pmem, ncpus, ngpus, procs"),
		getopt.New("-m --mail_options=abe", r.checked("mail-type", r.pbsMail), "--mail-type"),
		getopt.New("-M --mail_user_list=ADDRESS", r.checked("mail-user", getopt.Text(&spec.MailUser)), "--mail-user"),
		getopt.New("-p --priority=N", r.pbsPriority, "--nice, for a priority below 0"),
		getopt.New("-r --rerunable=y|n", r.pbsRerunable, "--no-requeue"),
		getopt.New("-v --variable_list=LIST", r.checked("export", getopt.Parsed(&o.Export, parsePBSVariables)), "--export"),
		getopt.New("-W --attributes=depend=LIST", r.pbsAttributes, "--dependency"),
		getopt.New("-V --all_env", nothing, "nothing: the environment is passed on anyway"),
		getopt.New("-j --join=oe", nothing, "nothing: the streams are joined unless -e is given"),
		getopt.New("-k --keep=oe", nothing, "nothing: output is written in place"),
		getopt.New("-S --shell=PATH", nothing, "nothing: the #! line names the shell"),
		getopt.New("-c --checkpoint=WHEN", nothing, "nothing"),
		getopt.New("-z --no_std", getopt.Flag(&r.quiet), "--quiet"),
	}
}

// pbsPath reads [HOST:]PATH. If the path is a directory, the file in it is named by the pattern.
func pbsPath(target *[]byte, pattern string) getopt.Setter {
	return getopt.Parsed(target, func(value string) ([]byte, error) {
		if _, path, found := strings.Cut(value, ":"); found {
			value = path
		}
		if strings.HasSuffix(value, "/") {
			value += pattern
		}
		return joboptions.ParseStream(value)
	})
}

func (r *foreignReader) pbsResources(list string) error {
	res := &r.options.Resources
	for item := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(item, "=")
		switch name {
		case "mem":
			r.check("mem", r.job.Memory(request.PerNode)(value))
		case "pmem":
			r.check("mem-per-cpu", r.job.Memory(request.PerCPU)(value))
		case "ncpus":
			r.setCount("mincpus", &res.MinCpusPerNode, value)
		case "procs":
			r.setCount("ntasks", &res.Tasks, value)
		case "ngpus":
			r.check("gpus", getopt.Parsed(&r.options.GPUs, notation.ParseGPUs)(value))
		case "walltime":
			if !strings.Contains(value, ":") {
				value = "0:" + value // a bare number is seconds in PBS, and minutes in Slurm
			}
			r.setTimeLimit(value)
		case "nodes", "select":
			if err := r.pbsChunk(value); err != nil {
				return err
			}
		case "place":
			res.Exclusive = res.Exclusive || strings.Contains(value, "excl")
		case "vmem", "pvmem", "cput":
		default:
			return fmt.Errorf("the resource %.40q is not supported", name)
		}
	}
	return nil
}

// pbsChunk reads a count of nodes or a node's name, and then the features and resources of each node.
func (r *foreignReader) pbsChunk(chunk string) error {
	if strings.Contains(chunk, "+") {
		return errors.New("a job's nodes must all be alike")
	}
	res := &r.options.Resources
	parts := strings.Split(chunk, ":")
	if _, err := strconv.Atoi(parts[0]); err == nil {
		r.check("nodes", r.job.SetNodes(parts[0]))
	} else {
		r.check("nodelist", r.setRequiredNodes(parts[0]))
	}
	var features []string
	for _, part := range parts[1:] {
		name, value, sized := strings.Cut(part, "=")
		if !sized {
			features = append(features, name)
			r.check("constraint", getopt.Text(&res.Constraint)(strings.Join(features, "&")))
			continue
		}
		switch name {
		case "ppn", "mpiprocs":
			r.setCount("ntasks-per-node", &res.TasksPerNode, value)
		case "ompthreads":
			r.setCount("cpus-per-task", &res.CpusPerTask, value)
		case "ncpus":
			r.setCount("mincpus", &res.MinCpusPerNode, value)
		case "mem":
			r.check("mem", r.job.Memory(request.PerNode)(value))
		case "gpus", "ngpus":
			r.check("gpus-per-node", getopt.Parsed(&r.options.GPUsPerNode, notation.ParseGPUs)(value))
		default:
			return fmt.Errorf("the resource %.40q is not supported", name)
		}
	}
	return nil
}

func (r *foreignReader) pbsMail(letters string) error {
	types := strings.NewReplacer("a", "FAIL,", "b", "BEGIN,", "e", "END,", "n", "NONE,").Replace(letters)
	return r.job.AddMailTypes(strings.TrimSuffix(types, ","))
}

// pbsPriority turns a priority below zero into a nice value. A user cannot raise a job's priority.
func (r *foreignReader) pbsPriority(value string) error {
	priority, err := strconv.Atoi(value)
	if err != nil {
		return errors.Unwrap(err)
	}
	if priority < 0 {
		r.check("nice", getopt.Parsed(&r.options.Spec.Nice, notation.ParseNice)(strings.TrimLeft(value, "-0")))
	}
	return nil
}

func (r *foreignReader) pbsRerunable(value string) error {
	if strings.EqualFold(value, "n") {
		r.options.Spec.NoRequeue = true
	} else if strings.EqualFold(value, "y") {
		r.options.Spec.Requeue = true
	}
	return nil
}

func (r *foreignReader) pbsAttributes(value string) error {
	conditions, found := strings.CutPrefix(value, "depend=")
	if !found {
		return errors.New("only depend= is supported")
	}
	r.check("dependency", r.job.SetDependencies(conditions))
	return nil
}

// parsePBSVariables reads variables that are added to the whole environment.
func parsePBSVariables(list string) (request.Export, error) {
	return request.ParseExport("ALL," + list)
}

// parsePBSTime reads [[[CC]YY]MMDD]hhmm[.SS], and drops the seconds.
func parsePBSTime(value string) (*notation.Moment, error) {
	digits, _, _ := strings.Cut(value, ".")
	for layout, kind := range map[string]notation.MomentKind{
		"1504": notation.NextTimeOfDay, "01021504": notation.NextDayOfYear, "0601021504": notation.OnDate, "200601021504": notation.OnDate,
	} {
		if wall, err := time.Parse(layout, digits); err == nil && len(layout) == len(digits) {
			return &notation.Moment{Kind: kind, Wall: wall}, nil
		}
	}
	return nil, fmt.Errorf("%.40q is not [[[CC]YY]MMDD]hhmm", value)
}
