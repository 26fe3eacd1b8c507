package sbatch

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/quorate/quorate/cmd/internal/slurm/console"
	"github.com/quorate/quorate/cmd/internal/slurm/getopt"
)

// A directive is a line of a script that holds options.
type directive struct {
	number int
	text   string // what follows #SBATCH
}

// header is what the comments at the top of a script say.
type header struct {
	directives []directive
	foreign    int // the first line that is meant for PBS or LSF
	misplaced  int // the first #SBATCH line that is indented or follows a command
}

func readHeader(text string) header {
	var h header
	number, inBody := 0, false
	for line := range strings.Lines(text) {
		number++
		trimmed := strings.TrimSpace(line)
		options, ours := strings.CutPrefix(trimmed, "#SBATCH")
		if strings.HasPrefix(trimmed, "#SLURM ") {
			options, ours = trimmed[len("#SLURM"):], true
		}
		switch {
		case ours && !inBody && line[0] == '#':
			h.directives = append(h.directives, directive{number, options})
		case ours && h.misplaced == 0:
			h.misplaced = number
		case !inBody && h.foreign == 0 && (strings.HasPrefix(line, "#PBS") || strings.HasPrefix(line, "#BSUB")):
			h.foreign = number
		case trimmed != "" && trimmed[0] != '#':
			inBody = true
		}
	}
	return h
}

func (s *command) applyDirectives(script *script) error {
	h := readHeader(string(script.text))
	for _, d := range h.directives {
		if err := s.applyDirective(d); err != nil {
			return &console.PlaceError{Place: fmt.Sprintf("%s, line %d%s", script.source, d.number, lookalike(d.text)), Err: err}
		}
	}
	if h.misplaced > 0 {
		s.Hintf("warning: %s, line %d: #SBATCH is ignored when it is indented or follows a command", script.source, h.misplaced)
	}
	if h.foreign > 0 && !s.ignorePBS {
		complaint := fmt.Sprintf("%s, line %d: #PBS and #BSUB lines are not read", script.source, h.foreign)
		if len(h.directives) == 0 {
			return s.Fail(1, complaint, "write them as #SBATCH lines, or pass --ignore-pbs")
		}
		s.Hintf("warning: %s", complaint)
	}
	return nil
}

func (s *command) applyDirective(d directive) error {
	words, open := splitWords(d.text)
	if open != 0 {
		return console.Exit(1, fmt.Sprintf("sbatch: fatal: Unmatched `%c` in [%s]", open, d.text))
	}
	line, err := s.options.Scan(words, true)
	switch {
	case err != nil:
		return err
	case len(line.Operands) == 0:
		return getopt.Apply(line.Uses)
	case strings.EqualFold(line.Operands[0], "hetjob"), strings.EqualFold(line.Operands[0], "packjob"):
		return s.Fail(badUsage, "heterogeneous jobs are not supported")
	}
	return s.Fail(badUsage, "Invalid directive found in batch script: "+line.Operands[0])
}

// splitWords splits a directive at white space outside quotes, up to a comment. A backslash protects
// any character but white space. It also returns a quote that was left open.
func splitWords(text string) (words []string, open byte) {
	var word []byte
	inWord, escaped := false, false
	for _, c := range []byte(text) {
		switch {
		case open == 0 && (c == ' ' || c == '\t' || c == '\r' || c == '#' && !escaped):
			if inWord {
				words = append(words, string(word))
			}
			if c == '#' {
				return words, 0
			}
			word, inWord, escaped = word[:0], false, false
		case !escaped && c == '\\':
			escaped = true
		case !escaped && open != 0 && c == open:
			open = 0
		case !escaped && open == 0 && (c == '"' || c == '\''):
			open, inWord = c, true
		default:
			word, inWord, escaped = append(word, c), true, false
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, open
}

// lookalike points out a dash, space or quote from a word processor, which the eye takes for ASCII.
func lookalike(text string) string {
	for _, r := range text {
		if r > unicode.MaxASCII && unicode.In(r, unicode.Pd, unicode.Zs, unicode.Pi, unicode.Pf, unicode.Cf, unicode.Sm) {
			return fmt.Sprintf(", which holds the character %U where plain ASCII may be meant", r)
		}
	}
	return ""
}
