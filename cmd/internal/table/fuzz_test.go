package table

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/cmd/internal/console"
)

// Under any format, a row takes as many lines as the header, no value reaches the terminal as a control
// character, and the output is in proportion to the format. Any order keeps every row.
func FuzzFormats(f *testing.F) {
	for _, format := range []string{"[%3j][%.12j] 100%% %-6i", "%#j|%.#i", "%all", "JobID:.6 ,name:2,jobid:", "job%-3,Name%1", "all", "-j,+jobid", "%65536j"} {
		f.Add(format, "héllo\x1b[2J\n\xff")
	}
	f.Add("\xc2%j\x92", "a")
	f.Fuzz(func(t *testing.T, format, name string) {
		format = strings.ToValidUTF8(format, "?") // or two of its own bytes could meet around an empty value
		set, rows := testSet(), []row{{name, 1234}, {"", 5}}
		hidden := func(text string) int {
			return strings.Count(console.Printable(text), "?") - strings.Count(text, "?")
		}
		check := func(header, whole string) {
			if hidden(whole) != (1+len(rows))*hidden(header) || len(whole) > (1+len(rows))*(2+len(format))*(maxWidth+3*len(name)) {
				t.Errorf("under the header %.200q come %d bytes: %.200q", header, len(whole), whole)
			}
		}
		for _, choice := range []Choice{{Letters: format}, {Names: format}} {
			if layout, err := set.Layout(choice, "%i"); err == nil {
				var header, whole strings.Builder
				_, _ = layout.Print(&header, true, nil), layout.Print(&whole, true, rows)
				check(header.String(), whole.String())
			}
		}
		if ruled, err := set.Ruled(format); err == nil {
			var out strings.Builder
			_ = ruled.Print(&out, Rules{}, rows)
			if lines := strings.SplitAfterN(out.String(), "\n", 2); hidden(lines[0]) == 1 {
				check(lines[0], lines[1]) // the rule stands in for the header
			} else {
				t.Errorf("the header is %q", lines[0])
			}
		}
		if order, err := set.Order(format); err == nil {
			if sorted := order.Sort(rows); !slices.Contains(sorted, rows[0]) || !slices.Contains(sorted, rows[1]) || !slices.Equal(order.Sort(sorted), sorted) {
				t.Errorf("sorting gives %v", sorted)
			}
		}
	})
}
