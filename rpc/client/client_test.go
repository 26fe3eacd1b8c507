package client

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
)

// daemon answers each call with the next of its errors, and succeeds once they run out.
type daemon struct {
	rpc.UnimplementedJobServiceServer

	mu     sync.Mutex
	errors []error
	ids    []string
}

func (d *daemon) next(requestID string) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ids = append(d.ids, requestID)
	if len(d.errors) > 0 {
		err, d.errors = d.errors[0], d.errors[1:]
	}
	return err
}

func (d *daemon) seen() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.ids)
}

func (d *daemon) SubmitJob(_ context.Context, r *rpc.SubmitJobRequest) (*rpc.SubmitJobResponse, error) {
	return &rpc.SubmitJobResponse{JobId: 1}, d.next(r.RequestId)
}

func (d *daemon) WaitJob(context.Context, *rpc.WaitJobRequest) (*rpc.WaitJobResponse, error) {
	return &rpc.WaitJobResponse{ExitCode: 7}, d.next("")
}

// GetJobScript hangs.
func (*daemon) GetJobScript(ctx context.Context, _ *rpc.GetJobScriptRequest) (*rpc.GetJobScriptResponse, error) {
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}

// ListJobs has three pages of one job.
func (*daemon) ListJobs(_ context.Context, r *rpc.ListJobsRequest) (*rpc.ListJobsResponse, error) {
	page, _ := strconv.ParseUint(r.PageToken, 10, 64)
	return &rpc.ListJobsResponse{Jobs: []*rpc.Job{{Id: page}}, NextPageToken: []string{"1", "2", ""}[page]}, nil
}

// connect returns a client of d, or with nil of a socket that nothing serves.
func connect(t *testing.T, d *daemon, patience time.Duration) *Client {
	t.Helper()
	return connectWith(t, d, WithPatience(patience))
}

func connectWith(t *testing.T, d *daemon, options ...Option) *Client {
	t.Helper()
	dir, err := os.MkdirTemp("", "client") // shorter than t.TempDir, as a socket's path must be
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	if d != nil {
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		rpc.RegisterJobServiceServer(server, d)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
	}
	c, err := New(append(options, WithSocket(socket))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func outage(calls int) []error {
	return slices.Repeat([]error{status.Error(codes.Unavailable, "there is no leader")}, calls)
}

func TestRepeatsShareARequestID(t *testing.T) {
	d := &daemon{errors: outage(2)}
	c := connect(t, d, time.Minute)
	request := &rpc.SubmitJobRequest{}
	for _, r := range []*rpc.SubmitJobRequest{request, request, {RequestId: "mine"}} {
		if _, err := c.SubmitJob(t.Context(), r); err != nil {
			t.Fatal(err)
		}
	}
	ids := d.seen()
	if len(ids) != 5 || ids[0] == "" || ids[1] != ids[0] || ids[2] != ids[0] || ids[3] == ids[0] || ids[4] != "mine" {
		t.Errorf("the daemon saw the ids %q", ids)
	}
	if request.RequestId != "" {
		t.Error("the caller's request was changed")
	}
}

func TestARefusalIsNotRepeated(t *testing.T) {
	d := &daemon{errors: []error{rpc.Problem_PROBLEM_UNKNOWN_PARTITION.Refuse("", "no").Err()}}
	_, err := connect(t, d, time.Minute).SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
	if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_UNKNOWN_PARTITION || Unreachable(err) || len(d.seen()) != 1 {
		t.Errorf("got %v after %d calls", err, len(d.seen()))
	}
}

func TestPatienceRunsOut(t *testing.T) {
	const patience = 200 * time.Millisecond
	_, absent := connect(t, nil, patience).SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
	_, leaderless := connect(t, &daemon{errors: outage(1000)}, patience).SubmitJob(t.Context(), &rpc.SubmitJobRequest{})
	_, hung := connect(t, &daemon{}, patience).GetJobScript(t.Context(), &rpc.GetJobScriptRequest{})
	for _, err := range []error{absent, leaderless, hung} {
		if !Unreachable(err) || !strings.Contains(err.Error(), "in 200ms") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTheCallersDeadlineIsItsOwn(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := connect(t, nil, time.Minute).SubmitJob(ctx, &rpc.SubmitJobRequest{}); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("got %v", err)
	}
}

func TestWaitOutlastsPatience(t *testing.T) {
	result, err := connect(t, &daemon{errors: outage(5)}, time.Millisecond).Wait(t.Context(), 1)
	if result.GetExitCode() != 7 || err != nil {
		t.Errorf("got %v, %v", result, err)
	}
}

func TestJobsReadsEveryPage(t *testing.T) {
	var ids []uint64
	for job, err := range connect(t, &daemon{}, time.Minute).Jobs(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, job.Id)
	}
	if !slices.Equal(ids, []uint64{0, 1, 2}) {
		t.Errorf("got jobs %v", ids)
	}
}

func TestBadPatienceIsRefused(t *testing.T) {
	t.Setenv("QUORATE_PATIENCE", "30")
	if _, err := New(); err == nil || !strings.Contains(err.Error(), "QUORATE_PATIENCE") {
		t.Errorf("got %v", err)
	}
}
