package slurmconf

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc/limits"
)

// maxListed is how many names all the host lists of an import may hold together.
const maxListed = 20 * limits.Hosts

// A scope is the settings of the cluster, or of one node, partition or switch line, by key.
type scope map[string]*setting

// take claims and returns the setting of the first of these keys that is there, or returns nil.
func (s scope) take(keys ...string) *setting {
	for _, key := range keys {
		if found := s[strings.ToLower(key)]; found != nil {
			found.claimed = true
			return found
		}
	}
	return nil
}

// The methods of a setting, and the readers of values below, take nil for one that was not given.

func (s *setting) text() string {
	if s == nil {
		return ""
	}
	return s.value
}

func (s *setting) is(values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(s.text(), value) })
}

// items returns the parts of a comma-separated value.
func (s *setting) items() []string {
	var items []string
	for item := range strings.SplitSeq(s.text(), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (s *setting) has(item string) bool {
	return slices.ContainsFunc(s.items(), func(given string) bool { return strings.EqualFold(given, item) })
}

func (s *setting) unlimited() bool { return s.is("unlimited", "infinite") }

// fail records an error, unless there is one already.
func (m *importer) fail(s *setting, format string, args ...any) {
	if m.err == nil {
		m.err = s.errorf("%s: "+format, append([]any{printable(s.String())}, args...)...)
	}
}

func (m *importer) number(s *setting) uint64 {
	if s == nil {
		return 0
	}
	return m.numberIn(s, s.value)
}

func (m *importer) numberIn(s *setting, text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		m.fail(s, "%.40q is not a whole number from 0 to 4294967295", text)
	}
	return n
}

// count returns a number as a field, even if it is zero.
func (m *importer) count(key string, s *setting) field {
	if s == nil {
		return ""
	}
	return whole(key, m.number(s))
}

func whole(key string, n uint64) field { return text(key, strconv.FormatUint(n, 10)) }

func (m *importer) truth(s *setting) bool {
	if s != nil && !s.is("yes", "true", "1", "up", "no", "false", "0", "down") {
		m.fail(s, "it is neither YES nor NO")
	}
	return s.is("yes", "true", "1", "up")
}

func (m *importer) seconds(key string, s *setting) field {
	if s == nil {
		return ""
	}
	return span(key, time.Duration(m.number(s))*time.Second)
}

func span(key string, d time.Duration) field { return text(key, units.FormatDuration(d)) }

// clock reads a time in which a bare number is minutes. No limit is zero.
func (m *importer) clock(s *setting) time.Duration {
	if s == nil || s.unlimited() || s.is("none") {
		return 0
	}
	d, err := units.ParseClock(s.value)
	if err != nil {
		m.fail(s, "%v", err)
	}
	return d
}

// megabytes reads a size. No limit is zero.
func (m *importer) megabytes(s *setting) uint64 {
	if s == nil || s.unlimited() {
		return 0
	}
	mib, err := units.ParseMiB(s.value)
	if err != nil {
		m.fail(s, "%v", err)
	}
	return mib
}

func size(key string, mib uint64) field {
	if mib == 0 {
		return ""
	}
	return text(key, units.FormatMiB(mib))
}

func onlyIf(key string, on bool) field {
	if !on {
		return ""
	}
	return text(key, "true")
}

// hosts expands a host list. It does nothing once an error has been found.
func (m *importer) hosts(s *setting) []string {
	if s == nil || m.err != nil {
		return nil
	}
	names, err := hostlist.Expand(s.value)
	if err != nil {
		m.fail(s, "%v", err)
	}
	m.spend(s, len(names))
	return names
}

// spend counts n units of work against maxListed. It bounds the names, and other work, that a short line can expand
// to.
func (m *importer) spend(s *setting, n int) {
	m.listed += n
	if m.listed > maxListed {
		m.fail(s, "the lists hold more than %d names together", maxListed)
	}
}

// compress returns a host list of the names, each once and in natural order.
func compress(names []string) string {
	return hostlist.Compress(slices.Compact(slices.SortedFunc(slices.Values(names), hostlist.Compare)))
}
