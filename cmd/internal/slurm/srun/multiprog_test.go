package srun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// commandsOf returns what each task of a step would run, after the number of its program.
func commandsOf(text string, tasks int, arguments ...string) (string, error) {
	file, err := parsePrograms("m.conf", strings.NewReader(text), arguments)
	if err == nil {
		err = file.check(tasks)
	}
	if err != nil {
		return "", err
	}
	programs, err := layout.ProgramsOf(&peer.Tasks{Programs: file.forStep(tasks)}, tasks)
	if err != nil {
		return "", err
	}
	var all []string
	for rank := range uint32(tasks) {
		all = append(all, fmt.Sprint(programs.AppOfRank[rank], "=", strings.Join(programs.Command(rank), "|")))
	}
	return strings.Join(all, " "), nil
}

func TestMultiProg(t *testing.T) {
	const text = "# A comment \\\n3,0-1 a%t %o \\\n  '%t x' c\\ d\n\n  # another\n* b %o 100% %%t \\%t \"q\" '' x'y z'#\n"
	const want = `0=a0|1|%t x|c d|%t 0=a1|2|%t x|c d|%t 1=b|2|100%|%2|%t|"q"||xy z#|%t 0=a3|0|%t x|c d|%t`
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, variant := range []string{
		text, "\ufeff" + text, utf16, strings.TrimSpace(text), strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
		strings.ReplaceAll(text, "\n", " \t\n"), strings.ReplaceAll(text, " %o", "\t%o"),
	} {
		if got, err := commandsOf(variant, 4, "%t"); got != want || err != nil {
			t.Errorf("%q gives\n%s, %v; want\n%s", variant, got, err, want)
		}
	}
}

func TestMultiProgNamesTheMistake(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "m.conf names no program",
		"0 a\n":              "m.conf has no program for task 1 of the step's 2",
		"1 a\n":              "m.conf has no program for task 0",
		"0 a\n1-3 b\n":       "m.conf:2: there is no task 3, since the step has 2",
		"1 a\n\n0-1 b\n":     "m.conf:3: task 1 has a program already, on line 1",
		"* a\n1 b\n":         "m.conf:2: the line for * must be the last",
		"0 a \\\nb\n1-0 c\n": `m.conf:3: "1-0" is not a list of ranks`,
		"0, 1 a\n":           `m.conf:1: "0," is not a list of ranks`,
		"0-99999999999 a\n":  "m.conf:1:",
		"0-1\n":              "m.conf:1: the ranks are followed by no program",
		"0-1 a 'b\n":         "m.conf:1: a quote is not closed",
		"\x7fELF\x00":        "m.conf is not a text",

		strings.Repeat("#", limits.ProgramFile+1): "of at most 1 MiB",
	} {
		if _, err := commandsOf(text, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: %v, want %s", text, err, want)
		}
	}
}
