package sacctmgr

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/console"
)

// fileArguments reads the File= and Cluster= of dump and load. A bare word is the value of bareKey.
func (s *command) fileArguments(args []string, bareKey string) (path string, err error) {
	for _, word := range args {
		a, assigns := parseAssignment(word)
		if strings.EqualFold(word, "clean") {
			return "", errors.New("clean is not supported: delete what the file lacks, then load it")
		}
		if !assigns {
			a = assignment{key: bareKey, value: word}
		}
		switch {
		case a.is("File", 1):
			path = a.value
		case !a.is("Cluster", 1):
			return "", fmt.Errorf("unknown option %s", word)
		default:
			if err := s.NameClusters(a.value); err != nil {
				return "", err
			}
		}
	}
	return path, nil
}

// An entry is one line of a flat file: Kind - 'name':Key=value:Key=value.
type entry struct {
	kind, name  string
	assignments []assignment
}

// ownMark begins a line that Slurm could not load, and so takes for a comment. Older releases know no QOS line, and none knows
// grants. The values of such a line have escapes as in a URL, so they can hold any text.
const ownMark = "#Quorate "

// line writes an entry for Slurm and Quorate alike.
func (e entry) line() string { return e.format(forSlurm) }

// ownLine writes an entry for Quorate alone.
func (e entry) ownLine() string { return ownMark + e.format(escape) }

func (e entry) format(spell func(string) string) string {
	quote := func(value string) string {
		if strings.Contains(value, "'") {
			return `"` + value + `"`
		}
		return "'" + value + "'"
	}
	text := e.kind + " - " + quote(e.name)
	for _, a := range e.assignments {
		value := spell(a.value)
		if !isDigits(value) && value != "parent" {
			value = quote(value)
		}
		text += ":" + a.key + "=" + value
	}
	return text
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// forSlurm returns as much of a value as Slurm's format can hold. That has no escapes, and # begins a comment even in quotes.
func forSlurm(value string) string {
	if strings.Contains(value, "'") {
		value = strings.ReplaceAll(value, `"`, "'")
	}
	return strings.TrimSpace(strings.ReplaceAll(console.Printable(value), "#", ""))
}

func escape(value string) string {
	var escaped strings.Builder
	for i, r := range value {
		atEnd := i == 0 || i == len(value)-1
		if strings.ContainsRune(`%#"`, r) || !unicode.IsPrint(r) || r == ' ' && atEnd {
			escaped.WriteString(url.PathEscape(string(r)))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// parseEntry reads a line that is no comment. Beside an entry of what it could read, it returns what is wrong with the rest.
func parseEntry(text string) (e entry, problems []error) {
	text, isOwn := strings.CutPrefix(text, ownMark)
	kind, rest, found := strings.Cut(text, "-")
	parts, closed := splitEntry(rest)
	switch {
	case !found || parts[0] == "":
		return e, []error{errors.New("a line has the form Kind - 'name':Key=value")}
	case !closed:
		return e, []error{errors.New("a quote is not closed")}
	}
	e = entry{kind: strings.TrimSpace(kind), name: parts[0]}
	for _, part := range parts[1:] {
		a, assigns := cutAssignment(part)
		var err error
		if isOwn {
			a.value, err = url.PathUnescape(a.value)
		}
		switch {
		case part == "":
		case !assigns:
			problems = append(problems, fmt.Errorf("%.40q is not Key=value", part))
		case err != nil || !utf8.ValidString(a.value):
			problems = append(problems, fmt.Errorf("%.40q has a %% that stands for no character; write %%25 for the sign itself", part))
		default:
			e.assignments = append(e.assignments, a)
		}
	}
	return e, problems
}

// splitEntry splits at the colons outside quotes, and removes the quotes. Slurm leaves a time such as 1:00:00, and a resource with a
// type such as gres/gpu:a100, without quotes.
func splitEntry(text string) (parts []string, closed bool) {
	var part strings.Builder
	var open rune
	quoted, item := false, 0 // whether the part has had quotes, and where the last of its value's items begins
	for i, r := range text {
		switch {
		case open == 0 && r == ':' && (quoted || item == 0 || !goesOn(part.String()[item:], text[i+1:])):
			parts, quoted, item = append(parts, strings.TrimSpace(part.String())), false, 0
			part.Reset()
		case open == 0 && (r == '\'' || r == '"'):
			open, quoted = r, true
		case open != 0 && r == open:
			open = 0
		default:
			part.WriteRune(r)
			if r == '=' || r == ',' {
				item = part.Len()
			}
		}
	}
	return append(parts, strings.TrimSpace(part.String())), open == 0
}

// goesOn reports whether a colon between an item of a value and the rest of the line is part of that value.
func goesOn(item, rest string) bool {
	next, _, _ := strings.Cut(rest, ":")
	return isDigits(strings.TrimSpace(next)) || len(item) > len("gres/") && strings.EqualFold(item[:len("gres/")], "gres/")
}
