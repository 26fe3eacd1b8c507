//go:build rest

package rest

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/slurmschema"
)

const (
	generator     = "github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@v2.9.0"
	generatedDeps = "require github.com/oapi-codegen/runtime v1.10.1\n"
	// buildPatience allows for fetching and compiling the generator, the first time.
	buildPatience = 8 * time.Minute
)

// generate makes a module whose package slurm is a client of some operations of a document, or of all, and builds it with the
// files that are in dir.
func generate(t *testing.T, dir, document string, operations ...string) {
	t.Helper()
	module := os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module generated\n\ngo 1.26.0\n\n"+generatedDeps), 0o644)
	if err := errors.Join(module, os.Mkdir(filepath.Join(dir, "slurm"), 0o755)); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{
		{"run", generator, "-package=slurm", "-generate=types,client", "-include-operation-ids=" + strings.Join(operations, ","), "-o=slurm/client.go", document},
		{"build", "-mod=mod", "./..."},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		harness.ExecuteWithin(t, cmd, buildPatience).Succeeded(t)
	}
}

// whileLeaderDies begins something while the leader is frozen, so that it goes to a controller that will never answer. It then
// kills that leader, and starts it again once the thing is done.
func whileLeaderDies(c *harness.Cluster, begin, finish func()) {
	leader := c.Dev("kill", "leader", "--signal=STOP")
	begin()
	c.AwaitLeader(leader)
	c.Dev("kill", leader)
	finish()
	c.Dev("start", leader)
	c.AwaitControllers()
}

func TestAGeneratedClientRidesOutFailovers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/generated")); err != nil {
		t.Fatal(err)
	}
	generate(t, dir, filepath.Join(os.Getenv("OPENAPI"), "openapi-v0.0.44.json"), "slurm_v0044_post_job_submit", "slurm_v0044_get_job", "slurm_v0044_delete_job")
	build := exec.Command("go", "build", "-o", "client", ".")
	build.Dir = dir
	harness.ExecuteWithin(t, build, buildPatience).Succeeded(t)

	c := harness.Start(t, harness.Options{Controllers: 3})
	program := c.Command(filepath.Join(dir, "client"), serveREST(t, c), issue(t, c), c.Work)
	program.Stderr = os.Stderr
	steps, inErr := program.StdinPipe()
	output, outErr := program.StdoutPipe()
	if err := errors.Join(inErr, outErr, program.Start()); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(3*harness.Patience, func() { _ = program.Process.Kill() }).Stop()
	outcomes := bufio.NewScanner(output)
	for _, step := range [][2]string{{"submit", "1"}, {"RUNNING", "RUNNING"}, {"cancel", "0 failures"}, {"CANCELLED", "CANCELLED"}} {
		begin := func() { fmt.Fprintln(steps, step[0]) }
		finish := func() {
			if !outcomes.Scan() || outcomes.Text() != step[1] {
				t.Fatalf("%s: the client printed %q, want %q", step[0], outcomes.Text(), step[1])
			}
		}
		if step[0] == "cancel" {
			c.AwaitFile("starts")
		}
		if step[0] == "CANCELLED" {
			begin()
			finish()
		} else {
			whileLeaderDies(c, begin, finish)
		}
	}
	if err := errors.Join(steps.Close(), program.Wait()); err != nil {
		t.Error(err)
	}
	if jobs, starts := c.Jobs(), c.ReadFile("starts"); len(jobs) != 1 || strings.Count(starts, "started") != 1 {
		t.Errorf("there are %d jobs, which wrote %q", len(jobs), starts)
	}
}

// Some of these submissions are committed by a leader that dies before it answers.
func TestEachSubmissionMakesOneJobThroughAFailover(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	r := startREST(t, c)
	var submitted atomic.Int64
	var stop atomic.Bool
	var submitters sync.WaitGroup
	for range 6 {
		submitters.Go(func() {
			for !stop.Load() {
				status, answer := r.try("POST job/submit", submission("/", "true", `, "hold": true`))
				if status != http.StatusOK {
					t.Errorf("a submission has the status %d: %s", status, answer.at("errors"))
				}
				submitted.Add(1)
			}
		})
	}
	more := func() {
		goal := submitted.Load() + 20
		harness.Await(t, "more submissions", func() bool { return submitted.Load() >= goal })
	}
	more()
	first := c.Dev("kill", "leader")
	more()
	stop.Store(true)
	submitters.Wait()
	if jobs := len(c.Jobs()); int64(jobs) != submitted.Load() {
		t.Errorf("%d submissions have made %d jobs", submitted.Load(), jobs)
	}
	r.get("ping").expect(facts{"pings.0.pinged": "UP", "pings.0.primary": "true"})
	r.get("ping").at("pings").where("hostname", first).expect(facts{"pinged": "DOWN", "responding": "false", "primary": "false"})

	c.Dev("kill", "leader")
	harness.Await(t, "ping to say that there is no leader", func() bool {
		status, answer := r.try("GET ping", "")
		return status == http.StatusOK && strings.Contains(answer.at("warnings").each("description"), "no leader")
	})
	impatient, err := c.Background("/bin/sh", "-c", "QUORATE_PATIENCE=3s exec quorate rest --listen 127.0.0.1:0").ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	r.url = strings.TrimSpace(impatient)
	r.fails("POST job/submit", submission("/", "true", ""), http.StatusBadGateway, "1800", "no answer from the cluster")
}

func TestAFrozenControllerSoonDelaysNoRequest(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	r := startREST(t, c)
	r.get("jobs")
	c.Dev("kill", "leader", "--signal=STOP")
	id := r.call("POST job/submit", submission("/", "true", `, "hold": true`)).at("job_id").String()
	harness.Await(t, "requests to pass over the frozen controller", func() bool {
		began := time.Now()
		for range 3 {
			if ids := r.get("jobs").at("jobs").each("job_id"); ids != id {
				t.Fatalf("the jobs are %s, want %s", ids, id)
			}
		}
		return time.Since(began) < client.DefaultPatience/2 // One call to that controller takes so long.
	})
}

func TestOurDocumentIsValidAndHasSlurmsOperations(t *testing.T) {
	t.Parallel()
	r := startREST(t, harness.Start(t, harness.Options{}))
	own, err := r.own()
	if err == nil {
		err = own.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	var newest []string
	for _, version := range slurmschema.Versions {
		for path, item := range slurmschema.Document(t, version).Paths.Map() {
			for method, theirs := range item.Operations() {
				if ours := own.Paths.Value(path); ours != nil && ours.GetOperation(method) != nil {
					if id := ours.GetOperation(method).OperationID; id != theirs.OperationID {
						t.Errorf("%s %s is %s, and in Slurm %s", method, path, id, theirs.OperationID)
					}
					ours.SetOperation(method, nil)
					newest = append(newest, theirs.OperationID)
					continue
				}
				_, text := r.send(method, placeholder.ReplaceAllString(path, "1"), nil)
				harness.ExpectText(t, string(text), "is not supported: ")
			}
		}
	}
	for path, item := range own.Paths.Map() {
		if len(item.Operations()) > 0 {
			t.Errorf("Slurm lacks an operation of %s", path)
		}
	}

	dir := t.TempDir()
	_, text := r.send(http.MethodGet, "/openapi.json", nil)
	if err := os.WriteFile(filepath.Join(dir, "openapi.json"), text, 0o644); err != nil {
		t.Fatal(err)
	}
	generate(t, dir, "openapi.json", slices.DeleteFunc(newest, func(id string) bool { return !strings.Contains(id, "v0044") })...)
}
