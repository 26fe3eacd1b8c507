package slurm

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/slurm.md")

const (
	manual = "../../../docs/slurm.md"
	marker = "<!-- The rest is generated: go test ./cmd/internal/slurm -run TestManual -update -->\n"
)

func (e entry) describe() console.Command {
	return e.build(console.New(e.name, nil, nil, io.Discard, io.Discard))
}

func TestManualIsCurrent(t *testing.T) {
	text, err := os.ReadFile(manual)
	prose, written, found := strings.Cut(string(text), marker)
	if err != nil || !found {
		t.Fatalf("%s lacks the line %s: %v", manual, marker, err)
	}
	var reference strings.Builder
	for _, e := range commands {
		writeReference(&reference, e.name, e.describe())
	}
	reference.WriteString("\n## Commands that Quorate does not have\n\n" +
		"Each of these names is linked too. It fails and says what to use, so that Slurm's own program does not run by mistake.\n\n" +
		"| Command | Instead |\n|---|---|\n")
	for _, command := range Missing {
		fmt.Fprintf(&reference, "| `%s` | %s |\n", command.Name, command.Instead)
	}
	if *update {
		if err := os.WriteFile(manual, []byte(prose+marker+reference.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if written != reference.String() {
		t.Error("docs/slurm.md is out of date: run this test with -update")
	}
}

func writeReference(out io.Writer, name string, command console.Command) {
	code := func(s string) string {
		if s == "" {
			return ""
		}
		return "`" + s + "`"
	}
	fmt.Fprintf(out, "\n## %s\n\n`%[1]s %s`\n\n%s\n", name, command.Usage, command.Summary)
	tables := [...]console.Topic{
		getopt.Honoured: {Columns: []string{"Option", "Variable", "Meaning"}},
		getopt.Ignored:  {Columns: []string{"Accepted and ignored", "Because"}},
		getopt.Refused:  {Columns: []string{"Refused", "Reason or alternative"}},
	}
	for _, option := range command.Options {
		row := []string{code(option.Synopsis()), option.Help}
		if option.Support == getopt.Honoured {
			row = []string{row[0], code(strings.Join(option.Variables, "`, `")), row[1]}
		}
		tables[option.Support].Rows = append(tables[option.Support].Rows, row)
	}
	for _, topic := range command.Topics {
		for _, row := range topic.Rows {
			row[0] = code(row[0])
		}
	}
	for _, topic := range append(tables[:], command.Topics...) {
		if len(topic.Rows) == 0 {
			continue
		}
		fmt.Fprintf(out, "\n| %s |\n%s|\n", strings.Join(topic.Columns, " | "), strings.Repeat("|---", len(topic.Columns)))
		for _, row := range topic.Rows {
			fmt.Fprintf(out, "| %s |\n", strings.NewReplacer("|", `\|`, "\x00", " | ").Replace(strings.Join(row, "\x00")))
		}
	}
}

func TestNoSpellingHasTwoMeanings(t *testing.T) {
	for _, e := range commands {
		seen := map[string]bool{}
		claim := func(spelling string) {
			if seen[spelling] {
				t.Errorf("%s has %s twice", e.name, spelling)
			}
			seen[spelling] = true
		}
		for _, option := range e.describe().Options {
			if option.Short != 0 {
				claim("-" + string(rune(option.Short)))
			}
			for _, name := range option.Long {
				claim("--" + name)
			}
		}
		for _, topic := range e.describe().Topics {
			clear(seen)
			for _, row := range topic.Rows {
				if row[0] != "" {
					claim(row[0])
				}
			}
		}
	}
}

func TestHelpAndVersionNeedNoCluster(t *testing.T) {
	f := &fake{socket: t.TempDir() + "/none"}
	for _, name := range Commands() {
		if got := f.run("/usr/local/bin/"+name+" --help", ""); got.status != 0 || !strings.Contains(got.stdout, "--version") {
			t.Errorf("%s --help: %+v", name, got)
		}
		if got := f.run("quorate-slurm "+name+" -V", ""); !regexp.MustCompile(`^slurm\S* \d+\.\d+.*Quorate`).MatchString(got.stdout) {
			t.Errorf("%s -V: %+v", name, got)
		}
	}
	f.refuses(t, "quorate-slurm bogus", "", 1, "sbatch, srun")
}

func TestAMissingCommandNamesItsAlternative(t *testing.T) {
	f := &fake{socket: t.TempDir() + "/none"}
	f.refuses(t, "/usr/local/bin/strigger --set --node --down", "", 1, "strigger: error: This cluster runs Quorate, which has no strigger. For jobs")
	f.refuses(t, "quorate-slurm sview --version", "", 1, "quorate ui")
	if links := Links(); !slices.Contains(links, "strigger") || len(slices.Compact(slices.Sorted(slices.Values(links)))) != len(links) {
		t.Errorf("the links are %v", links)
	}
}

// The daemons' libraries take longer to initialise than the whole of Slurm's sbatch takes to run.
func TestLinksNoneOfTheDaemonsLibraries(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "../../quorate-slurm").Output()
	if err != nil || !strings.Contains(string(packages), "google.golang.org/grpc") {
		t.Fatalf("go list: %v", err)
	}
	if heavy := regexp.MustCompile(`(?m)^.*(raft|bolt|sqlite|viper|cobra|memberlist|prometheus).*$`).FindAllString(string(packages), -1); heavy != nil {
		t.Errorf("quorate-slurm links %v", heavy)
	}
}
