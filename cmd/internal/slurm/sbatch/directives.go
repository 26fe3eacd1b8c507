package sbatch

import (
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
)

// A directive is a line of a script that holds options.
type directive struct {
	number int
	marker string // #SBATCH, #PBS or #BSUB
	text   string // what follows it
}

// header holds the directives of a script: its own, which are #SBATCH lines, and the foreign ones of PBS and LSF. As
// in Slurm, foreign ones may come after a command.
type header struct {
	own, foreign []directive
	misplaced    int // the first #SBATCH line that is indented or follows a command
}

func readHeader(text string) header {
	var h header
	number, inBody := 0, false
	for line := range strings.Lines(text) {
		number++
		trimmed := strings.TrimSpace(line)
		options, ours := strings.CutPrefix(trimmed, "#SBATCH")
		word := line[:max(strings.IndexAny(line, " \t"), 0)]
		if word == "#SLURM" {
			options, ours = trimmed[len(word):], true
		}
		switch {
		case ours && !inBody && line[0] == '#':
			h.own = append(h.own, directive{number, "#SBATCH", options})
		case ours && h.misplaced == 0:
			h.misplaced = number
		case word == "#PBS" || word == "#BSUB":
			h.foreign = append(h.foreign, directive{number, word, trimmed[len(word):]})
		case trimmed != "" && trimmed[0] != '#':
			inBody = true
		}
	}
	return h
}

// applyDirectives applies the #PBS and #BSUB lines and then the #SBATCH lines, so that #SBATCH wins. An #SBATCH line
// may hold --ignore-pbs, so the #SBATCH lines are also read once beforehand.
func (s *command) applyDirectives(script *script) error {
	h := readHeader(string(script.text))
	apply := func(directives []directive) error {
		for _, d := range directives {
			if err := s.applyDirective(d); err != nil {
				return &console.PlaceError{Place: fmt.Sprintf("%s, line %d%s", script.source, d.number, getopt.Lookalike(d.text)), Err: err}
			}
		}
		return nil
	}
	if h.misplaced > 0 {
		s.Hintf("warning: %s, line %d: #SBATCH is ignored when it is indented or follows a command", script.source, h.misplaced)
	}
	if err := apply(h.own); err != nil || s.ignorePBS || len(h.foreign) == 0 {
		return err
	}
	s.job.Reset()
	if err := apply(h.foreign); err != nil {
		return err
	}
	s.job.DemoteMemory()
	return apply(h.own)
}

func (s *command) applyDirective(d directive) error {
	words, open := getopt.SplitWords(d.text)
	if open != 0 {
		return console.Exit(1, fmt.Sprintf("sbatch: fatal: Unmatched `%c` in [%s]", open, d.text))
	}
	if d.marker != "#SBATCH" {
		return s.applyForeign(d.marker, words)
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
