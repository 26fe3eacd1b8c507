package console

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// IsTerminal reports whether a command's input is a terminal.
func IsTerminal(input io.Reader) bool {
	file, ok := input.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Verbatim returns lines that a user wrote as they are, unless standard output is a terminal. Then it makes them Printable, but
// for their tabs and line breaks.
func (c *Console) Verbatim(text string) string {
	if !IsTerminal(os.Stdout) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' {
			return r
		}
		return []rune(Printable(string(r)))[0]
	}, text)
}

// Confirm asks a question until the answer begins with y or n. It fails, with the answer no, once the input has ended.
func (c *Console) Confirm(question string) (yes bool, err error) {
	if c.answers == nil {
		c.answers = bufio.NewScanner(c.In)
	}
	for {
		fmt.Fprint(c.Out, Printable(question))
		if err := c.Out.Flush(); err != nil {
			return false, err
		}
		if !c.answers.Scan() {
			fmt.Fprintln(c.Out)
			return false, io.EOF
		}
		answer := strings.ToLower(strings.TrimSpace(c.answers.Text()))
		if strings.HasPrefix(answer, "y") || strings.HasPrefix(answer, "n") {
			return answer[0] == 'y', nil
		}
	}
}

// Report prints an error as Run would, for a command that goes on after it.
func (c *Console) Report(command Command, err error) { c.Say(c.explain(command, err).Lines...) }
