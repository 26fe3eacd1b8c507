package rest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
)

// The tests with a cluster, and with Slurm's documents, are in integration/rest.

func TestEveryRefusalHasSlurmsNumber(t *testing.T) {
	for number := range rpc.Problem_name {
		for _, field := range []string{"", "spec.nice", "spec.resources.gres", "spec.resources.min_time"} {
			refusal := &rpc.Failure{Problem: rpc.Problem(number), Field: field}
			if e := errnoOf(refusal); e.number == unspecified && e.text != console.Wording(nil) {
				t.Errorf("%q has no number", e.text)
			}
		}
	}
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "", "unix:"} {
		if listener, _, err := (Endpoint{Address: address}).Listen(); err == nil {
			t.Errorf("%q is served at %s", address, listener.Addr())
		}
	}
}

func TestWhatNeedsNoCluster(t *testing.T) {
	handler := new(Server).handler()
	for request, want := range map[string]int{
		"GET /openapi/v3": http.StatusOK, "GET /slurm/v0.0.42/jobs": http.StatusUnauthorized, "POST /slurm/v0.0.44/job/submit/": http.StatusUnauthorized,
		"PUT /slurm/v0.0.44/jobs": http.StatusMethodNotAllowed, "GET /slurm/v0.0.41/jobs": http.StatusNotFound,
	} {
		method, path, _ := strings.Cut(request, " ")
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(method, path, nil))
		if answer.Code != want {
			t.Errorf("%s has the status %d, want %d", request, answer.Code, want)
		}
	}
	for _, r := range routes(slurmjson.Latest) {
		var text strings.Builder
		if err := slurmjson.Write(&text, r.handler.empty(), slurmjson.Latest, slurmjson.Compact); err != nil || !json.Valid([]byte(text.String())) {
			t.Errorf("the empty answer of %s is %s: %v", r.id, &text, err)
		}
	}
}

func describe(body string) (options []string, err error) {
	c := &call{Request: httptest.NewRequest(http.MethodPost, "/", io.NopCloser(strings.NewReader(body)))}
	job, err := c.readForm(jobFields(false))
	if err != nil {
		return nil, err
	}
	return slices.Compact(job.arguments()), nil
}

func TestFieldsBecomeOptions(t *testing.T) {
	for body, want := range map[string]string{
		`{"time_limit": 5, "memory_per_cpu": {"set": true, "number": 7}, "tasks": "3"}`:        "ntasks=3 mem-per-cpu=7 time=5",
		`{"time_limit": {"infinite": true}, "begin_time": 99, "deadline": "noon"}`:             "time=infinite begin=uts99 deadline=noon",
		`{"tasks": 4294967294, "cpus_per_task": 65534, "name": "", "x11": [], "crontab": {}}`:  "",
		`{"tres_per_job": "gres/gpu:a100=2", "minimum_nodes": 2, "maximum_nodes": 3}`:          "nodes=2-3 gpus=a100:2",
		`{"kill_warning_signal": 10, "kill_warning_flags": "BATCH_JOB", "shared": ["user"]}`:   "exclusive=user signal=B:10",
		`{"memory_binding_type": ["MAP", "VERBOSE"], "memory_binding": "0,1", "requeue": "0"}`: "no-requeue= mem-bind=map_mem:0,1,verbose",
		`{"tasks": 1.5}`:                    "tasks: 1.5 is not a whole number",
		`{"tasks": 2, "minimum_cpus": 3}`:   "minimum_cpus: it is 3, but the tasks have only 2 CPUs; raise cpus_per_task",
		`{"selinux_context": "user_u:r:t"}`: "selinux_context: it is not supported: jobs get no SELinux context",
	} {
		options, err := describe(body)
		got := strings.Join(options, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", body, got, want)
		}
	}
}

func FuzzDescription(f *testing.F) {
	f.Add(`{"tasks": 2, "cpus_per_task": 9223372036854775807, "minimum_cpus": -1, "rlimits": {"as": 1}, "flags": ["x"], "deadline": ""}`)
	f.Fuzz(func(t *testing.T, body string) {
		if _, err := describe(body); err != nil && failureOf(err).status == http.StatusOK {
			t.Errorf("%v has the status 200", err)
		}
	})
}

func TestOneUsersTurnsLeaveAnothers(t *testing.T) {
	var all turns
	var ends []func()
	take := func(ctx context.Context, key laneKey) error {
		end, err := all.take(ctx, key)
		if err == nil {
			ends = append(ends, end)
		}
		return err
	}
	for _, key := range append(slices.Repeat([]laneKey{{uid: 1}}, turnsPerUser), laneKey{uid: 1, changes: true}, laneKey{uid: 2}) {
		if err := take(t.Context(), key); err != nil {
			t.Fatal(err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := take(ended, laneKey{uid: 1}); err == nil || failureOf(err).status != http.StatusServiceUnavailable {
		t.Errorf("a request past the user's turns gets %v", err)
	}
	for _, end := range ends {
		end()
	}
	if len(all.lanes) > 0 {
		t.Errorf("lanes are left: %v", all.lanes)
	}
}
