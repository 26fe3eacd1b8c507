package security

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

func TestANodeReachesNeitherOtherNodesJobsNorTheControllersCalls(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	job := c.Submit("--nodelist=node1", "--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	node1, api := peer.Node{Name: "node1", Address: c.Node("node1").Agent.Address}, c.Status().Controllers[0].Address
	owner := peer.ToNode(harness.AsThisUser(t), node1, job)
	root := auth.WithCaller(owner, auth.Caller{HostOwner: true, Via: auth.Host{Name: "login", Role: auth.RoleLogin}})

	for host, want := range map[string]codes.Code{"login": codes.OK, "node2": codes.PermissionDenied} {
		keys := c.Keys(host)
		steps := peer.NewStepServiceClient(harness.DialTLS(t, node1.Address, keys.NodeTLS("node1")))
		for _, ctx := range []context.Context{owner, root} {
			for _, err := range []error{harness.ErrorOf(steps.Measure(ctx, new(peer.MeasureRequest))), harness.ErrorOf(steps.Signal(ctx, new(peer.SignalRequest)))} {
				if status.Code(err) != want {
					t.Errorf("%s got %v from node1, not %v", host, err, want)
				}
			}
		}
		controller := peer.NewControllerServiceClient(harness.DialTLS(t, api, keys.ClientTLS()))
		for _, err := range []error{
			harness.ErrorOf(controller.CheckPrograms(root, new(peer.CheckProgramsRequest))),
			harness.ErrorOf(controller.ReadHistory(root, new(peer.ReadHistoryRequest))), harness.ErrorOf(controller.HashState(root, new(peer.HashStateRequest))),
		} {
			if status.Code(err) != codes.PermissionDenied {
				t.Errorf("%s got %v from a call between controllers", host, err)
			}
		}
		if admits(t, peer.RaftAddress(api), keys.ClientTLS()) {
			t.Errorf("Raft admits %s", host)
		}
	}

	run, err := peer.NewStepServiceClient(harness.DialTLS(t, node1.Address, c.Keys("node2").NodeTLS("node1"))).Run(owner)
	if err == nil {
		_ = run.Send(new(peer.RunRequest)) // An agent passes a call on with its first request. Recv has any error.
		_, err = run.Recv()
	}
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("node2 got %v for a step in node1's job", err)
	}
}

// A user names the address of a step's node, and the daemon, which is root, connects to it.
func TestTheLocalSocketLeadsToNoOtherSocketAndToNoCallBetweenDaemons(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	private, err := net.Listen("unix", filepath.Join(harness.TempDir(t), "private"))
	if err != nil {
		t.Fatal(err)
	}
	defer private.Close()
	var reached atomic.Bool
	go func() {
		for conn, err := private.Accept(); err == nil; conn, err = private.Accept() {
			reached.Store(true)
			_ = conn.Close()
		}
	}()
	local := dialLocal(t, c.Socket("login"))
	ctx := peer.ToNode(t.Context(), peer.Node{Name: "node1", Address: "unix://" + private.Addr().String()}, 1)
	if _, err := peer.NewStepServiceClient(local).Measure(ctx, new(peer.MeasureRequest)); err == nil || reached.Load() {
		t.Errorf("the daemon connected to a socket of the caller's choice: %v", err)
	}
	if _, err := peer.NewControllerServiceClient(dialLocal(t, c.Socket("ctl1"))).HashState(t.Context(), new(peer.HashStateRequest)); status.Code(err) != codes.Unimplemented {
		t.Errorf("a call between controllers got %v on a controller's socket", err)
	}
}

func dialLocal(t *testing.T, socket string) *grpc.ClientConn {
	return harness.DialTLS(t, "unix://"+socket, nil)
}

func TestARevokedHostKeepsNeitherPortsNorTokens(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	admin, keys := c.Connect("ctl1"), c.Keys("login")
	api, node := c.Status().Controllers[0].Address, c.Node("node1").Agent.Address
	elsewhere, err := admin.IssueToken(t.Context(), new(rpc.IssueTokenRequest))
	if err != nil {
		t.Fatal(err)
	}
	there := c.Token(&rpc.IssueTokenRequest{User: "nobody"})
	use := func(token *rpc.IssueTokenResponse) error {
		return harness.ErrorOf(c.ConnectWith(token).GetCaller(t.Context(), new(rpc.GetCallerRequest)))
	}
	if err := use(there); err != nil || !admits(t, api, keys.ClientTLS()) || !admits(t, node, keys.NodeTLS("node1")) {
		t.Fatalf("the host is shut out before it is revoked: %v", err)
	}

	if _, err := admin.RevokeHost(t.Context(), &rpc.RevokeHostRequest{Name: "login"}); err != nil {
		t.Fatal(err)
	}
	if admits(t, api, keys.ClientTLS()) {
		t.Error("the leader still admits the revoked host")
	}
	harness.Await(t, "the node to hear of it from the leader", func() bool { return !admits(t, node, keys.NodeTLS("node1")) })
	if kept, other := use(there), use(elsewhere); status.Code(kept) != codes.Unauthenticated || other != nil {
		t.Errorf("a token issued on the revoked host got %v, and one from another host %v", kept, other)
	}
}

func TestNoProgramThatRunsAsRootGetsAUsersText(t *testing.T) {
	t.Parallel()
	const text = "$(from the user)"
	dir := harness.TempDir(t)
	getent := "#!/bin/sh\n" + `echo "getent $(id -u) $*" >> "${0%/*}/runs"; PATH=${PATH#*:} exec getent "$@"`
	runs := filepath.Join(dir, "runs")
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "getent"), []byte(getent), 0o755), os.WriteFile(runs, nil, 0o666), os.Chmod(runs, 0o666)); err != nil {
		t.Fatal(err)
	}
	record := func(name string) string {
		return name + ": " + harness.WriteScript(t, `echo "`+name+` $(id -u) $* $(env | tr '\n' ' ')" >> `+runs) + "\n"
	}
	c := harness.Start(t, harness.Options{Env: []string{"PATH=" + dir + ":" + os.Getenv("PATH")}, Config: record("prolog") + record("epilog") + record("mail_program")})
	c.Submit("--wait", "--job-name", text, "--comment", text, "--account", text, "--qos", text, "--export", "ALL,PATH="+text+",LD_PRELOAD="+text,
		"--mail-type=END", c.WriteFile("script", "#!/bin/sh\n"), text)
	c.Run("squeue", "--user", text)

	var lines []string
	harness.Await(t, "the mail", func() bool {
		content, _ := os.ReadFile(runs)
		lines = strings.Split(string(content), "\n")
		return strings.Contains(string(content), "mail_program ")
	})
	for program, getsText := range map[string]bool{"prolog": false, "epilog": false, "mail_program": true, "getent": true} {
		if !slices.ContainsFunc(lines, func(line string) bool {
			return strings.HasPrefix(line, program+" ") && strings.Contains(line, text) == getsText
		}) {
			t.Errorf("%s did not run as expected:\n%s", program, strings.Join(lines, "\n"))
		}
	}
	for _, line := range lines {
		if strings.Contains(line, text) && strings.Fields(line)[1] == "0" {
			t.Errorf("root ran %s", line)
		}
	}
}
