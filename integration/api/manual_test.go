//go:build clients

package api

import (
	"bytes"
	"fmt"
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// compilePatience allows for compiling gRPC afresh.
const compilePatience = 10 * time.Minute

// outside is a user's machine, with Quorate's source in ~/quorate and no network. Git finds that source
// at the module's URL, and every other module comes from this machine's cache.
type outside struct {
	cluster *harness.Cluster
	env     []string
}

func newOutside(t *testing.T) outside {
	t.Helper()
	if os.Getenv("CLIENTS") == "" {
		t.Fatal("run this by make test-api")
	}
	c, home := harness.Start(t, harness.Options{Controllers: 3}), harness.TempDir(t)
	goEnv := func(name string) string { return harness.Execute(t, exec.Command("go", "env", name)).Succeeded(t) }
	o := outside{c, []string{
		"HOME=" + home, "QUORATE_SOCKET=" + c.Socket("login"),
		"PATH=" + strings.Join([]string{c.Dir + "/bin", goEnv("GOROOT") + "/bin", os.Getenv("CLIENTS") + "/bin", os.Getenv("PATH")}, ":"),
		"GOPROXY=file://" + goEnv("GOMODCACHE") + "/cache/download", "GOPRIVATE=github.com/quorate/quorate", "GOSUMDB=off",
		"GOCACHE=" + goEnv("GOCACHE"), "GOFLAGS=-modcacherw " + goEnv("GOFLAGS"), "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GIT_ALLOW_PROTOCOL=file",
	}}
	o.shell(t, `git config --global url."file://$HOME/quorate".insteadOf https://github.com/quorate/quorate
		git init --quiet ~/quorate && cd ~/quorate
		git --work-tree "$1" add --all
		git -c user.name=test -c user.email=test@example.org commit --quiet --message 'The source under test'
		git checkout --quiet .`, filepath.Dir(goEnv("GOMOD")))
	return o
}

// shell runs a script that must succeed, and returns its output.
func (o outside) shell(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-e", "-o", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir, cmd.Env = o.cluster.Work, o.env
	return harness.ExecuteWithin(t, cmd, compilePatience).Succeeded(t)
}

// expect compares an output with a text in which "…" stands for anything within a line.
func expect(t *testing.T, what, got, want string) {
	t.Helper()
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), "…", ".*")
	if !regexp.MustCompile("^" + pattern + "$").MatchString(strings.TrimSpace(got)) {
		t.Errorf("%s\nprinted:\n%s\nin place of:\n%s", what, got, want)
	}
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	// An example is a command, its further lines, and its output.
	example  = regexp.MustCompile(`(?m)^\$ (.*\n(?:> .*\n)*)((?:[^$].*\n)*)`)
	fileName = regexp.MustCompile(`^(?:#|//) (\S+)\n`)
)

// One cluster and one module serve both parts, since compiling is most of the time.
func TestTheManualAndTheExamplesWorkFromOutside(t *testing.T) {
	o := newOutside(t)
	if t.Run("manual", o.testManual) {
		t.Run("examples", o.testExamples)
	}
}

// testManual types the console blocks of docs/api.md into one shell. Every other block is a file.
func (o outside) testManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	const mark = "--- the next command\n"
	script := "exec 2>&1\n"
	var commands, outputs []string
	for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
		if name := fileName.FindStringSubmatch(block[2]); name != nil {
			script += fmt.Sprintf("cat > %s <<'END'\n%sEND\n", name[1], block[2])
		} else if block[1] != "console" {
			t.Fatalf("this block is neither a session nor a named file:\n%s", block[0])
		}
		for _, found := range example.FindAllStringSubmatch(block[2], -1) {
			commands, outputs = append(commands, found[1]), append(outputs, found[2])
			script += "echo " + mark + strings.ReplaceAll(found[1], "\n> ", "\n")
		}
	}
	printed := strings.Split(o.shell(t, script), mark)[1:]
	if len(printed) != len(commands) || len(commands) == 0 {
		t.Fatalf("%d of %d commands ran", len(printed), len(commands))
	}
	for i, command := range commands {
		expect(t, command, printed[i], outputs[i])
	}
}

// testExamples runs each example of the SDK as the program that go doc makes of it, with only a token.
func (o outside) testExamples(t *testing.T) {
	outputs := map[string]string{
		"_submit":       "submitted job …\nrefused for spec.partitions",
		"Client_Wait":   "FAILED with the highest exit code 3",
		"Client_Events": "submitted PENDING\nstarted RUNNING\nfinished COMPLETED",
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "../../rpc/client/example_test.go", nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	examples := doc.Examples(file)
	if len(examples) != len(outputs) {
		t.Fatalf("there are %d examples, and outputs for %d", len(examples), len(outputs))
	}
	for _, example := range examples {
		var program bytes.Buffer
		if err := format.Node(&program, files, example.Play); err != nil {
			t.Fatal(err)
		}
		o.cluster.WriteFile("main.go", program.String())
		expect(t, "Example"+example.Name, o.shell(t, "unset QUORATE_SOCKET; . ./quorate.env; go run ."), outputs[example.Name])
	}
}
