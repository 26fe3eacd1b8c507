package slurm

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/quorate/quorate/"

// A sourceFile is a Go file of the repository that is not a test, whatever its build tags.
type sourceFile struct {
	path    string
	text    []byte
	imports []string // the repository's own packages, without the module's path
}

func sourceFiles(t *testing.T) []sourceFile {
	t.Helper()
	repository := os.DirFS("../../..")
	var files []sourceFile
	read := func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		if err != nil {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		file := sourceFile{path: name, text: text}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			if own, ok := strings.CutPrefix(imported, module); ok {
				file.imports = append(file.imports, own)
			}
		}
		files = append(files, file)
		return nil
	}
	for _, folder := range layers {
		if err := fs.WalkDir(repository, folder, read); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// layers is the layout table of docs/architecture.md, from the top down.
var layers = []string{"integration", "cmd", "server", "agent", "fsm", "config", "rpc"}

func layerOf(name string) int {
	return slices.IndexFunc(layers, func(folder string) bool { return within(name, folder) })
}

func TestImportsOnlyGoDown(t *testing.T) {
	for _, file := range sourceFiles(t) {
		for _, imported := range file.imports {
			if layerOf(imported) < layerOf(file.path) || within(file.path, "server") && within(imported, "agent") {
				t.Errorf("%s imports %s", file.path, imported)
			}
		}
	}
}

// A program that imports purego is linked dynamically.
func TestOnlyThePMIxProgramLoadsLibraries(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "../../quorate", "../../quorate-slurm").Output()
	if err != nil || len(packages) == 0 || strings.Contains(string(packages), "purego") {
		t.Errorf("quorate or quorate-slurm imports purego, or go list has failed: %v", err)
	}
}

// Outside Slurm's commands, only the code that runs, links or documents them imports them, and it imports only the
// registry, which is this package. The REST server also runs some of the commands, for their parsers.
func TestOnlyTheRegistryIsImported(t *testing.T) {
	const registry = "cmd/internal/slurm"
	allowed := []string{"cmd/quorate-slurm/main.go", "cmd/internal/ops/links.go", "cmd/internal/dev/prepare.go", "cmd/internal/manual"}
	for _, file := range sourceFiles(t) {
		registers := slices.Contains(allowed, file.path) || slices.Contains(allowed, path.Dir(file.path))
		for _, imported := range file.imports {
			if within(imported, registry) && !within(file.path, registry) && !within(file.path, "cmd/internal/rest") && (imported != registry || !registers) {
				t.Errorf("%s imports %s", file.path, imported)
			}
		}
	}
}

// The fuzzers give the commands arbitrary paths, and rely on console.Files to confine them. They do not run srun,
// salloc and scrontab, and their cluster has no node for which sbcast would run ldd.
func TestCommandsReachFilesOnlyThroughTheConsole(t *testing.T) {
	fuzzed := regexp.MustCompile(`^cmd/internal/(slurm|console|getopt|notation|request|table|view)/`)
	exempt := regexp.MustCompile(`^cmd/internal/(slurm/srun/|slurm/salloc/|slurm/broadcast/libraries\.go|slurm/scrontab/(edit|owner)\.go|console/files\.go)`)
	direct := regexp.MustCompile(`\b(os|unix|syscall)\.(Open|Creat|Read|Write|Remove|Rename|Mkdir|Stat|Lstat|Ch|Link|Symlink|Truncate|DirFS)\w*\(|"os/exec"`)
	for _, file := range sourceFiles(t) {
		if call := direct.Find(file.text); call != nil && fuzzed.MatchString(file.path) && !exempt.MatchString(file.path) {
			t.Errorf("%s uses %s", file.path, call)
		}
	}
}
