package prolog

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// longestLine is the longest variable that Linux passes to a program.
	longestLine = 128 << 10
	// mostExported bounds the bytes of all of a prolog's export lines.
	mostExported = 2 << 20
	// longestQuote is how much of a line is kept for an error message.
	longestQuote = 600
)

// interpreter obeys a prolog's output as it comes.
type interpreter struct {
	variables []string
	printed   io.Writer
	deaf      bool // it reads standard error, where no line is an instruction

	line      []byte // the one that has not ended
	exported  int
	lastOther string // the last line that was no instruction, which may say why the prolog has failed
	err       error  // the rest of a sentence about the prolog
}

// Write never fails, so that the prolog runs to its end.
func (i *interpreter) Write(output []byte) (int, error) {
	for piece := range bytes.Lines(output) {
		i.line = append(i.line, piece[:min(len(piece), longestLine+1-len(i.line))]...)
		if piece[len(piece)-1] == '\n' {
			i.finish()
		}
	}
	return len(output), nil
}

// finish takes the line that has come so far as a whole one.
func (i *interpreter) finish() {
	tooLong := len(i.line) > longestLine
	line := strings.TrimLeft(strings.TrimRight(string(i.line), "\r\n"), " \t")
	i.line = i.line[:0]

	word, rest := line, ""
	if gap := strings.IndexAny(line, " \t"); gap >= 0 {
		word, rest = line[:gap], strings.TrimLeft(line[gap:], " \t")
	}
	switch {
	case word == "":
	case i.deaf || word != "print" && word != "unset" && word != "export":
		i.lastOther = line[:min(len(line), longestQuote)]
	case word == "print":
		fmt.Fprintln(i.printed, rest)
	case word == "unset":
		i.unset(strings.TrimSpace(rest))
	default:
		i.export(rest, tooLong)
	}
}

func (i *interpreter) export(assignment string, tooLong bool) {
	name, value, found := strings.Cut(assignment, "=")
	name = strings.TrimSpace(name)
	i.exported += len(assignment)
	switch {
	case !found || name == "" || i.err != nil:
	case tooLong || i.exported > mostExported:
		i.err = fmt.Errorf("exports too much at %.40q: a variable may have %d KiB, and all together %d MiB", name, longestLine>>10, mostExported>>20)
	case strings.ContainsRune(assignment, 0):
		i.err = fmt.Errorf("exports a NUL byte in %.40q", name)
	default:
		i.unset(name)
		i.variables = append(i.variables, name+"="+value)
	}
}

func (i *interpreter) unset(name string) {
	prefix := name + "="
	i.variables = slices.DeleteFunc(i.variables, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}
