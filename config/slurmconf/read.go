package slurmconf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/limits"
)

// Place is a line of a file. Line is zero for a file as a whole.
type Place struct {
	File string
	Line int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func (p Place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// A setting is one KEY=VALUE.
type setting struct {
	Place
	key     string // in lower case
	spelled string // the key as it was written
	value   string
	order   int // among all that were read
	claimed bool
}

// A line is the settings of one line, with its continuations. It has at least one.
type line []*setting

// reader reads files in the syntax that slurm.conf, topology.conf and gres.conf share.
type reader struct {
	dir          string // what a relative Include is taken from
	clusterName  string // what %c stands for in an Include
	open         []openFile
	bytes, files int
	settings     []*setting
}

type openFile struct {
	path string
	info os.FileInfo
}

// read returns the lines of a file, with those of its includes in place.
func (r *reader) read(path string) ([]line, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if first := slices.IndexFunc(r.open, func(f openFile) bool { return os.SameFile(f.info, info) }); first >= 0 {
		var loop []string
		for _, file := range r.open[first:] {
			loop = append(loop, file.path)
		}
		return nil, fmt.Errorf("the includes form a loop: %s > %s", strings.Join(loop, " > "), path)
	}
	text, err := config.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r.bytes += len(text)
	r.files++
	if r.bytes > limits.Import || r.files > limits.ImportFiles {
		return nil, fmt.Errorf("with its includes, the configuration is more than %d MiB or %d files", limits.Import>>20, limits.ImportFiles)
	}
	r.open = append(r.open, openFile{path, info})
	defer func() { r.open = r.open[:len(r.open)-1] }()
	return r.parse(path, string(text))
}

var include = regexp.MustCompile(`^(?i:include)[\s\pZ]+([^=\s].*)$`)

func (r *reader) parse(path, text string) ([]line, error) {
	var lines []line
	for _, joined := range joinLines(text) {
		at := Place{path, joined.number}
		if parts := include.FindStringSubmatch(joined.text); parts != nil {
			included, err := r.include(at, parts[1])
			if err != nil {
				return nil, err
			}
			lines = append(lines, included...)
			continue
		}
		settings, err := r.split(at, joined.text)
		if err != nil {
			return nil, err
		}
		lines = append(lines, settings)
	}
	return lines, nil
}

// includeError is a failure in an included file that already says where it is.
type includeError struct{ error }

func (r *reader) include(at Place, name string) ([]line, error) {
	name = strings.ReplaceAll(strings.Trim(name, `"`), "%c", r.clusterName)
	if !filepath.IsAbs(name) {
		name = filepath.Join(r.dir, name)
	}
	lines, err := r.read(name)
	if _, placed := errors.AsType[includeError](err); err != nil && !placed {
		err = includeError{at.errorf("Include: %w", err)}
	}
	return lines, err
}

type joinedLine struct {
	number int
	text   string
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// joinLines returns the lines that hold something, without comments and with continuations joined.
func joinLines(text string) []joinedLine {
	var (
		lines []joinedLine
		held  strings.Builder
		first int
	)
	for i, physical := range strings.Split(lineEnds.Replace(text)+"\n", "\n") {
		first = cmp.Or(first, i+1)
		part, continued := strings.CutSuffix(strings.TrimRightFunc(withoutComment(physical), unicode.IsSpace), `\`)
		held.WriteString(part)
		if continued {
			continue
		}
		if whole := strings.TrimSpace(held.String()); whole != "" {
			lines = append(lines, joinedLine{first, whole})
		}
		held.Reset()
		first = 0
	}
	return lines
}

// withoutComment cuts a line at its first # that no backslash escapes.
func withoutComment(text string) string {
	for i := range len(text) {
		if text[i] == '#' && (i == 0 || text[i-1] != '\\') {
			text = text[:i]
			break
		}
	}
	return strings.ReplaceAll(text, `\#`, "#")
}

var assignment = regexp.MustCompile(`^(\w+)[\s\pZ]*=([\s\pZ]*)`)

// split reads the settings of a line.
func (r *reader) split(at Place, text string) (line, error) {
	var settings line
	for text != "" {
		parts := assignment.FindStringSubmatch(text)
		if parts == nil {
			return nil, at.errorf("expected KEY=VALUE, not %.40q; a value with spaces needs quotes", strings.Fields(text)[0])
		}
		s := &setting{Place: at, key: strings.ToLower(parts[1]), spelled: parts[1], order: len(r.settings)}
		text = text[len(parts[0]):]
		switch {
		case s.key == "nodes" && parts[2] != "" && assignment.MatchString(text):
			// "Nodes= " is how a partition without nodes is written.
		default:
			var closed bool
			s.value, text, closed = cutValue(text)
			if !closed {
				return nil, at.errorf("the value of %.40s lacks its closing quote", s.spelled)
			}
		}
		if s.key == "clustername" {
			r.clusterName = strings.ToLower(s.value)
		}
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		settings, r.settings = append(settings, s), append(r.settings, s)
	}
	return settings, nil
}

// cutValue returns the value that a text begins with, and the rest. The value, or any item of a list, may be in quotes.
func cutValue(text string) (value, rest string, closed bool) {
	var items []string
	for more := true; more; text, more = strings.CutPrefix(text, ",") {
		var item string
		if quoted, is := strings.CutPrefix(text, `"`); is {
			item, text, closed = strings.Cut(quoted, `"`)
			if !closed {
				return "", "", false
			}
		} else if end := strings.IndexFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }); end >= 0 {
			item, text = text[:end], text[end:]
		} else {
			item, text = text, ""
		}
		items = append(items, item)
	}
	return strings.Join(items, ","), text, true
}
