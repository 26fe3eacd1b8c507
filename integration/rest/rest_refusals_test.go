//go:build rest

package rest

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

const (
	refusedStatus = http.StatusInternalServerError // Slurm's, for whatever its controller refuses
	badToken      = http.StatusNetworkAuthenticationRequired
	tokenHeader   = "X-SLURM-USER-TOKEN"
)

func TestRESTRefusals(t *testing.T) {
	t.Parallel()
	key := filepath.Join(harness.TempDir(t), "jwt.key")
	if err := os.WriteFile(key, []byte(sharedKey), 0o600); err != nil {
		t.Fatal(err)
	}
	c := harness.Start(t, harness.Options{Config: "private_data: [jobs]", Env: []string{"QUORATE_JWT_KEY_FILE=" + key}})
	r := startREST(t, c)
	for _, test := range []struct {
		name string
		run  func(*restClient, *harness.Cluster)
	}{
		{"statuses", statusesAreSlurms},
		{"bad input", badInputIsNamed},
		{"no waiting", refusalsDoNotWaitForTheBody},
		{"rights", aRequestHasOnlyItsTokensRights},
		{"listening", plainHTTPStaysOnTheHost},
		{"self-signed", clientsMaySignTokens},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(r.in(t, latest), c) })
	}
}

const sharedKey = "a key of thirty-two bytes or more\n"

func signed(t *testing.T, key string, claims jwt.MapClaims) string {
	t.Helper()
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(key))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func statusesAreSlurms(r *restClient, c *harness.Cluster) {
	brief := r.with(tokenHeader, issue(r.t, c, "lifespan=1"))
	asText := func(r *restClient, method, path string, status int, said string) {
		response, text := r.send(method, path, nil)
		if response.StatusCode != status || response.Header.Get("Content-Type") != "text/plain" || !strings.Contains(string(text), said) {
			r.t.Errorf("%s %s: got %d, %s: %s", method, path, response.StatusCode, response.Header.Get("Content-Type"), text)
		}
	}
	asText(r.with(tokenHeader, ""), http.MethodGet, "/slurm/v0.0.44/jobs", http.StatusUnauthorized, "Authentication failure")
	asText(r, http.MethodPut, "/slurm/v0.0.44/jobs", http.StatusMethodNotAllowed, "method")
	for _, path := range []string{"/", "/slurm/v0.0.44/nothing", "/slurm/v0.0.41/ping", "/slurm/v0.0.45/ping", "/slurm/v0.0.43/resources/1", "/slurm/v0.0.44/jobs/1/2"} {
		asText(r, http.MethodGet, path, http.StatusNotFound, "Unable find requested URL")
	}
	for _, request := range []string{"GET jobs", "GET ping", "GET db/qos", "GET diag", "DELETE job/1"} {
		r.with(tokenHeader, "nonsense").fails(request, "", badToken, "1007", "not one of this cluster's")
	}
	r.with(tokenHeader, "né").fails("GET jobs", "", badToken, "1007", "malformed")
	r.with(tokenHeader, strings.Repeat("x", 9000)).fails("GET jobs", "", badToken, "1007", "malformed")
	r.with("Authorization", "Bearer other").fails("GET jobs", "", badToken, "1007", "two tokens")
	r.fails("DELETE job/77", "", http.StatusNotFound, "2017", "77").expect(facts{"status.0.error.code": "2017"})
	r.fails("POST job/77", `{"comment": "x"}`, http.StatusNotFound, "2017", "77")
	harness.Await(r.t, "the token to expire", func() bool {
		status, _ := brief.try("GET jobs", "")
		return status != http.StatusOK
	})
	brief.fails("GET jobs", "", badToken, "1007", "expired").expect(facts{"jobs": "[]", "errors.0.error": "Protocol authentication error"})

	response, text := r.send(http.MethodPost, "/slurmdb/v0.0.44/accounts/", strings.NewReader("{}"))
	if response.StatusCode != refusedStatus || !strings.Contains(string(text), "sacctmgr") {
		r.t.Errorf("a change of accounts gets %d: %s", response.StatusCode, text)
	}
	for args, said := range map[string]string{
		"lifespan=0": "from 1 to 604800 seconds", "lifespan=infinite": "from 1 to 604800 seconds", "username=": "empty",
		"username=nosuchuser": "nosuchuser", "foo=1": "Invalid option: `foo=1`",
	} {
		c.Try("scontrol", "token", args).Refused(r.t, said)
	}
}

func badInputIsNamed(r *restClient, c *harness.Cluster) {
	const invalid = http.StatusUnprocessableEntity
	job := func(fields string) string { return submission("/", "true", ", "+fields) }
	id := fmt.Sprint(c.Submit("-H", "--wrap=true"))
	before := len(c.Jobs())
	for _, bad := range []struct {
		request, body string
		status        int
		number, said  string
	}{
		{"POST job/submit", "", invalid, "9000", "no body"},
		{"POST job/submit", "{\n\"job\": {", http.StatusBadRequest, "9001", "line 2"},
		{"POST job/submit", "{} {}", http.StatusBadRequest, "9001", "not JSON"},
		{"POST job/submit", "[]", http.StatusBadRequest, "9001", "must be an object"},
		{"POST job/submit", "{\"job\": {\"name\": \"\xff\"}}", http.StatusBadRequest, "9001", "not UTF-8"},
		{"POST job/submit", strings.Repeat("[", 1<<20), http.StatusBadRequest, "9001", "depth"},
		{"POST job/submit", `{"job": [` + strings.Repeat("0,", 300_000) + `0]}`, http.StatusRequestEntityTooLarge, "9205", "keys and values"},
		{"POST job/submit", "{}", http.StatusBadRequest, "9002", "needs job"},
		{"POST job/submit", `{"jobs": [{"name": "a"}, {"name": "b"}]}`, refusedStatus, "2036", "heterogeneous"},
		{"POST job/submit", `{"job": {}}`, refusedStatus, "2009", "job.script is missing"},
		{"POST job/submit", `{"script": "#!/bin/sh", "job": {"current_working_directory": "/"}}`, refusedStatus, "2127", "job.environment"},
		{"POST job/submit", submission("work", "true", ""), invalid, "9000", "current_working_directory"},
		{"POST job/submit", job(`"script": "true"`), invalid, "9000", "does not look like a batch script"},
		{"POST job/submit", submission("/", strings.Repeat("#", 5<<20), ""), refusedStatus, "2012", "larger than 4 MiB"},
		{"POST job/submit", job(`"tasks": "many"`), http.StatusBadRequest, "9001", `job.tasks: "many" is not a whole number`},
		{"POST job/submit", job(`"tasks": -1`), invalid, "9000", "job.tasks: Invalid numeric value"},
		{"POST job/submit", job(`"time_limit": -5`), http.StatusBadRequest, "9001", "job.time_limit"},
		{"POST job/submit", job(`"memory_per_node": 1, "memory_per_cpu": 1`), invalid, "9000", "mutually exclusive"},
		{"POST job/submit", job(`"minimum_cpus": 4, "overcommit": true`), refusedStatus, "2036", "with overcommit the job has only 1"},
		{"POST job/submit", job(`"minimum_cpus": 4, "tasks": 2, "tasks_per_node": 4`), refusedStatus, "2036", "the tasks have only 2"},
		{"POST job/submit", job(`"partition": "none"`), refusedStatus, "2000", "none"},
		{"POST job/submit", job(`"array": "9-1"`), refusedStatus, "2081", "job.array"},
		{"POST job/submit", job(`"clusters": "other"`), invalid, "9000", "no cluster 'other'"},
		{"POST job/submit", job(`"burst_buffer": "x"`), refusedStatus, "2036", "job.burst_buffer: it is not supported: there are no burst buffers"},
		{"POST job/submit", job(`"user_id": "nobody"`), refusedStatus, "2036", "job.user_id"},
		{"POST job/submit", job(`"flags": ["TEST_NOW_ONLY"]`), refusedStatus, "2036", `job.flags: "TEST_NOW_ONLY"`},
		{"POST job/" + id, `{"script": "#!/bin/sh"}`, refusedStatus, "2036", "script: it cannot be changed"},
		{"POST job/" + id, `{"array": "1-2"}`, refusedStatus, "2036", "array: it cannot be changed"},
		{"POST job/" + id, `{}`, invalid, "9000", "no field to change"},
		{"GET job/abc", "", invalid, "9000", "not a job id"},
		{"DELETE job/" + id + ".0", "", refusedStatus, "2036", "names a step"},
		{"DELETE job/" + id + "?signal=LOUD", "", invalid, "9000", "signal"},
		{"DELETE job/" + id + "?sginal=USR1", "", invalid, "9000", "not known"},
		{"DELETE job/" + id, `{"signal": "USR1"}`, invalid, "9000", "in the query"},
		{"DELETE jobs", `{"user_name": "nobody", "user_id": "` + fmt.Sprint(os.Getuid()) + `"}`, invalid, "9000", "both user_name and user_id"},
		{"DELETE jobs", `{}`, invalid, "9000", "no filter"},
		{"DELETE jobs", `{"job_state": ["PENDING"], "name": "x"}`, invalid, "9000", "not known"},
		{"GET jobs?update_time=soon", "", invalid, "9000", "update_time"},
		{"GET jobs?a=%zz", "", http.StatusBadRequest, "9001", "query"},
		{"GET partition/%ff", "", invalid, "9000", "not UTF-8"},
		{"GET db/jobs?state=odd", "", invalid, "9000", "state"},
		{"GET db/jobs?show_batch_script=true", "", refusedStatus, "2036", "show_batch_script"},
		{"POST node/node1", `{"state": ["DRAIN"]}`, invalid, "9000", "reason"},
		{"POST node/node1", `{"weight": 3}`, refusedStatus, "2036", "weight: it is not supported"},
		{"POST node/node9", `{"state": ["DRAIN"], "reason": "x"}`, refusedStatus, "2018", "node9"},
	} {
		r.fails(bad.request, bad.body, bad.status, bad.number, bad.said)
	}
	r.with("Content-Type", "text/plain").fails("POST job/submit", job(`"hold": true`), http.StatusUnsupportedMediaType, "9204", "text/plain")
	r.with("Accept", "application/yaml").fails("GET jobs", "", http.StatusUnsupportedMediaType, "9204", "application/yaml")
	if jobs := c.Jobs(); len(jobs) != before || jobs[before-1].GetState().Finished() {
		r.t.Errorf("bad requests have changed the queue: %v", jobs)
	}

	answer := r.call("POST job/submit", "\uFEFF"+strings.Replace(job(`"hold": true, "colour": 1, "wckey": "k"`), `\n`, `\r\n`, 1)+"\r\n")
	harness.ExpectText(r.t, answer.at("warnings").each("description"), `Ignoring unknown field "colour" in job`, "job.wckey has no effect", "DOS line breaks")
}

// refusalsDoNotWaitForTheBody sends only headers, and never the body that they announce.
func refusalsDoNotWaitForTheBody(r *restClient, c *harness.Cluster) {
	begin := func(token string, length int) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		if err != nil {
			r.t.Fatal(err)
		}
		r.t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintf(conn, "POST /slurm/v0.0.44/job/submit HTTP/1.1\r\nHost: x\r\n%s: %s\r\nContent-Length: %d\r\n\r\n{", tokenHeader, token, length)
		return conn
	}
	mine := r.headers.Get(tokenHeader)
	for status, conn := range map[int]net.Conn{
		http.StatusUnauthorized: begin("", 100), badToken: begin("bad", 100), http.StatusRequestEntityTooLarge: begin(mine, 1<<30),
		http.StatusRequestHeaderFieldsTooLarge: begin(strings.Repeat("x", 30<<10), 100),
	} {
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second)) // The server itself waits 30 s for a body.
		if response, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || response.StatusCode != status {
			r.t.Errorf("want the status %d; got %v, %v", status, response, err)
		}
	}

	slow := issue(r.t, c, "username=daemon")
	for range 20 {
		begin(slow, 100)
	}
	r.call("POST job/submit", submission("/", "true", `, "hold": true`))
	r.with(tokenHeader, slow).get("jobs")

	endless := io.MultiReader(strings.NewReader(strings.Repeat(" ", 16<<20+1))) // Its length is not announced.
	if response, _ := r.send(http.MethodPost, "/slurm/v0.0.44/job/submit", endless); response.StatusCode != http.StatusRequestEntityTooLarge {
		r.t.Errorf("a large body in chunks has the status %d", response.StatusCode)
	}
}

// aRequestHasOnlyItsTokensRights calls a server that an administrator runs.
func aRequestHasOnlyItsTokensRights(r *restClient, c *harness.Cluster) {
	hidden := fmt.Sprint(c.Submit("-H", "--wrap=true"))
	other := r.with(tokenHeader, issue(r.t, c, "username=nobody"))
	own := other.call("POST job/submit", submission("/", "true", `, "hold": true, "user_id": "nobody"`))
	if owner := c.Job(jobIDOf(own)).GetOwner().GetName(); owner != "nobody" {
		r.t.Errorf("the job is %s's", owner)
	}
	for _, path := range []string{"jobs", "db/jobs?start_time=1"} {
		if ids := other.get(path).at("jobs").each("job_id"); ids != own.at("job_id").String() {
			r.t.Errorf("%s shows the jobs %s", path, ids)
		}
	}
	for _, line := range []string{"squeue --json", "sacct -a --json", "scontrol show job --json"} {
		text := c.Shell(`eval "$(quorate token --user nobody --env)"; ` + line).Succeeded(r.t)
		schema := map[bool]string{false: answerSchemas["jobs"], true: "openapi_slurmdbd_jobs_resp"}[strings.HasPrefix(line, "sacct")]
		if ids := validate(r.t, latest, schema, []byte(text)).at("jobs").each("job_id"); ids != own.at("job_id").String() {
			r.t.Errorf("%s shows the jobs %s", line, ids)
		}
	}
	other.get("db/job/" + hidden).expect(facts{"jobs": "[]"})
	for _, request := range []string{"GET job/", "DELETE job/", "GET resources/"} {
		other.fails(request+hidden, "", http.StatusNotFound, "2017", hidden)
	}
	other.fails("POST job/"+hidden, `{"hold": false}`, http.StatusNotFound, "2017", "no such job")
	for request, body := range map[string]string{
		"POST node/node1": `{"state": ["DRAIN"], "reason": "x"}`, "DELETE node/node1": "", "GET reconfigure": "", "POST new/node": `{"node_conf": "NodeName=n"}`,
		"POST reservation": `{"start_time": "now", "duration": 1, "node_list": "node1", "users": "nobody"}`,
	} {
		other.fails(request, body, refusedStatus, "2002", "")
	}
	for _, request := range []string{"GET ping", "GET jobs"} {
		r.with("X-SLURM-USER-NAME", "nobody").fails(request, "", badToken, "1007", "acts only as its own user")
		other.with("X-SLURM-USER-NAME", "root").fails(request, "", badToken, "1007", "that of nobody")
	}
	readOnly := r.with(tokenHeader, c.Token(&rpc.IssueTokenRequest{ReadOnly: true}).GetToken())
	readOnly.get("job/" + hidden)
	readOnly.fails("DELETE job/"+hidden, "", refusedStatus, "2002", "read-only")
	c.Run("quorate", "token", "revoke", "--user=nobody")
	other.fails("GET jobs", "", badToken, "1007", "revoked")
}

func plainHTTPStaysOnTheHost(r *restClient, c *harness.Cluster) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		c.Try("quorate", "rest", "--listen", address).Refused(r.t, "needs --tls-cert and --tls-key")
	}
	c.Try("quorate", "rest", "--listen", "6820").Refused(r.t, "is not an address such as")
	token := r.headers.Get(tokenHeader)

	socket := filepath.Join(c.Work, "rest.sock")
	serveREST(r.t, c, "--listen=unix:"+socket)
	local := newRESTClient(r.t, "http://ignored", &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}})
	local.with(tokenHeader, token).call("POST job/submit", submission("/", "true", `, "hold": true`))
	if response, _ := local.send(http.MethodGet, "/slurm/v0.0.44/jobs", nil); response.StatusCode != http.StatusUnauthorized {
		r.t.Errorf("on the socket, a request without a token has the status %d", response.StatusCode)
	}

	// This one also runs as outside the cluster, beside a token that it must not use.
	sample := httptest.NewTLSServer(nil) // only for its certificate, which is for 127.0.0.1
	sample.Close()
	key, err := x509.MarshalPKCS8PrivateKey(sample.TLS.Certificates[0].PrivateKey)
	if err != nil {
		r.t.Fatal(err)
	}
	c.WriteFile("tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sample.Certificate().Raw})))
	c.WriteFile("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	url, err := c.Background("/bin/sh", "-c",
		`eval "$(quorate token --env)"; QUORATE_SOCKET=$PWD/none exec quorate rest --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key`).ReadString('\n')
	if err != nil || !strings.HasPrefix(url, "https://") {
		r.t.Fatalf("quorate rest printed %q: %v", url, err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(sample.Certificate())
	secure := newRESTClient(r.t, strings.TrimSpace(url), &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}})
	secure.with(tokenHeader, issue(r.t, c, "username=nobody")).get("ping").expect(facts{"meta.client.user": "nobody"})
	secure.with(tokenHeader, "bad").fails("GET jobs", "", badToken, "1007", "")
}

// clientsMaySignTokens signs as Slurm-web and Slinky's operator do.
func clientsMaySignTokens(r *restClient, c *harness.Cluster) {
	as := func(key, user string, issued time.Time) *restClient {
		return r.with(tokenHeader, signed(r.t, key, jwt.MapClaims{"sun": user, "iat": issued.Unix(), "exp": issued.Add(time.Hour).Unix(), "uid": 0, "own": true}))
	}
	earlier := as(sharedKey, "bin", time.Now().Add(-time.Minute))
	earlier.with("X-SLURM-USER-NAME", "bin").get("jobs").expect(facts{"meta.client.user": "bin", "jobs": "[]"})
	earlier.fails("GET reconfigure", "", refusedStatus, "2002", "administrator")
	as(sharedKey, "root", time.Now()).get("reconfigure")
	as(sharedKey+"x", "bin", time.Now()).fails("GET jobs", "", badToken, "1007", "not one of this cluster's")
	as(sharedKey, "nosuchuser", time.Now()).fails("GET jobs", "", badToken, "1007", "nosuchuser")
	as(sharedKey, "bin", time.Now().Add(-2*time.Hour)).fails("GET jobs", "", badToken, "1007", "expired")
	c.Run("quorate", "token", "revoke", "--user=bin")
	earlier.fails("GET jobs", "", badToken, "1007", "revoked")
	as(sharedKey, "bin", time.Now().Add(time.Second)).get("jobs")
}
