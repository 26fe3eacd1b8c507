package api_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/server"
	"github.com/quorate/quorate/server/replica"
)

// The users of the name service. Each one's gid is the same as the uid.
const (
	root  = 0
	alice = 5001
	bob   = 5002
)

// getent serves the files beside it. It knows nothing while there is a file named down, and hangs on
// groups while there is one named slow.
const getent = `#!/bin/sh
cd "${0%/*}"; shift; database=$1; shift
[ -e down ] && exit 2
while [ "$database" = group ] && [ -e slow ]; do sleep 0.1; done
for key; do grep -E "^$key[: ]|^[^:]*:x:$key:" "$database" || missing=2; done
exit ${missing:-0}
`

// controller is a cluster of one, with a name service of its own. Its node is declared and never joins,
// so jobs only wait. A test calls it over TLS as a host that vouches for a user, and tries each call once.
type controller struct {
	*testing.T
	rpc.JobServiceClient
	rpc.ClusterServiceClient
	rpc.AccountingServiceClient
	rpc.TokenServiceClient

	dir      string
	settings config.Daemon
	stop     func()
}

func start(t *testing.T, document string) *controller { return startAt(t, fsm.Version, document) }

func startAt(t *testing.T, version uint32, document string) *controller {
	c := &controller{T: t, dir: t.TempDir()}
	c.check(os.Chmod(filepath.Dir(c.dir), 0o711)) // a controller that is root runs getent as nobody
	c.check(os.Chmod(c.dir, 0o711))
	c.write("getent", getent)
	c.write("passwd", "root:x:0:0:\nalice:x:5001:5001:\nbob:x:5002:5002:\n")
	c.write("initgroups", "root \nalice 6000\nbob \n")
	c.write("group", "root:x:0:\nalice:x:5001:\nbob:x:5002:\nml:x:6000:alice\n")
	t.Setenv("PATH", c.dir+":"+os.Getenv("PATH"))

	address := fmt.Sprintf("127.%d.%d.%d:17917", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
	c.settings = config.Daemon{
		Name: "ctl1", Listen: address, DataDir: filepath.Join(c.dir, "data"), Controllers: []config.Controller{{Name: "ctl1", Address: address}},
		ElectionTimeout: 50 * time.Millisecond, SnapshotInterval: time.Hour, SnapshotEntries: 1000, TrailingEntries: 1000, VerifyInterval: time.Hour,
		SnapshotBytes: 64 << 20, TrailingBytes: 32 << 20,
	}
	authority, err := auth.NewAuthority()
	c.check(err)
	c.check(authority.Issue(c.settings.KeysDir(), auth.Host{Name: c.settings.Name, Role: auth.RoleController}))
	defaults, err := config.Parse(nil)
	c.check(err)
	state := fsm.New()
	state.Apply(1, 1, &fsm.Command{Time: time.Now().UnixNano(), Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: version, Config: defaults}}})
	c.check(replica.Rebuild(c.settings, authority.ClusterID(), state))
	c.run()
	t.Cleanup(func() { c.stop() })
	c.configure(document)
	return c
}

// run starts the controller, and returns once it leads.
func (c *controller) run() {
	log, err := os.Create(filepath.Join(c.dir, "log"))
	c.check(err)
	creds, err := auth.Load(c.settings.KeysDir())
	c.check(err)
	conn, err := grpc.NewClient("passthrough:///"+c.settings.Listen, grpc.WithTransportCredentials(credentials.NewTLS(creds.ClientTLS())),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: poll, MaxDelay: poll}, MinConnectTimeout: patience}))
	c.check(err)
	c.JobServiceClient = rpc.NewJobServiceClient(conn)
	c.ClusterServiceClient = rpc.NewClusterServiceClient(conn)
	c.AccountingServiceClient = rpc.NewAccountingServiceClient(conn)
	c.TokenServiceClient = rpc.NewTokenServiceClient(conn)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- server.Run(ctx, c.settings, slog.New(slog.NewTextHandler(log, nil))) }()
	c.stop = func() {
		cancel()
		c.check(errors.Join(conn.Close(), <-ended, log.Close()))
	}
	c.await("a leader", func() bool {
		_, err := c.ListJobs(c.as(root), new(rpc.ListJobsRequest))
		return err == nil
	})
}

// restart gives the cluster a leader that has looked nobody up.
func (c *controller) restart() {
	c.stop()
	c.run()
}

const poll, patience = 10 * time.Millisecond, time.Minute

func (c *controller) await(what string, holds func() bool) {
	c.Helper()
	ticks, timeout := time.Tick(poll), time.After(patience)
	for !holds() {
		select {
		case <-ticks:
		case <-timeout:
			c.Fatalf("timed out waiting for %s; the log:\n%s", what, c.log())
		}
	}
}

func (c *controller) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// refused checks an error's code, and that it holds some words.
func (c *controller) refused(err error, code codes.Code, words string) {
	c.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), words) {
		c.Errorf("got %v, want %s with %q", err, code, words)
	}
}

// write makes a file of the name service. No new child of this process can then hold it open for writing.
func (c *controller) write(name, content string) {
	c.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	c.check(os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o755))
}

func (c *controller) remove(name string) { c.check(os.Remove(filepath.Join(c.dir, name))) }

func (c *controller) log() string {
	content, err := os.ReadFile(filepath.Join(c.dir, "log"))
	c.check(err)
	return string(content)
}

func (c *controller) as(uid uint32) context.Context {
	return auth.WithCaller(c.Context(), auth.Caller{UID: uid, GID: uid, HostOwner: uid == root})
}

// read takes protobuf's text format.
func read[M proto.Message](c *controller, message M, text string) M {
	c.Helper()
	c.check(prototext.Unmarshal([]byte(text), message))
	return message
}

func (c *controller) configure(document string) {
	c.Helper()
	const node = "nodes: [{names: 'node[1-2]', cpus: 8, memory: 16G, gpus: 4}]\n"
	_, err := c.ApplyConfig(c.as(root), &rpc.ApplyConfigRequest{Document: node + document})
	c.check(err)
}

func (c *controller) changeAccounts(changes string) {
	c.Helper()
	_, err := c.ChangeAccounts(c.as(root), &rpc.ChangeAccountsRequest{Changes: read(c, new(rpc.AccountChanges), changes)})
	c.check(err)
}

func (c *controller) submission(spec string) *rpc.SubmitJobRequest {
	c.Helper()
	return &rpc.SubmitJobRequest{Script: []byte("#!/bin/sh\n"), Spec: read(c, new(rpc.JobSpec), `work_dir: "/" `+spec)}
}

func (c *controller) submit(uid uint32, spec string) uint64 {
	c.Helper()
	response, err := c.SubmitJob(c.as(uid), c.submission(spec))
	c.check(err)
	return response.JobId
}

// finished returns a job that was submitted and cancelled.
func (c *controller) finished(uid uint32, spec string) uint64 {
	c.Helper()
	id := c.submit(uid, spec)
	_, err := c.CancelJobs(c.as(uid), &rpc.CancelJobsRequest{Filter: filterOf(id)})
	c.check(err)
	return id
}

func (c *controller) update(uid uint32, id uint64, spec, field string) error {
	c.Helper()
	_, err := c.UpdateJob(c.as(uid), &rpc.UpdateJobRequest{
		Job: &rpc.JobRef{Id: id}, Spec: read(c, new(rpc.JobSpec), spec), UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}},
	})
	return err
}

func filterOf(ids ...uint64) *rpc.JobFilter {
	filter := new(rpc.JobFilter)
	for _, id := range ids {
		filter.Jobs = append(filter.Jobs, &rpc.JobRef{Id: id})
	}
	return filter
}

// expectJob compares with "STATE USER ACCOUNT".
func (c *controller) expectJob(id uint64, want string) {
	c.Helper()
	response, err := c.GetJob(c.as(root), &rpc.GetJobRequest{Job: &rpc.JobRef{Id: id}})
	c.check(err)
	job := response.Job
	if got := strings.TrimSpace(fmt.Sprint(job.State.Name(), " ", job.Owner.Name, " ", job.Spec.Account)); got != want {
		c.Errorf("job %d is %q, want %q", id, got, want)
	}
}
