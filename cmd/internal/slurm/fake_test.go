package slurm

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
)

// now is the fake cluster's clock.
var now = time.Unix(1_800_000_000, 0)

// A fake answers calls from fixed data, and keeps the last request that would change something. It
// gives these tests states that are hard to hold still in a real cluster.
type fake struct {
	rpc.UnimplementedJobServiceServer
	rpc.UnimplementedClusterServiceServer
	rpc.UnimplementedAccountingServiceServer

	socket string
	jobs   []*rpc.Job
	nodes  []*rpc.Node
	config *rpc.Config

	priorities []*rpc.JobPriority
	observe    func(stdout string) // if set, gets what each command has printed
	history    []*rpc.JobHistory
	shares     []*rpc.Share
	periods    []*rpc.Period
	request    atomic.Pointer[proto.Message]
}

// checkOutput is set by a build that checks what every command prints.
var checkOutput func(t testing.TB, stdout string)

func serve(t testing.TB, f *fake) *fake {
	t.Helper()
	if checkOutput != nil {
		f.observe = func(stdout string) { checkOutput(t, stdout) }
	}
	dir, err := os.MkdirTemp("", "q") // the path of a socket must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	f.socket = filepath.Join(dir, "s")
	listener, err := net.Listen("unix", f.socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	rpc.RegisterJobServiceServer(server, f)
	rpc.RegisterClusterServiceServer(server, f)
	rpc.RegisterAccountingServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return f
}

func (f *fake) keep(request proto.Message) { f.request.Store(&request) }

func (f *fake) SubmitJob(_ context.Context, r *rpc.SubmitJobRequest) (*rpc.SubmitJobResponse, error) {
	f.keep(r)
	return &rpc.SubmitJobResponse{JobId: 7}, nil
}

func (f *fake) UpdateNodes(_ context.Context, r *rpc.UpdateNodesRequest) (*rpc.UpdateNodesResponse, error) {
	r.RequestId = ""
	f.keep(r)
	return &rpc.UpdateNodesResponse{}, nil
}

func (f *fake) ListJobs(_ context.Context, r *rpc.ListJobsRequest) (*rpc.ListJobsResponse, error) {
	start, _ := strconv.Atoi(r.GetPageToken())
	end := min(start+5000, len(f.jobs))
	page := &rpc.ListJobsResponse{Jobs: f.jobs[start:end], Now: timestamppb.New(now)}
	if end < len(f.jobs) {
		page.NextPageToken = strconv.Itoa(end)
	}
	return page, nil
}

func (f *fake) ListNodes(context.Context, *rpc.ListNodesRequest) (*rpc.ListNodesResponse, error) {
	return &rpc.ListNodesResponse{Nodes: f.nodes}, nil
}

func (f *fake) GetConfig(context.Context, *rpc.GetConfigRequest) (*rpc.GetConfigResponse, error) {
	return &rpc.GetConfigResponse{Config: f.config}, nil
}

func (f *fake) ListHistory(context.Context, *rpc.ListHistoryRequest) (*rpc.ListHistoryResponse, error) {
	return &rpc.ListHistoryResponse{Jobs: f.history, Now: timestamppb.New(now)}, nil
}

func (f *fake) ListShares(context.Context, *rpc.ListSharesRequest) (*rpc.ListSharesResponse, error) {
	return &rpc.ListSharesResponse{Shares: f.shares}, nil
}

func (f *fake) GetAccounts(context.Context, *rpc.GetAccountsRequest) (*rpc.GetAccountsResponse, error) {
	accounts := []*rpc.Account{{Name: "hep", Parent: "physics"}, {Name: "physics", Parent: "root"}, {Name: "root"}}
	return &rpc.GetAccountsResponse{Accounts: &rpc.Accounts{Accounts: accounts}}, nil
}

type result struct {
	stdout, stderr string
	status         int
}

// run runs a command whose words are separated by spaces, with ~ for a space within a word. Words of
// the form NAME=value that come first are its environment.
func (f *fake) run(line, stdin string) result {
	words := strings.Fields(line)
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, "~", " ")
	}
	n := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	var stdout, stderr strings.Builder
	f.request.Store(nil)
	status := Main(context.Background(), words[n:], append(words[:n:n], "QUORATE_SOCKET="+f.socket), strings.NewReader(stdin), &stdout, &stderr)
	if f.observe != nil {
		f.observe(stdout.String())
	}
	return result{stdout.String(), stderr.String(), status}
}

// expect checks the whole output of a command that succeeds. A newline that begins want is left out.
func (f *fake) expect(t *testing.T, line, want string) {
	t.Helper()
	if got := f.run(line, ""); got != (result{stdout: strings.TrimPrefix(want, "\n")}) {
		t.Errorf("%s: status %d\n%s%s\nwant:\n%s", line, got.status, got.stdout, got.stderr, want)
	}
}

// refuses checks that a command fails with this status and these words, and changes nothing.
func (f *fake) refuses(t *testing.T, line, stdin string, status int, words string) {
	t.Helper()
	if got := f.run(line, stdin); got.status != status || !strings.Contains(got.stderr, words) || f.request.Load() != nil {
		t.Errorf("%s < %.60q: status %d and %q; want %d and %q", line, stdin, got.status, got.stderr, status, words)
	}
}

// parse fills in a message from protobuf's text format.
func parse[M proto.Message](t testing.TB, message M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), message); err != nil {
		t.Fatal(err)
	}
	return message
}

func (f *fake) ListPriorities(context.Context, *rpc.ListPrioritiesRequest) (*rpc.ListPrioritiesResponse, error) {
	return &rpc.ListPrioritiesResponse{Priorities: f.priorities}, nil
}
