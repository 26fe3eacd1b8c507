package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/quorate/quorate/cmd/internal/notation"
)

// longestLine bounds a line of an interactive session, in bytes.
const longestLine = 1 << 20

// EndsSession reports whether a word is quit or exit, which end an interactive session.
func EndsSession(word string) bool {
	return notation.Abbreviates(word, "quit", 4) || notation.Abbreviates(word, "exit", 1)
}

// Interact runs each line of the input as a command's operands, until quit, exit or the input's end. It prompts only on
// a terminal. It reports each error as Run would and goes on, and ends with status 1 if there was any.
func (c *Console) Interact(ctx context.Context, command Command, run func(ctx context.Context, words []string) error) error {
	prompts := IsTerminal(c.In)
	input := bufio.NewReaderSize(c.In, longestLine)
	c.In = input // A command that asks a question reads the next line.
	clusters := slices.Clip(c.clusters)
	var last []string
	var outcome error
	for ctx.Err() == nil {
		if prompts {
			fmt.Fprint(c.Out, c.Name, ": ")
		}
		if err := c.Out.Flush(); err != nil {
			return err
		}
		line, err := input.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return fmt.Errorf("a line has more than %d bytes", longestLine)
		case errors.Is(err, io.EOF) && len(line) == 0:
			if prompts {
				fmt.Fprintln(c.Out)
			}
			return outcome
		case err != nil && !errors.Is(err, io.EOF):
			return err
		}

		words, err := splitLine(string(line))
		if len(words) == 1 && words[0] == "!!" {
			words = last
		}
		switch {
		case err != nil, len(words) == 0:
		case EndsSession(words[0]):
			return outcome
		default:
			c.clusters = clusters // without any that the last line named
			last, err = words, run(ctx, words)
		}
		if err != nil && !c.answer(command, err) {
			_ = c.Out.Flush() // so that the error follows the output; c.Out keeps any error of its own
			c.Report(command, err)
			outcome = Exit(1)
		}
	}
	return ctx.Err()
}

// splitLine cuts a line into words at spaces, except within single or double quotes, which it takes away. A line that begins
// with # has no words.
func splitLine(line string) (words []string, err error) {
	line = strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
	for line != "" && (words != nil || line[0] != '#') {
		var word strings.Builder
		for line != "" && !strings.ContainsRune(" \t", rune(line[0])) {
			if quote := line[:1]; quote != `"` && quote != "'" {
				word.WriteByte(line[0])
				line = line[1:]
				continue
			}
			quoted, rest, closed := strings.Cut(line[1:], line[:1])
			if !closed {
				return nil, fmt.Errorf("the quote in %.40s is not closed", line)
			}
			word.WriteString(quoted)
			line = rest
		}
		words, line = append(words, word.String()), strings.TrimLeftFunc(line, unicode.IsSpace)
	}
	return words, nil
}
