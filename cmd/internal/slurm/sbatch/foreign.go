package sbatch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc"
)

// A foreignReader reads one #PBS or #BSUB line into the job's options. Its tables are in pbs.go and lsf.go.
//
// A line can be wrong in two ways. If it asks for something that has no counterpart here, a Setter returns an error,
// and the user is told of --ignore-pbs. If only a value is invalid, the Setter passes the error to check, and it is
// reported as it would be for the option of sbatch that the directive stands for.
type foreignReader struct {
	*command
	options *request.Options
	invalid error // the first invalid value
}

func (s *command) newForeignReader() *foreignReader {
	return &foreignReader{command: s, options: &s.job.Options}
}

// applyForeign applies the words of a #PBS or #BSUB line.
func (s *command) applyForeign(marker string, words []string) error {
	r := s.newForeignReader()
	table := r.pbs()
	if marker == "#BSUB" {
		table = r.lsf()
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
	if err != nil {
		return s.Fail(badUsage, marker+": "+err.Error(), "--ignore-pbs passes over such lines")
	}
	return r.invalid
}

// check records an invalid value, unless err is nil. The message names the given option of sbatch.
func (r *foreignReader) check(option string, err error) {
	if err == nil || r.invalid != nil {
		return
	}
	r.invalid = err
	if _, worded := errors.AsType[*console.ExitError](err); !worded && rpc.FailureOf(err) == nil {
		r.invalid = r.Fail(badUsage, "Invalid --"+option+" specification", err.Error())
	}
}

// checked returns a Setter that passes the errors of set to check.
func (r *foreignReader) checked(option string, set getopt.Setter) getopt.Setter {
	return func(value string) error {
		r.check(option, set(value))
		return nil
	}
}

func (r *foreignReader) setCount(option string, target *uint32, value string) {
	r.check(option, r.job.SetCount(option, target, value))
}

func (r *foreignReader) setTimeLimit(value string) {
	limit, err := joboptions.ParseLimit(value)
	r.options.Resources.TimeLimit = limit
	r.check("time", err)
}

func (r *foreignReader) setRequiredNodes(value string) error {
	return getopt.Parsed(&r.options.Resources.RequiredNodes, r.job.ParseHosts)(value)
}

func (s *command) foreignTopic() console.Topic {
	topic := console.Topic{Title: "Directives of PBS and LSF", Columns: []string{"Directive", "Stands for"}}
	add := func(marker string, table getopt.Table) {
		for _, o := range table {
			topic.Rows = append(topic.Rows, []string{strings.TrimSpace(fmt.Sprintf("%s -%c %s", marker, o.Short, o.Value)), o.Help})
		}
	}
	r := s.newForeignReader()
	add("#PBS", r.pbs())
	add("#BSUB", r.lsf())
	return topic
}
