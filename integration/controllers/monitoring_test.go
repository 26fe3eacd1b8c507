package controllers

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

const httpPort = "7821"

// httpRoots returns the URL of each controller's HTTP port.
func httpRoots(c *harness.Cluster) map[string]string {
	roots := map[string]string{}
	for _, controller := range c.Status().Controllers {
		host, _, _ := net.SplitHostPort(controller.Address)
		roots[controller.Name] = "http://" + net.JoinHostPort(host, httpPort)
	}
	return roots
}

func fetchPage(t *testing.T, url string) (code int, body string) {
	t.Helper()
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: harness.Patience}
	response, err := direct.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// awaitSamples waits until one scrape has a line to match each pattern, and returns it.
func awaitSamples(t *testing.T, root string, patterns ...string) (scrape string) {
	t.Helper()
	missing := patterns
	defer func() {
		if len(missing) > 0 {
			t.Logf("nothing matches %q in:\n%s", missing, scrape)
		}
	}()
	harness.Await(t, "the metrics of "+root, func() bool {
		_, scrape = fetchPage(t, root+"/metrics")
		missing = slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
			return regexp.MustCompile("(?m)^quorate_" + pattern + "$").MatchString(scrape)
		})
		return len(missing) == 0
	})
	return scrape
}

// metricsNamedIn returns what a pattern's group matches in a text, less the suffix of a histogram's buckets.
func metricsNamedIn(pattern, text string) (names []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.TrimSuffix(match[1], "_bucket"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestMetricsFollowTheClusterAndOutlastItsQuorum(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2, Env: []string{"QUORATE_HTTP_LISTEN=" + httpPort}})
	c.Run("scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=fan")
	c.AwaitState(c.Submit("--wrap", "false"), "FAILED")
	c.Run("scancel", fmt.Sprint(c.Submit("--hold", "--array=1-5", "--wrap", "true")))
	requeued := c.Submit("--wrap", harness.Gate("requeued"))
	c.AwaitGate("requeued")
	c.Run("scontrol", "requeuehold", fmt.Sprint(requeued))
	c.Submit("-c3", "--mem=1", "--wrap", harness.Gate("running"))
	c.AwaitGate("running")
	c.Submit("-c3", "--array=1-4", "--wrap", "true")

	cluster := []string{
		`jobs{state="pending"} 5`, `jobs{state="running"} 1`, `queue_jobs{partition="batch"} 1`,
		`jobs_finished_total{state="failed"} 1`, `jobs_finished_total{state="cancelled"} 5`, `jobs_finished_total{state="completed"} 0`,
		`requeues_total{cause="request"} 1`, `requeues_total{cause="node_failure"} 0`, `nodes{state="busy"} 1`, `nodes{state="drained"} 1`,
		`cpus{use="allocated"} 3`, `cpus{use="idle"} 1`, `cpus{use="unavailable"} 4`, `memory_bytes{use="allocated"} 1.048576e\+06`,
		`raft_log_write_seconds_count [1-9].*`, `states_differ 0`,
	}
	roots := httpRoots(c)
	var scrapes string
	for _, root := range roots {
		scrapes += awaitSamples(t, root, append(cluster, "raft_has_leader 1")...)
		harness.Await(t, "readiness", func() bool { code, _ := fetchPage(t, root+"/readyz"); return code == http.StatusOK })
	}
	for _, counted := range []string{`calls_total{code="OK",method="SubmitJob"}`, "raft_commit_seconds_count", "scheduler_pass_seconds_count", "scheduler_starts_total"} {
		if !regexp.MustCompile("(?m)^quorate_" + counted + " [1-9]").MatchString(scrapes) {
			t.Errorf("no controller has counted %s", counted)
		}
	}

	served := metricsNamedIn(`# TYPE (quorate_\w+)`, scrapes)
	if documented := metricsNamedIn("`(quorate_\\w+)`", readText(t, "../../docs/monitoring.md")); !slices.Equal(documented, served) {
		t.Errorf("the manual lists %v\nand these are served: %v", documented, served)
	}
	for _, name := range metricsNamedIn(`(quorate_\w+)`, readText(t, "../../config/packaging/alerts.yaml")) {
		if !slices.Contains(served, name) {
			t.Errorf("an alert reads %s, which is not served", name)
		}
	}

	c.Dev("kill", "ctl1")
	c.Dev("kill", "ctl2")
	awaitSamples(t, roots["ctl3"], append(cluster, "raft_has_leader 0", "raft_leader 0")...)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable, "/debug/pprof/": http.StatusNotFound} {
		if code, body := fetchPage(t, roots["ctl3"]+path); code != want {
			t.Errorf("without a quorum, %s answers %d %s", path, code, body)
		}
	}
}

func TestProfilesAndJSONLogsOnRequest(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Env: []string{"QUORATE_HTTP_LISTEN=" + httpPort, "QUORATE_PPROF=true", "QUORATE_LOG_FORMAT=json"}})
	if _, stacks := fetchPage(t, httpRoots(c)["ctl1"]+"/debug/pprof/goroutine?debug=1"); !strings.Contains(stacks, "hashicorp/raft") {
		t.Errorf("the profile is %.200q", stacks)
	}
	for _, daemon := range []string{"ctl1", "node1"} {
		for line := range strings.SplitSeq(strings.TrimSpace(readText(t, filepath.Join(c.Dir, daemon+".log"))), "\n") {
			var entry struct{ Time, Level, Msg string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
				t.Errorf("%s logged %q: %v", daemon, line, err)
			}
		}
	}
}
