package commands

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestExamplesOfTheManual(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"fairshare.md", "accounting.md", "allocations.md", "reports.md"} {
		t.Run(strings.TrimSuffix(page, ".md"), func(t *testing.T) {
			t.Parallel()
			runExamples(t, harness.Start(t, harness.Options{Nodes: 2, CPUs: 4}), page, readPage(t, page))
		})
	}
}

func readPage(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// runRecipe runs the examples under one heading of the page of recipes.
func runRecipe(t *testing.T, c *harness.Cluster, heading string) {
	t.Helper()
	_, rest, _ := strings.Cut(readPage(t, "recipes.md"), "\n## "+heading+"\n")
	recipe, _, _ := strings.Cut(rest, "\n## ")
	runExamples(t, c, heading, recipe)
}

var fencedBlock = regexp.MustCompile("(?ms)^```(console|yaml|sh)\n(.*?)^```$")

var namedFile = regexp.MustCompile("^(?:yaml|sh\n#!/bin/sh)\n# (.*)")

// runExamples runs the examples of a part of the manual in order. A yaml block that begins with
// "# NAME" is written to the file NAME, and so is an sh block that has that line after "#!/bin/sh". In a console block, each line that begins with "$ " is run by
// sh, and must print what follows it, where "…" stands for any text within a line.
func runExamples(t *testing.T, c *harness.Cluster, page, text string) {
	t.Helper()
	ran := 0
	for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
		if file := namedFile.FindStringSubmatch(block[1] + "\n" + block[2]); file != nil {
			c.WriteFile(file[1], block[2])
		}
		if block[1] != "console" {
			continue
		}
		for _, example := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			command, want, _ := strings.Cut(example, "\n")
			shell := exec.Command("sh", "-c", "USER=$(id -un 2>/dev/null); exec 2>&1\n"+command)
			shell.Dir, shell.Env = c.Work, c.Command("sbatch").Env
			got := harness.Execute(t, shell).Stdout
			pattern := strings.ReplaceAll(regexp.QuoteMeta(withoutTrailingSpace(want)), "…", ".*")
			if !regexp.MustCompile("^" + pattern + "$").MatchString(withoutTrailingSpace(got)) {
				t.Fatalf("%s: $ %s\nprinted:\n%s\nand the page says:\n%s", page, command, got, want)
			}
			ran++
		}
	}
	if ran == 0 {
		t.Fatalf("%s has no examples", page)
	}
}

var trailingSpace = regexp.MustCompile(`(?m) +$`)

func withoutTrailingSpace(text string) string {
	return strings.TrimRight(trailingSpace.ReplaceAllString(text, ""), "\n")
}
