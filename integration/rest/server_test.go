//go:build rest

package rest

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/slurmschema"
)

// A restClient calls a quorate rest, and checks each answer against Slurm's document and against the server's own.
type restClient struct {
	t       *testing.T
	url     string
	http    *http.Client
	version string
	headers http.Header
	own     func() (*openapi3.T, error)
}

// serveREST starts quorate rest with some flags, and returns its URL.
func serveREST(t *testing.T, c *harness.Cluster, flags ...string) string {
	t.Helper()
	url, err := c.Background("quorate", append([]string{"rest", "--listen=127.0.0.1:0"}, flags...)...).ReadString('\n')
	if err != nil {
		t.Fatalf("quorate rest printed no address: %v", err)
	}
	return strings.TrimSpace(url)
}

// startREST starts quorate rest, and returns a client with the token of the user who runs the test. That is an administrator.
func startREST(t *testing.T, c *harness.Cluster) *restClient {
	t.Helper()
	return newRESTClient(t, serveREST(t, c), new(http.Transport)).with("X-SLURM-USER-TOKEN", issue(t, c))
}

func newRESTClient(t *testing.T, url string, transport *http.Transport) *restClient {
	r := &restClient{t: t, url: url, http: &http.Client{Transport: transport, Timeout: harness.Patience}, version: latest, headers: http.Header{}}
	t.Cleanup(transport.CloseIdleConnections)
	r.own = sync.OnceValues(func() (*openapi3.T, error) {
		_, text := r.send(http.MethodGet, "/openapi/v3", nil)
		return openapi3.NewLoader().LoadFromData(text)
	})
	return r
}

// issue returns the token that scontrol token prints.
func issue(t *testing.T, c *harness.Cluster, args ...string) string {
	t.Helper()
	token, found := strings.CutPrefix(c.Run("scontrol", append([]string{"token"}, args...)...), "SLURM_JWT=")
	if !found {
		t.Fatalf("scontrol token printed %q", token)
	}
	return token
}

// with returns a client that also sends a header, or that leaves it out if the text is empty.
func (r *restClient) with(header, text string) *restClient {
	changed := *r
	changed.headers = r.headers.Clone()
	changed.headers.Del(header)
	if text != "" {
		changed.headers.Set(header, text)
	}
	return &changed
}

// in returns a client for a subtest and a version.
func (r *restClient) in(t *testing.T, version string) *restClient {
	changed := *r
	changed.t, changed.version = t, version
	return &changed
}

func (r *restClient) send(method, path string, body io.Reader) (*http.Response, []byte) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, body)
	if err != nil {
		r.t.Fatal(err)
	}
	request.Header = r.headers.Clone()
	if body != nil && request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := r.http.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return response, text
}

// try makes a request such as "GET jobs" or "GET db/job/7", and returns the status and the checked answer.
func (r *restClient) try(request, body string) (int, value) {
	r.t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path := "/slurm/" + r.version + "/" + rest
	if rest, inDB := strings.CutPrefix(rest, "db/"); inDB {
		path = "/slurmdb/" + r.version + "/" + rest
	}
	var content io.Reader
	if body != "" {
		content = strings.NewReader(body)
	}
	response, text := r.send(method, path, content)
	if kind := response.Header.Get("Content-Type"); kind != "application/json" {
		r.t.Fatalf("%s: the status is %d and the type %q: %s", request, response.StatusCode, kind, text)
	}
	own, err := r.own()
	if err != nil {
		r.t.Fatal(err)
	}
	if err := answerSchema(r.t, own, method, path).VisitJSON(decode(r.t, text).raw); err != nil {
		r.t.Errorf("%s: the answer does not fit the server's own document: %.2000v", request, err)
	}
	answer := validateWith(r.t, answerSchema(r.t, slurmschema.Document(r.t, r.version), method, path), text)
	answer.path = request + ": "
	answer.expect(facts{"meta.plugin.data_parser": "data_parser/" + r.version})
	return response.StatusCode, answer
}

// call is try for a request that must succeed.
func (r *restClient) call(request, body string) value {
	r.t.Helper()
	status, answer := r.try(request, body)
	if status != http.StatusOK || answer.at("errors").String() != "[]" {
		r.t.Fatalf("%s: the status is %d: %s", request, status, answer.at("errors"))
	}
	return answer
}

func (r *restClient) get(path string) value {
	r.t.Helper()
	return r.call("GET "+path, "")
}

// fails checks a request's status, its error's number, and a part of that error's description.
func (r *restClient) fails(request, body string, status int, number, said string) value {
	r.t.Helper()
	got, answer := r.try(request, body)
	if failures := answer.at("errors"); got != status || failures.each("error_number") != number || !strings.Contains(failures.each("description"), said) {
		r.t.Errorf("%s %.200s: want the status %d, the error %s and %q; got %d: %s", request, body, status, number, said, got, failures)
	}
	return answer
}

// submission returns the body that submits a script with some further fields, each after a comma.
func submission(dir, script, fields string) string {
	return `{"job": {"script": "#!/bin/sh\n` + script + `", "current_working_directory": "` + dir + `", "environment": ["PATH=/usr/bin:/bin"]` + fields + "}}"
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// answerSchema finds the operation of a path, with or without its last slash.
func answerSchema(t *testing.T, doc *openapi3.T, method, path string) *openapi3.Schema {
	t.Helper()
	path, _, _ = strings.Cut(path, "?")
	path = strings.TrimSuffix(path, "/")
	parent := path[:strings.LastIndex(path, "/")+1]
	for _, wanted := range []string{path, parent + "*"} {
		for template, item := range doc.Paths.Map() {
			if operation := item.GetOperation(method); operation != nil && placeholder.ReplaceAllString(strings.TrimSuffix(template, "/"), "*") == wanted {
				return operation.Responses.Status(http.StatusOK).Value.Content.Get("application/json").Schema.Value
			}
		}
	}
	t.Fatalf("the document %s has no %s %s", doc.Info.Title, method, path)
	return nil
}
