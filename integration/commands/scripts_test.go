package commands

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/quorate/quorate/integration/harness"
)

// TestCommands runs each script in testdata on a cluster of its own, with two nodes of 4 CPUs,
// 4096 MiB and 2 GPUs. A script's file cluster.yaml is the cluster document.
func TestCommands(t *testing.T) {
	t.Parallel()
	scripts, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			t.Parallel()
			cluster := harness.Start(t, harness.Options{Nodes: 2, GPUs: 2, Config: documentIn(t, script)})
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Setenv("PATH", filepath.Join(cluster.Dir, "bin")+":"+env.Getenv("PATH"))
					env.Setenv("QUORATE_SOCKET", cluster.Socket("login"))
					env.Setenv("QUORATE_PATIENCE", harness.Patience.String())
					env.Setenv("TZ", "UTC")
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"await": awaitOutput,
					"exits": exitsWith,
				},
			})
		})
	}
}

func documentIn(t *testing.T, script string) string {
	archive, err := txtar.ParseFile(script)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.Files {
		if file.Name == "cluster.yaml" {
			return string(file.Data)
		}
	}
	return ""
}

// scriptT makes the harness fail the script, which runs in a test of its own.
type scriptT struct {
	testing.TB
	script *testscript.TestScript
}

func (scriptT) Helper() {}

func (t scriptT) Fatalf(format string, args ...any) { t.script.Fatalf(format, args...) }

// awaitOutput is "await PATTERN PROGRAM ARGUMENTS...". It runs the program until its output matches.
func awaitOutput(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: await PATTERN PROGRAM ARGUMENTS...")
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	harness.Await(scriptT{script: ts}, "output that matches "+args[0], func() bool {
		return ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout"))
	})
}

// exitsWith is "exits STATUS PROGRAM ARGUMENTS...". The program must fail with that status.
func exitsWith(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARGUMENTS...")
	}
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v; want exit status %s", err, args[0])
	}
}
