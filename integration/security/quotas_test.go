package security

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// greeting is all that a gRPC client says before its first call: HTTP/2's preface, and empty settings.
const greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"

// holdConnections opens connections that say this much and no more. They last until release is called, or the test ends.
func holdConnections(t *testing.T, count int, say string, dial func() (net.Conn, error)) (release func()) {
	t.Helper()
	var held []net.Conn
	release = func() {
		for _, conn := range held {
			_ = conn.Close() // The daemon may have closed it already.
		}
	}
	t.Cleanup(release)
	for range count {
		conn, err := dial()
		if err != nil {
			t.Fatal(err)
		}
		_, _ = conn.Write([]byte(say)) // likewise
		held = append(held, conn)
	}
	return release
}

// limitFiles lowers the limit of open files of a running daemon.
func limitFiles(t *testing.T, c *harness.Cluster, daemon string, files uint64) {
	t.Helper()
	pid, _ := strconv.Atoi(c.PID(daemon))
	if err := unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: files}, nil); err != nil {
		t.Fatal(err)
	}
}

func openFiles(c *harness.Cluster, daemon string) int {
	files, _ := os.ReadDir("/proc/" + c.PID(daemon) + "/fd")
	return len(files)
}

func expectTooManyOpen(t *testing.T, err error, parts ...string) {
	t.Helper()
	if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_TOO_MANY_OPEN {
		t.Fatalf("got %v, want a refusal for a quota", err)
	}
	harness.ExpectText(t, err.Error(), parts...)
}

func TestAUserIsToldWhichQuotaTheyHaveReached(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Env: []string{"QUORATE_USER_CONNECTIONS=8", "QUORATE_USER_CALLS=300"}})
	issued := c.Token(new(rpc.IssueTokenRequest))
	job := harness.RepeatWhileUnavailable(t.Context(), t, c.Client.SubmitJob, c.Request(harness.Gate("never"))).JobId
	user := fmt.Sprint("uid ", os.Getuid())

	t.Log("connections to the local socket")
	release := holdConnections(t, 8, greeting, func() (net.Conn, error) { return net.Dial("unix", c.Socket("login")) })
	said := user + " has 8 connections at login, and user_connections allows 8"
	c.Try("squeue").Refused(t, said)
	c.Try("sbatch", "--wrap", "true").Refused(t, said)
	c.Try("srun", "true").Refused(t, said)
	expectTooManyOpen(t, harness.ErrorOf(c.Connect("login").ListJobs(t.Context(), new(rpc.ListJobsRequest))), said)
	release()
	harness.Await(t, "room for a connection", func() bool { return c.Try("squeue").Code == 0 })

	t.Log("streams")
	watching, stopWatching := context.WithCancel(t.Context())
	defer stopWatching()
	watch := func() error {
		stream, err := c.Client.Watch(watching, new(rpc.WatchRequest))
		if err != nil {
			return err
		}
		return harness.ErrorOf(stream.Recv())
	}
	for range limits.UserStreams {
		if err := watch(); err != nil {
			t.Fatal(err)
		}
	}
	expectTooManyOpen(t, watch(), user+" has 256 streams at ctl1")

	t.Log("calls, which a controller counts over all hosts")
	remote, ended := c.ConnectWith(issued), make(chan error, 300)
	for range 300 - limits.UserStreams + 1 {
		go func() { ended <- harness.ErrorOf(remote.Wait(watching, job)) }()
	}
	expectTooManyOpen(t, <-ended, user+" has 300 calls in progress at ctl1, and user_calls allows 300")
	stopWatching()
	harness.Await(t, "room for a call", func() bool { return c.Try("squeue").Code == 0 })

	t.Log("connections with a token")
	var err error
	for i := 0; err == nil && i < 8; i++ {
		_, err = c.ConnectWith(issued).ListJobs(t.Context(), new(rpc.ListJobsRequest))
	}
	expectTooManyOpen(t, err, user+" has 8 connections at ctl1, and user_connections allows 8")
}

func TestSilentConnectionsToEveryPortLeaveADaemonItsFiles(t *testing.T) {
	t.Parallel()
	const files = 256
	c := harness.Start(t, harness.Options{Env: []string{"QUORATE_HTTP_LISTEN=7821"}})
	issued := c.Token(new(rpc.IssueTokenRequest))
	for daemon, ports := range map[string]int{"ctl1": 5, "node1": 2} {
		limitFiles(t, c, daemon, files)
		before, addresses := openFiles(c, daemon), listeningPorts(t, c.PID(daemon), "tcp")
		if len(addresses) != ports {
			t.Fatalf("%s listens on %v", daemon, addresses)
		}
		for _, address := range addresses {
			holdConnections(t, files, "", func() (net.Conn, error) { return net.Dial("tcp", address) })
		}
		if more := openFiles(c, daemon) - before; more > files/4 {
			t.Errorf("%s has %d more files open", daemon, more)
		}
	}
	c.Run("srun", "true")
	if _, err := c.ConnectWith(issued).ListJobs(t.Context(), new(rpc.ListJobsRequest)); err != nil {
		t.Error(err)
	}
}

func TestADaemonThatIsOutOfFilesSaysSo(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	limitFiles(t, c, "node1", 4)
	harness.Await(t, "the node's drain", func() bool { return strings.Contains(c.Run("sinfo", "-h", "-o", "%E"), "out of open files") })

	// These fill the gaps among its descriptors.
	holdConnections(t, 16, greeting, func() (net.Conn, error) { return net.Dial("unix", c.Socket("login")) })
	c.Run("squeue")
	limitFiles(t, c, "login", uint64(openFiles(c, "login")+4))
	squeue := c.Command("squeue")
	squeue.Env = append(squeue.Env, "QUORATE_PATIENCE=1s")
	harness.Execute(t, squeue).Refused(t, "on login, the daemon is out of open files")
}

func TestAStepThatWouldTakeTheKeepersFilesIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Wrapper: []string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}})
	c.Try("srun", "-O", "-n", "100", "true").Refused(t, "the agent's limit of 256 open files allows them 168")
	// Steps that have ended hold nothing.
	c.Run("salloc", "sh", "-ec", "for n in 1 2 3 4; do srun -O -n 12 true; done")
}

func TestRequestsPastTheQuotaOfBytesWaitAndAreAnswered(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	// A controller's own socket passes each call to the same process.
	sdk, request := c.Connect("ctl1"), c.Request("true #"+strings.Repeat("x", limits.Script-100))
	request.Spec.Partitions = []string{"none"} // The request is read whole, and then refused.
	var calls errgroup.Group
	for range 2 * limits.UserBytes / limits.Script {
		calls.Go(func() error {
			_, err := sdk.SubmitJob(t.Context(), request)
			if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_UNKNOWN_PARTITION {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})
	}
	if err := calls.Wait(); err != nil {
		t.Error(err)
	}
}
