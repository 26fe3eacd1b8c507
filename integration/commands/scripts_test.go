package commands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/quorate/quorate/integration/harness"
)

// TestCommands runs each script in testdata that needs no other users, on a cluster of its own.
// docs/development.md describes the format.
func TestCommands(t *testing.T) { runScripts(t, false) }

func runScripts(t *testing.T, withUsers bool) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range append(paths, exampleScript(t)) {
		s, err := readScript(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if s.needsUsers == withUsers {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), s.run)
		}
	}
}

// exampleScript writes the example of docs/development.md to a file, and returns its path.
func exampleScript(t *testing.T) string {
	page, err := os.ReadFile("../../docs/development.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, found := strings.Cut(string(page), "```txtar\n")
	if !found {
		t.Fatal("docs/development.md has no example of a text script")
	}
	example, _, _ := strings.Cut(rest, "```")
	path := filepath.Join(t.TempDir(), "development.md.txtar")
	if err := os.WriteFile(path, []byte(example), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// script is a text script, and what it asks of its cluster.
type script struct {
	path       string
	cluster    harness.Options
	needsUsers bool
}

// readScript reads the parts of a script that must be known before its cluster starts: the commands cluster and
// users, and the file cluster.yaml.
func readScript(path string) (*script, error) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		return nil, err
	}
	s := &script{path: path, cluster: harness.Options{Nodes: 2, GPUs: 2}}
	for line := range strings.Lines(string(archive.Comment)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		switch {
		case len(words) == 0:
		case words[0] == "users":
			s.needsUsers = true
		case words[0] == "cluster":
			if err := s.setSizes(words[1:]); err != nil {
				return nil, err
			}
		}
	}
	for _, file := range archive.Files {
		if file.Name == "cluster.yaml" {
			s.cluster.Config = string(file.Data)
		}
	}
	return s, nil
}

// setSizes takes the arguments of "cluster KEY=NUMBER...".
func (s *script) setSizes(args []string) error {
	sizes := map[string]*int{
		"controllers": &s.cluster.Controllers, "nodes": &s.cluster.Nodes,
		"cpus": &s.cluster.CPUs, "memory": &s.cluster.MemoryMB, "gpus": &s.cluster.GPUs,
		"sockets": &s.cluster.Sockets, "cores": &s.cluster.CoresPerSocket, "threads": &s.cluster.ThreadsPerCore,
	}
	for _, arg := range args {
		key, text, _ := strings.Cut(arg, "=")
		number, err := strconv.Atoi(text)
		if sizes[key] == nil || err != nil || number < 0 || number == 0 && key != "gpus" {
			return fmt.Errorf("cluster takes a number of controllers, nodes, cpus, memory, gpus, sockets, cores or threads, as in nodes=4; got %q", arg)
		}
		*sizes[key] = number
	}
	return nil
}

func (s *script) run(t *testing.T) {
	t.Parallel()
	var usersDir string
	if s.needsUsers {
		s.cluster.Wrapper, usersDir = harness.WithUsers(t)
	}
	cluster := harness.Start(t, s.cluster)
	takenAlready := func(*testscript.TestScript, bool, []string) {} // by readScript
	testscript.Run(t, testscript.Params{
		Files: []string{s.path},
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Join(cluster.Dir, "bin")+":"+env.Getenv("PATH"))
			env.Setenv("QUORATE_SOCKET", cluster.Socket("login"))
			env.Setenv("QUORATE_PATIENCE", harness.Patience.String())
			env.Setenv("TZ", "UTC")
			if !s.needsUsers {
				return nil
			}
			env.Setenv("USERS", usersDir)
			// The users must be able to reach the script's directory, and to write in it.
			return errors.Join(os.Chmod(filepath.Dir(env.WorkDir), 0o755), os.Chmod(env.WorkDir, 0o777|os.ModeSticky))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster": takenAlready,
			"users":   takenAlready,
			"as":      s.as,
			"await":   s.await,
			"exits":   s.exits,
		},
	})
}

var uids = map[string]int{"qalice": harness.Alice, "qbob": harness.Bob, "qcarol": harness.Carol}

// execute runs "PROGRAM ARGUMENTS...", or "as USER PROGRAM ARGUMENTS...". Such a user has no supplementary groups.
func (s *script) execute(ts *testscript.TestScript, words []string) error {
	if words[0] != "as" {
		return ts.Exec(words[0], words[1:]...)
	}
	if !s.needsUsers || len(words) < 3 || uids[words[1]] == 0 {
		ts.Fatalf("usage, in a script that has the command users: as qalice|qbob|qcarol PROGRAM ARGUMENTS...")
	}
	uid := strconv.Itoa(uids[words[1]])
	return ts.Exec("setpriv", append([]string{"--reuid", uid, "--regid", uid, "--clear-groups", "--"}, words[2:]...)...)
}

// as is "as USER PROGRAM ARGUMENTS...". It is exec for another user.
func (s *script) as(ts *testscript.TestScript, negated bool, args []string) {
	err := s.execute(ts, append([]string{"as"}, args...))
	if !negated {
		ts.Check(err)
	} else if err == nil {
		ts.Fatalf("unexpected command success")
	}
}

// await is "await PATTERN PROGRAM ARGUMENTS...". It runs the program until its output matches.
func (s *script) await(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: await PATTERN PROGRAM ARGUMENTS...")
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	if pattern.MatchString("") && pattern.MatchString("anything\n") {
		ts.Fatalf(`%s matches any output, so it waits for nothing; for an empty one, use \A\z`, args[0])
	}
	harness.Await(scriptT{script: ts}, "output that matches "+args[0], func() bool {
		return s.execute(ts, args[1:]) == nil && pattern.MatchString(ts.ReadFile("stdout"))
	})
}

// exits is "exits STATUS PROGRAM ARGUMENTS...". The program must fail with that status.
func (s *script) exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARGUMENTS...")
	}
	if err := s.execute(ts, args[1:]); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v; want exit status %s", err, args[0])
	}
}

// scriptT makes the harness fail the script, which runs in a test of its own.
type scriptT struct {
	testing.TB
	script *testscript.TestScript
}

func (scriptT) Helper() {}

func (t scriptT) Fatalf(format string, args ...any) { t.script.Fatalf(format, args...) }
