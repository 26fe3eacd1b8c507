package request

import (
	"errors"
	"go/build"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
)

func testOrigin() *Origin {
	return &Origin{
		Directory: "/home/ann", Host: "login1", Umask: 0o027,
		Limits:      []*rpc.ResourceLimit{{Name: "CORE"}, {Name: "NOFILE", Soft: new(uint64(64))}},
		Environment: []string{"A=1", "B=2", "SLURM_JOB_ID=5", "QUORATE_TOKEN=secret"},
		Now:         time.Date(2030, 1, 2, 17, 0, 0, 0, time.FixedZone("east", 2*3600)),
		CommandLine: []string{"qsub", "job.sh"},
	}
}

// testOptions uses every option that Build resolves against another option or against the origin.
func testOptions() *Options {
	return &Options{
		Spec: rpc.JobSpec{
			WorkDir:      []byte("../run"),
			Dependencies: &rpc.Dependencies{Conditions: []*rpc.Dependency{{Kind: rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON}}},
		},
		Resources:      rpc.Resources{MinNodes: 8},
		Script:         Script{Text: []byte("#!/bin/sh\n"), Path: "job.sh", Arguments: []string{"x"}},
		DefaultName:    "job.sh",
		Hold:           true,
		CancelIfNever:  true,
		Begin:          &notation.Moment{Kind: notation.NextTimeOfDay, Wall: time.Time{}.Add(16 * time.Hour)},
		Deadline:       &notation.Moment{Kind: notation.FromNow, Offset: 48 * time.Hour},
		Memory:         Memory{PerGPU: new(uint64(100))},
		FallbackMemory: Memory{PerNode: new(uint64(5))},
		GPUs:           notation.GPUs{Type: "a100", Count: 4, Given: true},
		TasksPerGPU:    1,
		Distribution:   notation.Distribution{Text: "cyclic", Nodes: notation.Cyclic},
		Export:         Export{Base: LoginEnvironment, Variables: []string{"B", "C=3", "D"}, Text: "B,C=3,D"},
		Propagate:      Propagate{Only: true, Names: []string{"NOFILE", "STACK"}},
	}
}

const wantOfTestOptions = `
	script: "#!/bin/sh\n" hold: true
	environment: ["B=2", "C=3", "SLURM_DISTRIBUTION=cyclic", "SLURM_NTASKS_PER_GPU=1", "SLURM_EXPORT_ENV=B,C=3,D"]
	spec {
		name: "job.sh" command: "job.sh" arguments: "x" login_environment: true
		work_dir: "/home/ann/../run" submit_dir: "/home/ann" submit_host: "login1" submit_line: "qsub job.sh" umask: 027
		resource_limits {name: "NOFILE" soft: 64}
		dependencies {conditions {kind: DEPENDENCY_KIND_SINGLETON} cancel_if_never: true}
		begin_time {seconds: 1893679200} # 2030-01-03T16:00+02:00
		resources {min_nodes: 4 tasks: 4 gpus: 4 tasks_per_gpu: 1 gpu_type: "a100" memory_per_gpu_mb: 100 deadline {seconds: 1893769200}}
	}`

func expect(t *testing.T, o *Options, origin *Origin, text string, wantWarnings ...string) *rpc.SubmitJobRequest {
	t.Helper()
	want := new(rpc.SubmitJobRequest)
	if err := prototext.Unmarshal([]byte(text), want); err != nil {
		t.Fatal(err)
	}
	got, warnings, err := Build(o, origin)
	if err != nil || !slices.Equal(warnings, wantWarnings) {
		t.Fatalf("warnings %q, error %v", warnings, err)
	}
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	return got
}

const fewerNodes = "can't run 4 processes on 8 nodes, setting nnodes to 4"

func TestZeroOptionsAskForTheDefaults(t *testing.T) {
	expect(t, new(Options), testOrigin(), `
		environment: ["A=1", "B=2"]
		spec {
			work_dir: "/home/ann" submit_dir: "/home/ann" submit_host: "login1" submit_line: "qsub job.sh" umask: 027
			resource_limits {name: "CORE"} resource_limits {name: "NOFILE" soft: 64} resources {}
		}`)
}

func TestTheDialectIsTheOrigins(t *testing.T) {
	got, _, err := Build(new(Options), &Origin{Dialect: 7})
	if err != nil || got.GetSpec().GetDialect() != 7 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestBuildNeitherChangesNorSharesItsArguments(t *testing.T) {
	o, origin := testOptions(), testOrigin()
	first := expect(t, o, origin, wantOfTestOptions, fewerNodes)
	for _, message := range []proto.Message{first.Spec.Dependencies.Conditions[0], first.Spec.ResourceLimits[0], first.Spec.Resources, first.Spec} {
		proto.Reset(message)
	}
	expect(t, o, origin, wantOfTestOptions, fewerNodes)
	if diff := cmp.Diff([]any{testOptions(), testOrigin()}, []any{o, origin}, protocmp.Transform()); diff != "" {
		t.Errorf("-before +after:\n%s", diff)
	}
}

func TestBuildDoesNotDependOnTheProcess(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("B", "the process's")
	t.Setenv("D", "the process's")
	defer syscall.Umask(syscall.Umask(0o777))
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("west", -11*3600)
	expect(t, testOptions(), testOrigin(), wantOfTestOptions, fewerNodes)
}

// Neither this package nor the notation that it relies on can reach a file, a terminal or the clock.
func TestSourceReadsNothingOfTheProcess(t *testing.T) {
	impureImport := regexp.MustCompile(`^(os|syscall|net|log|math/rand|crypto/rand|path/filepath)(/|$)|/(console|client)$`)
	impureCall := regexp.MustCompile(`\btime\.(Now|Since|Until|Local)\b|\.Local\(\)|\bfmt\.F?[Pp]rint|\bunix\.(Get|Umask)`)
	for _, dir := range []string{".", "../notation"} {
		pkg, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		if i := slices.IndexFunc(pkg.Imports, impureImport.MatchString); i >= 0 {
			t.Errorf("package %s imports %s", pkg.Name, pkg.Imports[i])
		}
		for _, name := range pkg.GoFiles {
			source, err := os.ReadFile(dir + "/" + name)
			if call := impureCall.Find(source); err != nil || call != nil {
				t.Errorf("%s/%s uses %s: %v", dir, name, call, err)
			}
		}
	}
}

func TestErrorsAreValues(t *testing.T) {
	_, _, err := Build(&Options{Memory: Memory{PerNode: new(uint64(1)), PerCPU: new(uint64(1))}}, testOrigin())
	if !errors.Is(err, ErrMemoryConflict) {
		t.Errorf("two sizes of memory: %v", err)
	}
	_, warnings, err := Build(&Options{Resources: rpc.Resources{MinNodes: 3, Tasks: 2, RequiredNodes: "n[1-3]"}}, testOrigin())
	if list, ok := errors.AsType[*NodeListError](err); !ok || *list != (NodeListError{Named: 3, Allowed: 2}) || len(warnings) != 1 {
		t.Errorf("too many nodes named: %q, %v", warnings, err)
	}
	if _, _, err = Build(&Options{Resources: rpc.Resources{MinNodes: 2, SegmentNodes: 2, RequiredNodes: "n[1-3]"}}, testOrigin()); err != nil {
		t.Errorf("a list for segments to be chosen from: %v", err)
	}
	_, _, err = Build(new(Options), &Origin{Environment: []string{"A=" + strings.Repeat("x", 2<<20)}})
	if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_TOO_LARGE {
		t.Errorf("a large environment: %v", err)
	}
}
