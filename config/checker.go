package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/glob"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	maxName     = 64
	maxHostName = 253
	// maxListed is how many names all the host lists of a document may hold together.
	maxListed = 20 * limits.Hosts
)

// checker holds the checks that several keys share. It keeps only the first error.
type checker struct {
	lines  lines
	err    error
	listed int
	nodes  map[string]bool // every node that a list has named
}

func (c *checker) line(m proto.Message, key protoreflect.Name) int {
	return cmp.Or(c.lines[place{m, key}], c.lines[place{message: m}])
}

// given reports whether the document has this key, as opposed to leaving it to its default.
func (c *checker) given(m proto.Message, key protoreflect.Name) bool {
	return c.lines[place{m, key}] != 0
}

func (c *checker) fail(m proto.Message, key protoreflect.Name, format string, args ...any) {
	if c.err == nil {
		c.err = errorAt(c.line(m, key), "%s: %w", key, fmt.Errorf(format, args...))
	}
}

// name checks a name that will appear in options, paths and variables. It may hold the extra characters.
func (c *checker) name(m proto.Message, key protoreflect.Name, name, extra string) {
	if err := checkName(name, extra, maxName); err != nil {
		c.fail(m, key, "%w", err)
	}
}

func checkName(name, extra string, longest int) error {
	marks := "._-" + extra
	unsafe := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(marks, r)
	}
	switch {
	case name == "":
		return errors.New("a name is needed")
	case len(name) > longest:
		return fmt.Errorf("%.40q... is longer than %d characters", name, longest)
	case strings.ContainsFunc(name, unsafe):
		return fmt.Errorf("%q may hold only letters, digits and %s", name, strings.Join(strings.Split(marks, ""), " "))
	case name[0] == '-' || name[0] == '.':
		return fmt.Errorf("%q may not begin with %c", name, name[0])
	}
	return nil
}

// named is an entry of a list in which each has a name of its own.
type named interface {
	proto.Message
	GetName() string
}

// byName checks the entries' names, and indexes them.
func byName[T named](c *checker, kind string, entries []T, extra string) map[string]T {
	index := make(map[string]T, len(entries))
	for _, entry := range entries {
		c.name(entry, "name", entry.GetName(), extra)
		if first, taken := index[entry.GetName()]; taken {
			c.fail(entry, "name", "there is already a %s %s, on line %d", kind, entry.GetName(), c.line(first, "name"))
			continue
		}
		index[entry.GetName()] = entry
	}
	return index
}

// expand checks a host list and returns its names. It does nothing once an error has been found.
func (c *checker) expand(m proto.Message, key protoreflect.Name, list string) []string {
	if c.err != nil {
		return nil
	}
	names, err := hostlist.Expand(list)
	c.listed += len(names)
	switch {
	case err != nil:
		c.fail(m, key, "%w", err)
	case len(names) == 0 && list != "":
		c.fail(m, key, "%.40q holds no names", list)
	case c.listed > maxListed:
		c.fail(m, key, "the document's host lists hold more than %d names together", maxListed)
	}
	return names
}

// nodeList is expand for a list of nodes.
func (c *checker) nodeList(m proto.Message, key protoreflect.Name, list string) []string {
	names := c.expand(m, key, list)
	for _, name := range names {
		if err := checkName(name, "", maxHostName); err != nil {
			c.fail(m, key, "%w", err)
			return nil
		}
		c.nodes[name] = true
	}
	if len(c.nodes) > limits.Hosts {
		c.fail(m, key, "the document names more than %d nodes", limits.Hosts)
	}
	return names
}

// atLeast checks a duration, unless it is unset.
func (c *checker) atLeast(m proto.Message, key protoreflect.Name, d *durationpb.Duration, least time.Duration) {
	if d != nil && d.AsDuration() < least {
		c.fail(m, key, "%s is too short; the least is %s", units.FormatDuration(d.AsDuration()), units.FormatDuration(least))
	}
}

func (c *checker) program(m proto.Message, key protoreflect.Name, file string) {
	switch {
	case file != "" && !path.IsAbs(file):
		c.fail(m, key, "%.80q is not an absolute path", file)
	case strings.ContainsFunc(file, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }):
		c.fail(m, key, "%.80q holds a character that is not printable UTF-8", file)
	}
}

// programs is program for a path that may be a pattern.
func (c *checker) programs(m proto.Message, key protoreflect.Name, pattern string) {
	c.program(m, key, pattern)
	if _, err := path.Match(pattern, ""); err != nil && glob.IsPattern(pattern) {
		c.fail(m, key, "%.80q is not a pattern such as /etc/quorate/prolog.d/*", pattern)
	}
}
