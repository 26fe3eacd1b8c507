package api

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/limits"
)

// browse gets a page, or posts a form if there is one. The headers are names and values in turn.
func browse(t testing.TB, address, form string, headers ...string) (code int, body string) {
	t.Helper()
	method := http.MethodGet
	if form != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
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

func TestTheDashboardAnswersOnlyItsOwnPagesWithItsToken(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	id := c.Submit("--hold", "--wrap", "true")
	home, job := c.Dashboard(), fmt.Sprint("job?id=", id)
	address, err := url.Parse(home)
	if err != nil || address.Hostname() != "127.0.0.1" {
		t.Fatalf("the address is %s", home)
	}
	origin := "http://" + address.Host
	for what, request := range map[string][]string{
		"no token":         {origin + "/" + job},
		"a wrong token":    {strings.TrimSuffix(home, "/") + "X/" + job},
		"another origin":   {home + job, "Origin", "http://example.org"},
		"another port":     {home + job, "Origin", "http://127.0.0.1:1"},
		"a cross-site use": {home + job, "Sec-Fetch-Site", "cross-site"},
		"a foreign name":   {home + job, "Host", "example.org"},
	} {
		for _, form := range []string{"", "verb=cancel"} {
			if code, _ := browse(t, request[0], form, request[1:]...); code != http.StatusForbidden {
				t.Errorf("%s with the form %q got %d", what, form, code)
			}
		}
	}
	c.AwaitState(id, "PENDING")
	if code, body := browse(t, home+job, "verb=cancel", "Origin", origin); code != http.StatusOK {
		t.Errorf("its own form got %d: %s", code, body)
	}
	c.AwaitState(id, "CANCELLED")
}

func TestTheDashboardShowsUsersTextAsTextAndSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	const markup = `"><script>alert(1)</script>`
	id := c.Submit("--job-name", markup, "--comment", markup, "--time", "60", "--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	c.Run("scontrol", "update", "nodename=node1", "state=drain", "reason="+markup)
	home := c.Dashboard()
	for _, page := range []string{"", "queue", "queue?name=" + url.QueryEscape(markup), fmt.Sprint("job?id=", id), "timeline", "node?name=node1"} {
		code, body := browse(t, home+page, "")
		if code != http.StatusOK || strings.Contains(body, "<script>alert") || !strings.Contains(body, "&lt;script&gt;alert(1)") {
			t.Errorf("%q got %d:\n%s", page, code, body)
		}
	}
	for page, said := range map[string]string{
		"job?id=99":           "there is no job 99",
		"job?id=seven":        "is not a job id",
		"queue?user=nosuch":   "there is no user nosuch",
		"queue?state=asleep":  "the state is running, waiting or finished",
		"queue?user=%ff":      "there is no user",
		"queue?page=last":     "not a page token",
		"timeline?nodes=gpu7": "gpu7",
		"node?name=":          "not the name of one node",
		"fairshare?tree=oak":  "oak",
	} {
		code, body := browse(t, home+page, "")
		_, problem, _ := strings.Cut(body, `id="problem"`)
		problem, _, _ = strings.Cut(problem, "</p>")
		if code/100 != 4 || !strings.Contains(problem, said) {
			t.Errorf("%q got %d: %s", page, code, problem)
		}
	}
}

func TestTheQueuePageKeepsItsFilterFromPageToPage(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	job := c.Request("true")
	job.Hold = true
	submitMany(t, c.Client, job, 150)
	c.Submit("--hold", "--job-name=other", "--wrap", "true")

	queue := c.Dashboard() + "queue"
	turn := func(body, way string) string {
		link := regexp.MustCompile(`href="([^"]*)"[^>]* rel="` + way).FindStringSubmatch(body)
		if link == nil {
			t.Fatalf("there is no link to the %s page:\n%s", way, body)
		}
		_, body = browse(t, queue+html.UnescapeString(link[1]), "")
		return body
	}
	_, first := browse(t, queue+"?name=test", "")
	second := turn(first, "next")
	harness.ExpectText(t, second, "Page 2 of 2", `"job?id=101"`)
	if rows := strings.Count(second, `"job?id=`); rows != 50 {
		t.Errorf("the second page has %d rows", rows)
	}
	harness.ExpectText(t, turn(second, "prev"), "Page 1 of 2", `"job?id=100"`)
}

// BenchmarkDashboard serves each page with 100,000 jobs waiting. Of its 5,000 nodes only one runs.
func BenchmarkDashboard(b *testing.B) {
	document := "nodes: [{names: 'node[1-5000]', cpus: 64, memory: 256G}]\ntopology:\n  switches:\n  - {name: core, switches: 's[0-124]'}\n"
	for leaf := range 125 {
		document += fmt.Sprintf("  - {name: s%d, nodes: 'node[%d-%d]'}\n", leaf, 40*leaf+1, 40*leaf+40)
	}
	c := harness.Start(b, harness.Options{Config: document})
	job := c.Request("exec sleep 3600")
	job.Spec.Stdout = []byte("/dev/null")
	for batch := range 100 {
		job.Spec.Resources.CpusPerTask = uint32(16 + batch%48)
		submitMany(b, c.Client, job, limits.Batch)
	}
	home := c.Dashboard()
	for name, page := range map[string]string{
		"overview": "", "queue": "queue?state=waiting", "job": "job?id=99999", "timeline": "timeline", "fairshare": "fairshare",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if code, body := browse(b, home+page, ""); code != http.StatusOK {
					b.Fatalf("%d: %s", code, body)
				}
			}
		})
	}
}

func TestTheDashboardShowsANodesShapeAndLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Sockets: 2, CoresPerSocket: 3, GPUs: 2})
	harness.Await(t, "the node's load", func() bool { return c.Node("node1").GetLoad() != nil })
	_, body := browse(t, c.Dashboard()+"node?name=node1", "")
	harness.ExpectText(t, body, "<dd>2:3:1", "<dd>gpu:2(S:0-1)", "<dt>Load<dd>", "<dt>Free memory<dd>", "Next to start here")
}
