package sbatch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
)

// A translator turns the directives of PBS and LSF into sbatch's options.
type translator struct{ options []string }

func (t *translator) emit(option, value string) { t.options = append(t.options, "--"+option+"="+value) }

// as returns a Setter that passes the value on to one of sbatch's options.
func (t *translator) as(option string) getopt.Setter {
	return func(value string) error { t.emit(option, value); return nil }
}

// flag returns a Setter that stands for these of sbatch's options, whatever its value.
func (t *translator) flag(options ...string) getopt.Setter {
	return func(string) error { t.options = append(t.options, options...); return nil }
}

func (t *translator) pbs() getopt.Table {
	// A path may have a host before it, and may be a directory.
	path := func(option, suffix string) getopt.Setter {
		return func(value string) error {
			if _, rest, found := strings.Cut(value, ":"); found {
				value = rest
			}
			if strings.HasSuffix(value, "/") {
				value += "%x." + suffix + "%j"
			}
			return t.as(option)(value)
		}
	}
	return getopt.Table{
		getopt.New("-N --job_name=NAME", t.as("job-name"), "--job-name"),
		getopt.New("-A --account=NAME", t.as("account"), "--account"),
		getopt.New("-q --destination=QUEUE", t.as("partition"), "--partition"),
		getopt.New("-o --out=PATH", path("output", "o"), "--output"),
		getopt.New("-e --error=PATH", path("error", "e"), "--error"),
		getopt.New("-d --workdir=DIR", t.as("chdir"), "--chdir"),
		getopt.New("-J --job_array=INDEXES", t.as("array"), "--array"),
		getopt.New("-t --array=INDEXES", t.as("array"), "--array"),
		getopt.New("-h --hold", t.flag("--hold"), "--hold"),
		getopt.New("-a --start_time=WHEN", t.pbsTime, "--begin"),
		getopt.New("-l --resource_list=LIST", t.pbsResources, "nodes, select, walltime, mem, pmem, ncpus, ngpus, procs"),
		getopt.New("-m --mail_options=abe", t.pbsMail, "--mail-type"),
		getopt.New("-M --mail_user_list=ADDRESS", t.as("mail-user"), "--mail-user"),
		getopt.New("-p --priority=N", t.pbsPriority, "--nice, for a priority below 0"),
		getopt.New("-r --rerunable=y|n", func(value string) error {
			if strings.EqualFold(value, "n") {
				return t.flag("--no-requeue")("")
			}
			return nil
		}, "--no-requeue"),
		getopt.New("-v --variable_list=LIST", func(value string) error { return t.as("export")("ALL," + value) }, "--export"),
		getopt.New("-W --attributes=depend=LIST", t.pbsAttributes, "--dependency"),
		getopt.New("-V --all_env", t.flag(), "nothing: the environment is passed on anyway"),
		getopt.New("-j --join=oe", t.flag(), "nothing: the streams are joined unless -e is given"),
		getopt.New("-k --keep=oe", t.flag(), "nothing: output is written in place"),
		getopt.New("-S --shell=PATH", t.flag(), "nothing: the #! line names the shell"),
		getopt.New("-c --checkpoint=WHEN", t.flag(), "nothing"),
		getopt.New("-z --no_std", t.flag("--quiet"), "--quiet"),
	}
}

func (t *translator) pbsResources(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(item, "=")
		option := map[string]string{"mem": "mem", "pmem": "mem-per-cpu", "ncpus": "mincpus", "ngpus": "gpus", "procs": "ntasks"}[name]
		switch {
		case option != "":
			t.emit(option, value)
		case name == "walltime" && !strings.Contains(value, ":"):
			t.emit("time", "0:"+value)
		case name == "walltime":
			t.emit("time", value)
		case name == "nodes" || name == "select":
			if err := t.pbsChunk(value); err != nil {
				return err
			}
		case name == "place" && strings.Contains(value, "excl"):
			t.options = append(t.options, "--exclusive")
		case name != "place" && name != "vmem" && name != "pvmem" && name != "cput":
			return fmt.Errorf("the resource %.40q is not supported", name)
		}
	}
	return nil
}

// pbsChunk reads a count of nodes or a node's name, and then what each has.
func (t *translator) pbsChunk(chunk string) error {
	if strings.Contains(chunk, "+") {
		return errors.New("a job's nodes must all be alike")
	}
	parts := strings.Split(chunk, ":")
	if _, err := strconv.Atoi(parts[0]); err == nil {
		t.emit("nodes", parts[0])
	} else {
		t.emit("nodelist", parts[0])
	}
	var features []string
	for _, part := range parts[1:] {
		name, value, sized := strings.Cut(part, "=")
		option := map[string]string{
			"ppn": "ntasks-per-node", "mpiprocs": "ntasks-per-node", "ompthreads": "cpus-per-task", "ncpus": "mincpus",
			"mem": "mem", "gpus": "gpus-per-node", "ngpus": "gpus-per-node",
		}[name]
		switch {
		case !sized:
			features = append(features, name)
			t.emit("constraint", strings.Join(features, "&"))
		case option == "":
			return fmt.Errorf("the resource %.40q is not supported", name)
		default:
			t.emit(option, value)
		}
	}
	return nil
}

func (t *translator) pbsMail(letters string) error {
	types := strings.NewReplacer("a", "FAIL,", "b", "BEGIN,", "e", "END,", "n", "NONE,").Replace(letters)
	return t.as("mail-type")(strings.TrimSuffix(types, ","))
}

func (t *translator) pbsPriority(value string) error {
	n, err := strconv.Atoi(value)
	if n < 0 {
		t.emit("nice", strconv.Itoa(-n))
	}
	return errors.Unwrap(err)
}

// pbsTime reads [[[CC]YY]MMDD]hhmm[.SS].
func (t *translator) pbsTime(value string) error {
	digits, _, _ := strings.Cut(value, ".")
	for from, to := range map[string]string{"1504": "15:04", "01021504": "01/02-15:04", "0601021504": "2006-01-02T15:04", "200601021504": "2006-01-02T15:04"} {
		if when, err := time.Parse(from, digits); err == nil && len(from) == len(digits) {
			return t.as("begin")(when.Format(to))
		}
	}
	return fmt.Errorf("%.40q is not [[[CC]YY]MMDD]hhmm", value)
}

func (t *translator) pbsAttributes(value string) error {
	conditions, found := strings.CutPrefix(value, "depend=")
	if !found {
		return errors.New("only depend= is supported")
	}
	return t.as("dependency")(conditions)
}

func (t *translator) lsf() getopt.Table {
	path := func(option string) getopt.Setter {
		return func(value string) error { return t.as(option)(strings.ReplaceAll(value, "%I", "%a")) }
	}
	return getopt.Table{
		getopt.New("-J --job_name=NAME", func(value string) error {
			if name, indexes, isArray := strings.Cut(value, "["); isArray {
				value = name
				t.emit("array", strings.Replace(indexes, "]", "", 1))
			}
			return t.as("job-name")(value)
		}, "--job-name, and --array for NAME[INDEXES]"),
		getopt.New("-P --project=NAME", t.as("account"), "--account"),
		getopt.New("-q --queue=QUEUE", t.as("partition"), "--partition"),
		getopt.New("-o --output=PATH", path("output"), "--output"),
		getopt.New("-e --error=PATH", path("error"), "--error"),
		getopt.New("-n --tasks=N", t.as("ntasks"), "--ntasks"),
		getopt.New("-m --hosts=HOSTS", t.as("nodelist"), "--nodelist"),
		getopt.New("-M --memory=SIZE", t.as("mem-per-cpu"), "--mem-per-cpu"),
		getopt.New("-x --exclusive", t.flag("--exclusive"), "--exclusive"),
		getopt.New("-W --time=[HOURS:]MINUTES", func(value string) error {
			if strings.Contains(value, ":") {
				value += ":00"
			}
			return t.as("time")(value)
		}, "--time"),
	}
}

func foreignTopic() console.Topic {
	topic := console.Topic{Title: "Directives of PBS and LSF", Columns: []string{"Directive", "Stands for"}}
	var t translator
	for i, table := range []getopt.Table{t.pbs(), t.lsf()} {
		for _, o := range table {
			topic.Rows = append(topic.Rows, []string{strings.TrimSpace(fmt.Sprintf("%s -%c %s", [...]string{"#PBS", "#BSUB"}[i], o.Short, o.Value)), o.Help})
		}
	}
	return topic
}

// translate returns the options of sbatch that the words of a #PBS or #BSUB line stand for.
func translate(marker string, words []string) ([]string, error) {
	var t translator
	table := t.pbs()
	if marker == "#BSUB" {
		table = t.lsf()
	}
	line, err := table.Scan(words, true)
	if err == nil && len(line.Operands) > 0 {
		err = fmt.Errorf("%.40q is not an option", line.Operands[0])
	}
	if err == nil {
		err = getopt.Apply(line.Uses)
	}
	if use, ok := errors.AsType[*getopt.UseError](err); ok {
		err = fmt.Errorf("-%c: %w", use.Use.Option.Short, use.Err)
	}
	return t.options, err
}
