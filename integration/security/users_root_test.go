//go:build root

package security

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
)

func TestRootAUserWhomTheNameServiceLacksCanOnlyLook(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	const stranger = harness.Carol + 1
	c.TryAs(stranger, "/usr/bin/env", "QUORATE_PATIENCE=2s", "sbatch", "--wrap", "true").Refused(t, "uid 61004", "name service")
	if queue := c.TryAs(stranger, "squeue", "--noheader", "--states=all").Succeeded(t); queue != "" {
		t.Errorf("the queue holds %q", queue)
	}
}

func TestRootAUserCannotSubmitAsAnother(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	c.TryAs(harness.Bob, "sbatch", "--uid", fmt.Sprint(harness.Alice), "--wrap", "true").Refused(t)

	conn, err := grpc.NewClient("passthrough:///login", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return dialAs(harness.Bob, c.Socket("login")) }))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	request := c.Request("id -u > uid")
	request.RequestId = "as alice"
	request.Environment = append(request.Environment, []byte("USER=qalice"), []byte("SLURM_JOB_UID=61001"))
	claim := auth.WithCaller(t.Context(), auth.Caller{UID: harness.Alice, GID: harness.Alice, HostOwner: true})
	job := c.AwaitState(harness.RepeatWhileUnavailable(claim, t, rpc.NewJobServiceClient(conn).SubmitJob, request).JobId, "COMPLETED")
	if ranAs := c.ReadFile("uid"); job.Owner.Name != "qbob" || ranAs != fmt.Sprint(harness.Bob) {
		t.Errorf("bob's job belongs to %s and ran as %s", job.Owner.Name, ranAs)
	}
}

// dialAs connects from a thread that has become the user. The thread stays locked, so it ends with its
// goroutine; the raw calls, unlike syscall.Setuid, leave the other threads alone.
func dialAs(uid uintptr, socket string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		const unchanged = ^uintptr(0)
		_, _, gidErr := syscall.RawSyscall(syscall.SYS_SETRESGID, unchanged, uid, unchanged)
		_, _, uidErr := syscall.RawSyscall(syscall.SYS_SETRESUID, unchanged, uid, unchanged)
		if gidErr != 0 || uidErr != 0 {
			err = errors.Join(gidErr, uidErr)
			return
		}
		conn, err = net.Dial("unix", socket)
	}()
	<-done
	return conn, err
}

func TestRootOutputCannotOverwriteWhatTheUserCouldNot(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	// Root's group may write it too, to catch a daemon that drops its uid and keeps its groups.
	precious := c.WriteFile("precious", "precious")
	link := filepath.Join(harness.TempDir(t), "link")
	if err := errors.Join(os.Chmod(precious, 0o664), os.Symlink(precious, link)); err != nil {
		t.Fatal(err)
	}
	for _, option := range []string{"--output=" + precious, "--error=" + precious, "--output=" + link, "--output=" + link + ".new"} {
		job := c.AwaitState(c.SubmitAs(harness.Bob, option, "--wrap", "echo spoilt; echo spoilt >&2"), "FAILED")
		harness.ExpectText(t, job.ReasonDetail, "permission denied")
	}
	if _, err := os.Stat(link + ".new"); err == nil || c.ReadFile("precious") != "precious" {
		t.Errorf("the file holds %q; looking for a new one in root's directory gave %v", c.ReadFile("precious"), err)
	}
}

func TestRootAJobReachesNothingOfTheDaemonsOrOfAnotherJob(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	c.SubmitAs(harness.Alice, "--wrap", "echo $0 > script; srun --mpi=pmi2 sh -c '"+harness.Gate("task")+"'")
	task := "/proc/" + c.AwaitGate("task")
	hers := []string{c.ReadFile("script"), task + "/environ", task + "/fd/3"}
	if target, err := os.Readlink(task + "/fd/3"); !strings.HasPrefix(target, "socket:") {
		t.Fatalf("the task's PMI socket is %q: %v", target, err)
	}

	// Root lists the names, so that none is safe merely by being hard to guess.
	paths, sockets := slices.Clone(hers), 0
	for _, daemon := range []string{"ctl1", "login", "node1"} {
		err := filepath.WalkDir(filepath.Join(c.Dir, daemon), func(path string, entry fs.DirEntry, err error) error {
			paths = append(paths, path)
			if err == nil && entry.Type() == fs.ModeSocket {
				sockets++
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if sockets < 2 {
		t.Fatalf("the keeper's sockets are not among %v", paths)
	}
	reached := func(uid uint32, paths []string) string {
		const probe = `for path; do if [ -w "$path" ] || { [ -r "$path" ] && [ ! -d "$path" ]; }; then echo "$path"; fi; done`
		return c.TryAs(uid, "srun", append([]string{"--quiet", "sh", "-c", probe, "sh"}, paths...)...).Succeeded(t)
	}
	if got := reached(harness.Alice, hers); got != strings.Join(hers, "\n") {
		t.Errorf("of her own job's, alice reaches only:\n%s", got)
	}
	if got := reached(harness.Bob, paths); got != "" {
		t.Errorf("bob's job reaches:\n%s", got)
	}
	if got := c.TryAs(harness.Bob, "srun", "--quiet", "--mpi=none", "ls", "-m", "/proc/self/fd").Succeeded(t); got != "0, 1, 2, 3" {
		t.Errorf("a task has the descriptors %s, of which ls itself opens one", got)
	}
}
