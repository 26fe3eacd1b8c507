package scrontab

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	marker = "#SCRON"
	blanks = " \t"
	// longestName bounds the name that a job gets from its command, in bytes.
	longestName = 200
)

// refusedOptions are those of sbatch that an entry does not take.
func refusedOptions() getopt.Table {
	const noSubmitter = "no command waits for the submission"
	return getopt.Table{
		getopt.Refuse("-a --array=INDEXES", "an entry is one job; its command can submit an array"),
		getopt.Refuse("-b --begin=TIME", "the schedule says when each run begins"),
		getopt.Refuse("--deadline=TIME", "the later runs would miss it"),
		getopt.Refuse("-H --hold", "comment the entry out, or use scontrol hold on its job"),
		getopt.Refuse("-M --clusters=LIST", "a table belongs to the cluster that it is set in"),
		getopt.Refuse("--wrap=COMMAND", "the command follows the schedule"),
		getopt.Refuse("--export-file=FILE", "use --export"),
		getopt.Refuse("-W --wait", noSubmitter),
		getopt.Refuse("--parsable", noSubmitter),
		getopt.Refuse("--test-only", "try the options with sbatch --test-only"),
	}
}

func refusedTopic() console.Topic {
	topic := console.Topic{Title: "Options of sbatch that #SCRON refuses", Columns: []string{"Refused after #SCRON", "Reason or alternative"}}
	for _, option := range refusedOptions() {
		topic.Rows = append(topic.Rows, []string{option.Synopsis(), option.Help})
	}
	return topic
}

// parser reads a table line by line.
type parser struct {
	*console.Console
	job       *joboptions.Parser
	options   getopt.Table
	origin    request.Origin
	variables variables

	lines      []uint32 // of the entry that is being read
	propagates bool     // its options ask for the submitter's resource limits
	entries    []*rpc.CronEntry
}

// parse returns the entries of a table whose jobs start in this directory.
func (s *command) parse(source, text, home string) ([]*rpc.CronEntry, error) {
	p, err := newParser(s.Console, home)
	if err != nil {
		return nil, err
	}
	var number uint32
	for line := range strings.Lines(text) {
		number++
		if err := p.readLine(number, strings.Trim(line, blanks+"\n")); err != nil {
			return nil, &console.PlaceError{Place: fmt.Sprintf("%s, line %d%s", source, number, getopt.Lookalike(line)), Err: err}
		}
	}
	if len(p.lines) > 0 {
		s.Notef("warning: %s, line %d: no entry follows this %s", source, p.lines[0], marker)
	}
	for _, name := range p.variables.mistaken() {
		s.Notef("warning: %s sets %s, which has no effect: a variable is only put into the commands that name it", source, name)
	}
	return p.entries, nil
}

func newParser(c *console.Console, home string) (*parser, error) {
	origin, err := c.Origin(rpc.Dialect_DIALECT_UNSPECIFIED)
	if err != nil {
		return nil, err
	}
	p := &parser{Console: c, job: joboptions.NewParser(c), origin: *origin, variables: variables{}, options: refusedOptions()}
	p.origin.Directory, p.origin.CommandLine, p.origin.Environment = home, []string{c.Name}, nil
	if socket, set := c.LookupEnv("QUORATE_SOCKET"); set {
		p.origin.Environment = []string{"QUORATE_SOCKET=" + socket}
	}
	for _, option := range p.job.SbatchOptions() {
		if !slices.ContainsFunc(p.options, func(o getopt.Option) bool { return o.Long[0] == option.Long[0] }) {
			p.options = append(p.options, option)
		}
	}
	return p, nil
}

func (p *parser) readLine(number uint32, line string) error {
	options, marked := strings.CutPrefix(line, marker)
	switch {
	case strings.ContainsAny(line, "\x00\r"):
		return errors.New("the line holds a NUL or a carriage return")
	case marked && (options == "" || strings.ContainsAny(options[:1], blanks+"-")):
		p.lines = append(p.lines, number)
		return p.applyOptions(options)
	case line == "" || line[0] == '#':
		return nil
	case line[0] == '*' || line[0] == '@' || line[0] >= '0' && line[0] <= '9':
		p.lines = append(p.lines, number)
		return p.addEntry(line)
	}
	return p.variables.define(line)
}

func (p *parser) applyOptions(text string) error {
	words, open := getopt.SplitWords(text)
	if open != 0 {
		return fmt.Errorf("a %c is not closed", open)
	}
	line, err := p.options.Scan(words, true)
	if err != nil {
		return err
	}
	if len(line.Operands) > 0 {
		return fmt.Errorf("%.40q is no option", line.Operands[0])
	}
	p.propagates = p.propagates || joboptions.Gives(line.Uses, "propagate")
	return getopt.Apply(line.Uses)
}

func (p *parser) addEntry(line string) error {
	if len(p.entries) == limits.CronEntries {
		return fmt.Errorf("a crontab may have at most %d entries", limits.CronEntries)
	}
	schedule, text := cutSchedule(line)
	text, err := p.variables.expand(text)
	if err != nil {
		return err
	}
	program, _ := cutWord(text)
	if program == "" {
		return errors.New("an entry is five fields or a word such as @daily, and then a command")
	}
	o, origin := &p.job.Options, p.origin
	o.DefaultName = console.Printable(program[:min(len(program), longestName)])
	o.Script = request.Script{Path: o.DefaultName, Text: []byte("#!/bin/sh\n# This job was submitted through scrontab.\n" + text + "\n")}
	o.Spec.LoginEnvironment = o.Spec.LoginEnvironment || o.Export.Base != request.EmptyEnvironment
	if !p.propagates {
		origin.Limits = nil
	}
	job, err := p.job.BuildFrom(&origin)
	if err != nil {
		return err
	}
	p.entries = append(p.entries, &rpc.CronEntry{
		Lines: p.lines, Schedule: strings.ToValidUTF8(schedule, "?"), Spec: job.GetSpec(), Script: job.GetScript(), Environment: job.GetEnvironment(),
	})
	p.job.Reset()
	p.lines, p.propagates = nil, false
	return nil
}

// cutSchedule returns an entry's schedule, with one space between its fields, and its command.
func cutSchedule(line string) (schedule, command string) {
	fields := make([]string, 5)
	if line[0] == '@' {
		fields = fields[:1]
	}
	for i := range fields {
		fields[i], line = cutWord(line)
	}
	return strings.Join(fields, " "), line
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimLeft(text, blanks)
	end := strings.IndexAny(text+" ", blanks)
	return text[:end], strings.TrimLeft(text[end:], blanks)
}
