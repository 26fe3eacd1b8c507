package slurm

import (
	"context"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
)

func (f *fake) SetCrontab(_ context.Context, r *rpc.SetCrontabRequest) (*rpc.SetCrontabResponse, error) {
	f.keep(r)
	return &rpc.SetCrontabResponse{}, nil
}

func TestScrontabPutsVariablesIntoCommands(t *testing.T) {
	f := serve(t, &fake{})
	const variables = "A=/a # why\nAB = 'b #c'\nLATE=$A\n"
	for command, want := range map[string]string{
		`$A/x $AB ${A}B $ABC`:     `/a/x b #c /aB $ABC`,
		`\$A $$A $ ${HOME:-x} $`:  `\$A $$A $ ${HOME:-x} $`,
		"date\t+%F  $LATE # note": "date\t+%F  $A # note",
	} {
		got := f.run("SBATCH_PARTITION=other SLURM_X=1 scrontab -u root -", variables+"#SCRON -J job\n#SCRONx\n*  *\t* * * "+command)
		if got != (result{}) {
			t.Fatalf("%s: %+v", command, got)
		}
		entry := (*f.request.Load()).(*rpc.SetCrontabRequest).Entries[0]
		if !strings.HasSuffix(string(entry.Script), "\n"+want+"\n") || entry.Schedule != "* * * * *" || len(entry.Lines) != 2 {
			t.Errorf("%s: got %v", command, entry)
		}
		if spec := entry.Spec; len(spec.Partitions)+len(spec.ResourceLimits) > 0 || len(entry.Environment) != 1 || !spec.LoginEnvironment {
			t.Errorf("the entry has something of its submitter's: %v", entry)
		}
	}
}

func TestScrontabNamesTheLineThatItRefuses(t *testing.T) {
	f := serve(t, &fake{})
	for text, want := range map[string]string{
		"\n* * * * *":               "line 2: an entry is five fields",
		"@daily":                    "line 1: an entry is five fields",
		"true":                      "line 1: the line is no entry",
		"A='b":                      "line 1: the value of A does not end with its quote",
		"A=/a\n@daily rm ${A:-b}/c": "line 2: a variable of the table can be used only as $A or ${A}",
		"@daily a\x00":              "line 1: the line holds a NUL",
		"#SCRON -J 'a":              "line 1: a ' is not closed",
		"#SCRON \u2013t 5":          "line 1, which holds the character U+2013",
		"#SCRON -a 1-3":             "--array is not supported",
		"#SCRON --begin=now":        "--begin is not supported",
		"#SCRON --mem=1 --mem-per-cpu=1\n@daily a": "in standard input, line 2",
		"\xff\xfe@\x00":                                      "UTF-16",
		strings.Repeat("@daily a\n", 101):                    "line 101: a crontab may have at most 100 entries",
		strings.Repeat("#\n", 40_000):                        "larger than the 64 KiB",
		"A=" + strings.Repeat("a", 40_000) + "\n@daily $A$A": "line 2: with its variables the command is longer",
	} {
		f.refuses(t, "scrontab -u root", text, 1, want)
	}
	f.refuses(t, "scrontab -l -r", "", 1, "only one of")
	f.refuses(t, "scrontab --user= -r", "", 1, "the value is empty")
}
