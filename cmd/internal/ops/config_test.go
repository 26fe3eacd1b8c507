package ops

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// quorate runs a command line in this process. FILE in it stands for a file that holds the document.
func quorate(t *testing.T, document string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "site.yaml")
	if err := os.WriteFile(path, []byte(document), 0o600); err != nil {
		t.Fatal(err)
	}
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "FILE", path)
	}
	var out, errs strings.Builder
	return Main(args, &out, &errs), out.String(), errs.String()
}

func TestConfigCheckListsFabricsAndWarnsOfUnwiredNodes(t *testing.T) {
	const document = `partitions: [{name: a, nodes: "n[1-6]"}, {name: b, default: true}]
topology:
  switches:
    - {name: core, switches: "s[1-2]"}
    - {name: s1, nodes: n1}
    - {name: s2, nodes: "n[2-3]"}
    - {name: annex, nodes: n4}`
	const want = `The document is valid.
Cluster: quorate
Partitions: a b*

FABRIC  SWITCHES  NODES  NODELIST
core    3         3      n[1-3]
annex   1         1      n4
`
	code, stdout, stderr := quorate(t, document, "config", "check", "FILE")
	if code != 0 || stdout != want || !strings.Contains(stderr, "under no switch: n[5-6]") {
		t.Errorf("exit status %d\n%s%s", code, stdout, stderr)
	}
	if _, stdout, _ := quorate(t, document, "config", "check", "--json", "FILE"); !strings.Contains(stdout, `"nodes_under_no_switch": "n[5-6]"`) {
		t.Errorf("--json printed %s", stdout)
	}
}

func TestMistakesFailWithTheirCause(t *testing.T) {
	for line, want := range map[string]string{
		"config check FILE":                   `site.yaml: line 2: unknown key "naam"`,
		"config check FILE.missing":           "no such file",
		"config chek":                         `unknown command "chek"`,
		"status --jsn":                        "see quorate status --help",
		"server --settings=FILE":              `site.yaml: line 2: unknown key "naam"`,
		"dev up --dir=FILE.d --config=FILE":   "site.yaml: line 2",
		"dev up --dir=FILE.d --memory=plenty": "--memory",
	} {
		if code, stdout, stderr := quorate(t, "\nnaam: lab", strings.Fields(line)...); code != 1 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("quorate %s: exit status %d\n%s%s", line, code, stdout, stderr)
		}
	}
}
