package table

import (
	"strings"
	"testing"
)

type row struct {
	name string
	id   int
}

func testSet() Set[row] {
	return Set[row]{Noun: "job", Fields: []Field[row]{
		Text("%j Name NAME", func(r row) string { return r.name }),
		Number("%i JobID JOBID", func(r row) int { return r.id }).Whole(),
	}}
}

func TestLayouts(t *testing.T) {
	rows := []row{{"héllo\x1b[2J\n", 1234}}
	for choice, want := range map[Choice]string{
		{}:                                 "JOBID\n1234\n",
		{Letters: "[%3j][%.12j][%.2i]"}:    "[NAM][        NAME][JO]\n[hél][  héllo?[2J?][1234]\n",
		{Letters: ` %i\t100%% %-6i|`}:      " JOBID\\t100% JOBID |\n 1234\\t100% 1234  |\n",
		{Letters: "%#j|%.#i"}:              "NAME      |JOBID\nhéllo?[2J?| 1234\n",
		{Letters: "plain"}:                 "plain\nplain\n",
		{Letters: "%all"}:                  "JOBID|NAME\n1234|héllo?[2J?\n",
		{Names: "jobid"}:                   "JOBID               \n1234                \n",
		{Names: "JobID:.6 ,name:2,jobid:"}: " JOBID NAJOBID\n  1234 hé1234\n",
		{Names: "JobID:\x1f,JobID:0|,"}:    "JOBID\x1fJOBID|\n1234\x1f1234|\n",
		{Letters: "%i %"}:                  "Invalid job format specification: %",
		{Letters: "%z"}:                    "Invalid job format specification: z",
		{Names: "jobib"}:                   "Invalid job format specification: jobib\ndid you mean JobID?",
		{Letters: "%99999999i"}:            "the width 99999999 is above 65536",
		{Letters: "%i", Names: "name"}:     "-O (--Format) is incompatible with -o (--format)",
	} {
		var out strings.Builder
		layout, err := testSet().Layout(choice, "%i")
		if err == nil {
			err = layout.Print(&out, true, rows)
		}
		if err != nil {
			out.WriteString(err.Error())
		}
		if out.String() != want {
			t.Errorf("%q: got %q; want %q", choice, out.String(), want)
		}
	}
}

func TestSort(t *testing.T) {
	rows := []row{{"n10", 9}, {"n2", 10}, {"n10", 100}, {"a", 9}}
	for list, want := range map[string]string{"i": "n10 a n2 n10", "-i": "n10 n2 n10 a", "+j": "a n2 n10 n10", "jobid,name": "a n10 n2 n10"} {
		order, err := testSet().Order(list)
		var names []string
		for _, r := range order.Sort(rows) {
			names = append(names, r.name)
		}
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", list, got, err, want)
		}
	}
	if _, err := testSet().Order("i,z"); err == nil {
		t.Error("an unknown field was accepted")
	}
}
