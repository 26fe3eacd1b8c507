package slurmconf

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quorate/quorate/config/suggest"
)

// Outcome is what became of a setting that was not simply carried over.
type Outcome int

// The outcomes, from the one that most needs an operator's attention.
const (
	Dropped  Outcome = iota // what it did is not done
	Changed                 // it is carried over, with another meaning
	Unneeded                // it tunes or locates a part of Slurm that has no counterpart
)

var headings = [...]string{Dropped: "Not carried over", Changed: "Meaning changes", Unneeded: "Not needed"}

// Note says what became of a setting. One note stands for all that share a key and a reason.
type Note struct {
	Place
	Outcome Outcome
	Setting string // the first of them, as KEY=VALUE
	Others  int
	Reason  string
	order   int
}

// Report is the notes of an import, by outcome and then in the order of the files.
type Report []Note

// Print writes the report for a person.
func (r Report) Print(out io.Writer) {
	for i, note := range r {
		if i == 0 || r[i-1].Outcome != note.Outcome {
			fmt.Fprintf(out, "%s:\n", headings[note.Outcome])
		}
		subject := note.Setting
		if note.Others > 0 {
			subject += fmt.Sprintf(" (and %d more)", note.Others)
		}
		fmt.Fprintf(out, "  %s\n", printable(fmt.Sprintf("%s: %s: %s", note.Place, subject, note.Reason)))
	}
}

func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func (s *setting) String() string {
	const longest = 60
	value := urlUser.ReplaceAllString(s.value, "://...@")
	switch {
	case s.value == "" && s.Line == 0:
		return s.spelled
	case strings.HasSuffix(s.key, "pass"):
		return s.spelled + "=..." // the value may be secret, and reports get pasted into tickets
	case len(value) > longest:
		return fmt.Sprintf("%.60s=%.*s...", s.spelled, longest, value)
	}
	return fmt.Sprintf("%.60s=%s", s.spelled, value)
}

// urlUser is the user and the password in a URL, such as a JobCompLoc.
var urlUser = regexp.MustCompile(`://.*@`)

type (
	noteKey struct{ key, reason string }
	notedAt struct {
		*setting
		reason string
	}
)

// noteSet gathers the notes. A setting that many lines inherit counts once.
type noteSet struct {
	notes map[noteKey]*Note
	noted map[notedAt]bool
}

// note marks a setting as claimed, and records what became of it. It does nothing for nil.
func (n *noteSet) note(s *setting, outcome Outcome, format string, args ...any) {
	if s == nil {
		return
	}
	s.claimed = true
	reason := fmt.Sprintf(format, args...)
	if n.noted[notedAt{s, reason}] {
		return
	}
	n.noted[notedAt{s, reason}] = true
	if first := n.notes[noteKey{s.key, reason}]; first != nil {
		first.Others++
		return
	}
	n.notes[noteKey{s.key, reason}] = &Note{Place: s.Place, Outcome: outcome, Setting: s.String(), Reason: reason, order: s.order}
}

// noteRest reports every setting that nothing has claimed.
func (n *noteSet) noteRest(settings []*setting) {
	// Finding the nearest key is the costly part, and a real file has few that need it.
	suggestions := 100
	for _, s := range settings {
		if s.claimed {
			continue
		}
		if known, ok := leftovers[s.key]; ok {
			n.note(s, known.outcome, "%s", known.reason)
			continue
		}
		reason := "Quorate has no such setting"
		suggestions--
		if suggestions >= 0 && len(s.key) < 64 {
			if nearest := suggest.Nearest(s.key, carriedKeys); strings.EqualFold(nearest, s.key) {
				reason = "it has no effect here"
			} else if nearest != "" {
				reason += "; the nearest that it imports is " + nearest
			}
		}
		n.note(s, Dropped, "%s", reason)
	}
}

func (n *noteSet) report() Report {
	var report Report
	for note := range maps.Values(n.notes) {
		report = append(report, *note)
	}
	slices.SortFunc(report, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.order, b.order), cmp.Compare(a.Setting+a.Reason, b.Setting+b.Reason))
	})
	return report
}
