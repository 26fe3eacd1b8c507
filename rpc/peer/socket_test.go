package peer

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/parts"
)

func TestTheSocketVouchesForWhomTheKernelNames(t *testing.T) {
	t.Parallel()
	link, a, _ := newLink(t)
	a.lead(1)
	jobs := rpc.NewJobServiceClient(serve(t.Context(), t, link, socketPath(t)))

	claimed := auth.WithCaller(t.Context(), auth.Caller{UID: 4242, GID: 4242, Via: auth.Host{Name: "a", Role: auth.RoleController}})
	reply, err := jobs.SubmitJob(claimed, &rpc.SubmitJobRequest{Script: make([]byte, limits.Script+limits.Environment)})
	if err != nil || reply.JobId != limits.Script+limits.Environment {
		t.Fatalf("got %v, %v", reply, err)
	}
	want := auth.Caller{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), HostOwner: true, Via: auth.Host{Name: "login", Role: auth.RoleLogin}}
	if got, err := auth.CallerOf(<-a.calls); got != want || err != nil {
		t.Errorf("the controller saw %v, %v", got, err)
	}
}

func TestTheSocketPassesOnWhetherTheCallerJoinsParts(t *testing.T) {
	t.Parallel()
	link, a, _ := newLink(t)
	a.lead(1)
	jobs := rpc.NewJobServiceClient(serve(t.Context(), t, link, socketPath(t)))
	for joins, ctx := range map[bool]context.Context{false: t.Context(), true: parts.Accept(t.Context())} {
		if _, err := jobs.SubmitJob(ctx, &rpc.SubmitJobRequest{Script: []byte("#")}); err != nil {
			t.Fatal(err)
		}
		if got := parts.Accepted(<-a.calls); got != joins {
			t.Errorf("the caller said %v, and the controller saw %v", joins, got)
		}
	}
}

func TestTheSocketPassesOnRefusalsDeadlinesAndCancellation(t *testing.T) {
	t.Parallel()
	link, a, _ := newLink(t)
	a.lead(1)
	conn := serve(t.Context(), t, link, socketPath(t))
	jobs := rpc.NewJobServiceClient(conn)

	if _, err := jobs.SubmitJob(t.Context(), &rpc.SubmitJobRequest{}); rpc.FailureOf(err).GetField() != "script" {
		t.Errorf("the refusal arrived as %v", err)
	}
	<-a.calls

	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	go func() { _, _ = jobs.WaitJob(ctx, &rpc.WaitJobRequest{}) }()
	remote := <-a.calls
	if _, ok := remote.Deadline(); !ok {
		t.Error("the deadline was dropped")
	}
	cancel()
	<-remote.Done()

	_, err := NewControllerServiceClient(conn).Describe(t.Context(), &DescribeRequest{})
	if err == nil || !strings.Contains(err.Error(), "not part of the quorate.v1 API") {
		t.Errorf("a call between daemons got %v", err)
	}
}

func TestACallToASupersededLeaderIsUnavailable(t *testing.T) {
	t.Parallel()
	link, a, b := newLink(t)
	a.lead(1)
	go func() {
		<-a.calls
		b.lead(2)
	}()
	_, err := rpc.NewJobServiceClient(serve(t.Context(), t, link, socketPath(t))).WaitJob(t.Context(), &rpc.WaitJobRequest{})
	if status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}

func TestTheSocketWithoutALeader(t *testing.T) {
	t.Parallel()
	link, a, b := newLink(t)
	a.lead(0)
	b.lead(0)
	conn := serve(t.Context(), t, link, socketPath(t))
	jobs, request := rpc.NewJobServiceClient(conn), &rpc.SubmitJobRequest{Script: []byte("#!")}

	if _, err := jobs.SubmitJob(t.Context(), request); status.Code(err) != codes.Unavailable {
		t.Errorf("with no one to forward it, a call got %v", err)
	}
	close(a.hangs)
	if reply, err := rpc.NewClusterServiceClient(conn).GetStatus(t.Context(), &rpc.GetStatusRequest{}); reply.GetCluster() != "b" {
		t.Errorf("with one controller hung, GetStatus got %v, %v", reply, err)
	}
	b.leadership <- &WatchLeaderResponse{Following: true}
	if reply, err := jobs.SubmitJob(t.Context(), request); reply.GetCluster() != "b" {
		t.Errorf("with a follower in reach, a call got %v, %v", reply, err)
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Parallel()
	path := socketPath(t)
	refused := func(path, want string) {
		t.Helper()
		if _, err := ListenSocket(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused(path+strings.Repeat("s", MaxSocketPath), "Linux allows 107")
	if err := os.WriteFile(path+".txt", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	refused(path+".txt", "not a socket")

	first, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	refused(path, "another daemon serves it")
	first.SetUnlinkOnClose(false)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second, err := ListenSocket(path)
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o666 {
		t.Errorf("the socket is %v, %v", info, err)
	}
}
