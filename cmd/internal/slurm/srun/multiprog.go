package srun

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// programFile is the file of --multi-prog.
type programFile struct {
	name     string
	programs []*peer.TaskProgram // one for each line; that for * has no ranks
	named    []namedRanks        // in order of rank, and apart
}

// namedRanks is one item of a line's list of ranks.
type namedRanks struct {
	first, last uint32
	line        int
}

// readPrograms reads the file that the command names. A step that has no number of tasks from elsewhere gets the file's.
func (s *command) readPrograms() error {
	if !s.multiProg {
		return nil
	}
	file, err := s.Files.Open(s.program[0])
	if err != nil {
		return fmt.Errorf("--multi-prog: %w", err)
	}
	defer file.Close()
	s.programs, err = parsePrograms(s.program[0], file, s.program[1:])
	if err != nil {
		return err
	}
	asked, job := &s.job.Options.Resources, s.variablesOfJob()
	counted := asked.Tasks|asked.TasksPerNode|s.job.Options.TasksPerGPU|job.count("SLURM_NTASKS") != 0
	nodes := cmp.Or(asked.MinNodes, job.count("SLURM_JOB_NUM_NODES"))
	if least := s.programs.leastTasks(); !counted && (least > nodes || !s.programs.hasRest()) {
		asked.Tasks = least
	}
	if asked.Tasks > 0 {
		return s.programs.check(int(asked.Tasks))
	}
	return nil
}

// parsePrograms reads lines of RANKS PROGRAM [ARGUMENTS...], and adds some arguments to each.
func parsePrograms(name string, file io.Reader, arguments []string) (*programFile, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limits.ProgramFile+1))
	if err != nil {
		return nil, fmt.Errorf("--multi-prog: %w", err)
	}
	if len(text) > limits.ProgramFile || slices.Contains(text, 0) {
		return nil, fmt.Errorf("%s is not a text of at most %d MiB; with --multi-prog, the command is a file of ranks and programs", name, limits.ProgramFile>>20)
	}
	f := &programFile{name: name}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for next := 0; next < len(lines); {
		number := next + 1
		var line string
		line, next = joinContinued(lines, next)
		if err := f.add(line, number); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if len(f.programs) == 0 {
		return nil, fmt.Errorf("%s names no program", name)
	}
	if size := len(strings.Join(arguments, " ")) * len(f.programs); size > limits.ProgramFile {
		return nil, fmt.Errorf("%s: the arguments that are added to its %d programs come to more than %d MiB", name, len(f.programs), limits.ProgramFile>>20)
	}
	for _, program := range f.programs {
		for _, argument := range arguments {
			program.Command = append(program.Command, []byte(strings.ReplaceAll(argument, "%", "%%")))
		}
	}
	return f, f.checkApart()
}

// joinContinued returns the line at an index together with those that backslashes continue it on, and the index after them. A comment is empty.
func joinContinued(lines []string, at int) (line string, next int) {
	if strings.HasPrefix(strings.TrimSpace(lines[at]), "#") {
		return "", at + 1
	}
	var joined strings.Builder
	for ; at < len(lines); at++ {
		piece := strings.TrimRight(lines[at], " \t")
		if backslashes := len(piece) - len(strings.TrimRight(piece, `\`)); backslashes%2 == 0 {
			joined.WriteString(piece)
			break
		}
		joined.WriteString(piece[:len(piece)-1])
	}
	return joined.String(), at + 1
}

func (f *programFile) add(line string, number int) error {
	words, err := splitWords(line)
	switch {
	case err != nil || len(words) == 0:
		return err
	case f.hasRest():
		return errors.New("the line for * must be the last")
	}
	program := &peer.TaskProgram{Command: words[1:]}
	if list := string(words[0]); list != "*" {
		for item := range strings.SplitSeq(list, ",") {
			ranks, valid := parseRanks(item)
			if !valid {
				return fmt.Errorf("%.40q is not a list of ranks such as 0,2-5, nor *", list)
			}
			program.Ranks, f.named = append(program.Ranks, ranks), append(f.named, namedRanks{ranks.First, ranks.Last, number})
		}
	}
	if len(words) == 1 || len(words[1]) == 0 {
		return errors.New("the ranks are followed by no program")
	}
	f.programs = append(f.programs, program)
	return nil
}

func parseRanks(item string) (ranks *rpc.TaskRange, valid bool) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 32)
	last, lastErr := strconv.ParseUint(to, 10, 32)
	return &rpc.TaskRange{First: uint32(first), Last: uint32(last)}, firstErr == nil && lastErr == nil && first <= last && last < limits.Count
}

// splitWords splits a line at blanks, into the words of a peer.TaskProgram. A backslash makes the next character plain, and single quotes
// all between them. Double quotes are plain themselves, as in Slurm.
func splitWords(line string) (words [][]byte, err error) {
	var word []byte // nil between words
	plain := func(text string) { word = append(word, strings.ReplaceAll(text, "%", "%%")...) }
	for i := 0; i < len(line); i++ {
		if line[i] == ' ' || line[i] == '\t' {
			if word != nil {
				words, word = append(words, word), nil
			}
			continue
		}
		if word == nil {
			word = []byte{}
		}
		switch rest := line[i:]; {
		case rest[0] == '\'':
			quoted, _, closed := strings.Cut(rest[1:], "'")
			if !closed {
				return nil, errors.New("a quote is not closed")
			}
			plain(quoted)
			i += len(quoted) + 1
		case rest[0] == '\\' && len(rest) > 1:
			plain(rest[1:2])
			i++
		case strings.HasPrefix(rest, "%t") || strings.HasPrefix(rest, "%o"):
			word = append(word, rest[:2]...)
			i++
		default:
			plain(rest[:1])
		}
	}
	if word != nil {
		words = append(words, word)
	}
	return words, nil
}

// checkApart sorts the ranks, and refuses one that is named twice.
func (f *programFile) checkApart() error {
	slices.SortStableFunc(f.named, func(a, b namedRanks) int { return cmp.Compare(a.first, b.first) })
	for i := 1; i < len(f.named); i++ {
		if a, b := f.named[i-1], f.named[i]; b.first <= a.last {
			return fmt.Errorf("%s:%d: task %d has a program already, on line %d", f.name, max(a.line, b.line), b.first, min(a.line, b.line))
		}
	}
	return nil
}

// hasRest reports whether the last line is for *.
func (f *programFile) hasRest() bool {
	return len(f.programs) > 0 && len(f.programs[len(f.programs)-1].GetRanks()) == 0
}

// leastTasks returns the fewest tasks that include each rank which the file names.
func (f *programFile) leastTasks() uint32 {
	if len(f.named) == 0 {
		return 0
	}
	return f.named[len(f.named)-1].last + 1
}

// check refuses a file that does not give each of so many tasks a program, or that names others.
func (f *programFile) check(tasks int) error {
	if int(f.leastTasks()) > tasks {
		highest := f.named[len(f.named)-1]
		return fmt.Errorf("%s:%d: there is no task %d, since the step has %d", f.name, highest.line, highest.last, tasks)
	}
	covered := uint32(0)
	for _, ranks := range f.named {
		if ranks.first == covered {
			covered = ranks.last + 1
		}
	}
	if int(covered) < tasks && !f.hasRest() {
		return fmt.Errorf("%s has no program for task %d of the step's %d; a last line for * would cover all the others", f.name, covered, tasks)
	}
	return nil
}

// forStep returns the programs of a step of so many tasks.
func (f *programFile) forStep(tasks int) []*peer.TaskProgram {
	programs := slices.Clone(f.programs)
	if last := len(programs) - 1; f.hasRest() {
		programs[last] = &peer.TaskProgram{Ranks: []*rpc.TaskRange{{Last: uint32(tasks - 1)}}, Command: programs[last].GetCommand()}
	}
	return programs
}
