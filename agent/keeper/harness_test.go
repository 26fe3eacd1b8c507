package keeper

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestMain(m *testing.M) {
	Intercept()
	os.Exit(m.Run())
}

const patience = time.Minute

// fakeAgent plays the agent of one real keeper.
type fakeAgent struct {
	*testing.T
	dataDir, work string
	handle        *Handle
	requests      chan *wire.LeaseRequest
	reports       chan *peer.Report
	seen          map[uint64]*peer.Report
	dead          chan struct{}
	detach        func()
}

func newFakeAgent(t *testing.T) *fakeAgent {
	t.Parallel()
	top := t.TempDir()
	// The path is too long for a socket's address.
	a := &fakeAgent{T: t, dataDir: filepath.Join(top, strings.Repeat("long name ", 12)), work: filepath.Join(top, "work")}
	a.check(os.Mkdir(a.dataDir, 0o711), os.Mkdir(a.work, 0o777))
	a.check(os.Chmod(a.dataDir, 0o711), os.Chmod(a.work, 0o777), os.Chmod(top, 0o711), os.Chmod(filepath.Dir(top), 0o711))
	t.Cleanup(func() { a.check(KillAll(a.dataDir)) })
	handle, err := Start(a.dataDir)
	a.check(err)
	a.attach(handle)
	a.renew(time.Hour, false)
	return a
}

func (a *fakeAgent) check(errs ...error) {
	a.Helper()
	if err := errors.Join(errs...); err != nil {
		a.Fatal(err)
	}
}

func (a *fakeAgent) attach(handle *Handle) {
	a.Helper()
	ctx, cancel := context.WithCancel(a.Context())
	requests, reports, greeted := make(chan *wire.LeaseRequest, 100), make(chan *peer.Report, 10000), make(chan struct{}, 100)
	dead := make(chan struct{})
	a.handle, a.requests, a.reports, a.dead, a.seen = handle, requests, reports, dead, map[uint64]*peer.Report{}
	a.detach = func() { cancel(); <-dead }
	go func() {
		defer close(dead)
		_ = handle.Follow(ctx, func(update *wire.Update) {
			if update.GetHello() != nil {
				greeted <- struct{}{}
			}
			if update.GetLeaseRequest() != nil {
				requests <- update.GetLeaseRequest()
			}
			for _, report := range update.GetReports() {
				reports <- report
			}
		})
	}()
	receive(a, greeted, "hello")
}

func (a *fakeAgent) reattach() {
	a.Helper()
	a.detach()
	a.attach(&Handle{dir: a.handle.dir})
}

func receive[T any](a *fakeAgent, from <-chan T, what string) T {
	a.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		log, _ := os.ReadFile(filepath.Join(a.dataDir, "spool", "keeper.log"))
		a.Fatalf("no %s; the keeper's log:\n%s", what, log)
		panic("unreachable")
	}
}

// leaseRequest also proves that the keeper has taken every earlier request.
func (a *fakeAgent) leaseRequest() *wire.LeaseRequest {
	a.Helper()
	a.handle.Send(&wire.Request{Renew: true})
	return receive(a, a.requests, "lease request")
}

func (a *fakeAgent) renew(length time.Duration, fences bool) {
	a.Helper()
	a.handle.Send(&wire.Request{Grant: &wire.Grant{Nonces: a.leaseRequest().GetNonce(), Length: durationpb.New(length), Fences: fences}})
}

// lapse lets the lease run out. A keeper refuses a shorter lease that comes late, so it may take several.
func (a *fakeAgent) lapse(fences bool) {
	a.Helper()
	const brief = 100 * time.Millisecond
	a.until("the lease runs out", func() bool {
		leaseRequest := a.leaseRequest()
		if leaseRequest.GetLength().AsDuration() != brief {
			a.renew(brief, fences)
		}
		return leaseRequest.GetRemaining().AsDuration() == 0
	})
}

// owner is some other user if the tests run as root.
func owner() *rpc.User {
	if os.Getuid() == 0 {
		return &rpc.User{Uid: 54321, Name: "tester", Group: &rpc.Group{Gid: 54322}, Groups: []*rpc.Group{{Gid: 54322}, {Gid: 54323}}}
	}
	return &rpc.User{Uid: uint32(os.Getuid()), Name: "tester", Group: &rpc.Group{Gid: uint32(os.Getgid())}}
}

// order returns a job that writes to JOB.out.
func (a *fakeAgent) order(job uint64, script string) *wire.Order {
	out := []byte(a.path(strconv.FormatUint(job, 10) + ".out"))
	return &wire.Order{
		Assignment: &peer.Assignment{Id: &peer.AttemptId{JobId: job, Attempt: 1}, MayRun: true},
		Plan: &wire.Plan{
			Node: "node1", KillWait: durationpb.New(time.Hour), UnkillableTimeout: durationpb.New(time.Hour),
			Launch: &peer.Launch{Spec: &rpc.JobSpec{}, Owner: owner()},
			Script: &wire.Script{
				Owner: owner(), Text: []byte("#!/bin/sh\n" + script), Umask: 0o022, WorkDir: []byte(a.work),
				Environment: [][]byte{[]byte("PATH=/usr/bin:/bin")},
				Stdin:       []byte("/dev/null"), Stdout: out, Stderr: out, Truncate: true,
			},
		},
	}
}

func (a *fakeAgent) send(order *wire.Order) {
	a.handle.Send(&wire.Request{Orders: []*wire.Order{proto.CloneOf(order)}})
}

func (a *fakeAgent) stop(order *wire.Order) {
	order.Assignment.Stop = &peer.Stop{Outcome: rpc.JobState_JOB_STATE_CANCELLED}
	a.send(order)
}

func (a *fakeAgent) reach(job uint64, phase peer.Phase) *peer.Report {
	a.Helper()
	for a.seen[job].GetPhase() < phase {
		report := receive(a, a.reports, phase.String())
		a.seen[report.GetId().GetJobId()] = report
	}
	return a.seen[job]
}

func (a *fakeAgent) ends(job uint64, ending peer.Ending, detail string) *peer.Report {
	a.Helper()
	report := a.reach(job, peer.Phase_PHASE_ENDED)
	if report.GetEnding() != ending || !strings.Contains(report.GetDetail(), detail) {
		a.Fatalf("got %v, want %v with %q", report, ending, detail)
	}
	return report
}

func (a *fakeAgent) path(name string) string { return filepath.Join(a.work, name) }

func (a *fakeAgent) read(name string) string {
	content, _ := os.ReadFile(a.path(name))
	return string(content)
}

func (a *fakeAgent) holds(name, want string) {
	a.Helper()
	if got := a.read(name); got != want {
		a.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (a *fakeAgent) until(what string, condition func() bool) {
	a.Helper()
	ticker, timeout := time.NewTicker(5*time.Millisecond), time.After(patience)
	defer ticker.Stop()
	for !condition() {
		select {
		case <-ticker.C:
		case <-timeout:
			a.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (a *fakeAgent) awaitText(name, text string) {
	a.Helper()
	a.until(name+" holds "+text, func() bool { return strings.Contains(a.read(name), text) })
}

// pid returns the id that a process of a job wrote to a file.
func (a *fakeAgent) pid(name string) int {
	a.Helper()
	a.awaitText(name, "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(a.read(name)))
	a.check(err)
	return pid
}

func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func (a *fakeAgent) signal(r role, signal syscall.Signal) int {
	a.Helper()
	pid, err := a.handle.dir.lockHolder(r)
	a.check(err)
	if pid == 0 {
		a.Fatalf("there is no %s", r)
	}
	a.check(syscall.Kill(pid, signal))
	return pid
}

// hook does not return until no new child of this process can still hold the file open for writing.
func (a *fakeAgent) hook(name, script string, timeout time.Duration) *wire.Hook {
	a.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	a.check(os.WriteFile(a.path(name), []byte("#!/bin/sh\ncd '"+a.work+"'\n"+script), 0o755))
	return &wire.Hook{Path: a.path(name), Environment: []string{"PATH=/usr/bin:/bin"}, Timeout: durationpb.New(timeout)}
}

func (a *fakeAgent) cleanUp() map[uint64]*wire.Record {
	a.Helper()
	journal, err := a.handle.CleanUp(a.Context(), func() time.Duration { return patience })
	a.check(err, journal.Damage)
	records := map[uint64]*wire.Record{}
	for _, record := range journal.Records {
		records[record.GetReport().GetId().GetJobId()] = record
	}
	return records
}

// daemon returns a command that leaves its session and its parent, and writes its id to a file.
func daemon(prefix, file string) string {
	return "(" + prefix + " setsid sh -c 'echo $$ >" + file + "; exec sleep 600' &); until [ -s " + file + " ]; do sleep 0.01; done\n"
}

const awaitGo = "until [ -e go ]; do sleep 0.02; done\n"

func (a *fakeAgent) proceed() { a.check(os.WriteFile(a.path("go"), nil, 0o644)) }
