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

// bench plays the agent of one real keeper.
type bench struct {
	*testing.T
	dataDir, work string
	handle        *Handle
	offers        chan *wire.LeaseRequest
	reports       chan *peer.Report
	seen          map[uint64]*peer.Report
	dead          chan struct{}
	detach        func()
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	top := t.TempDir()
	// The path is too long for a socket's address.
	b := &bench{T: t, dataDir: filepath.Join(top, strings.Repeat("long name ", 12)), work: filepath.Join(top, "work")}
	b.check(os.Mkdir(b.dataDir, 0o711), os.Mkdir(b.work, 0o777))
	b.check(os.Chmod(b.dataDir, 0o711), os.Chmod(b.work, 0o777), os.Chmod(top, 0o711), os.Chmod(filepath.Dir(top), 0o711))
	t.Cleanup(func() { b.check(KillAll(b.dataDir)) })
	handle, err := Start(b.dataDir)
	b.check(err)
	b.attach(handle)
	b.renew(time.Hour, false)
	return b
}

func (b *bench) check(errs ...error) {
	b.Helper()
	if err := errors.Join(errs...); err != nil {
		b.Fatal(err)
	}
}

func (b *bench) attach(handle *Handle) {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	offers, reports, greeted := make(chan *wire.LeaseRequest, 100), make(chan *peer.Report, 10000), make(chan struct{}, 100)
	dead := make(chan struct{})
	b.handle, b.offers, b.reports, b.dead, b.seen = handle, offers, reports, dead, map[uint64]*peer.Report{}
	b.detach = func() { cancel(); <-dead }
	go func() {
		defer close(dead)
		_ = handle.Follow(ctx, func(news *wire.Update) {
			if news.GetHello() != nil {
				greeted <- struct{}{}
			}
			if news.GetLeaseRequest() != nil {
				offers <- news.GetLeaseRequest()
			}
			for _, report := range news.GetReports() {
				reports <- report
			}
		})
	}()
	receive(b, greeted, "hello")
}

func (b *bench) reattach() {
	b.Helper()
	b.detach()
	b.attach(&Handle{home: b.handle.home})
}

func receive[T any](b *bench, from <-chan T, what string) T {
	b.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		log, _ := os.ReadFile(filepath.Join(b.dataDir, "spool", "keeper.log"))
		b.Fatalf("no %s; the keeper's log:\n%s", what, log)
		panic("unreachable")
	}
}

// offer also proves that the keeper has taken every earlier request.
func (b *bench) offer() *wire.LeaseRequest {
	b.Helper()
	b.handle.Send(&wire.Request{Renew: true})
	return receive(b, b.offers, "offer")
}

func (b *bench) renew(length time.Duration, fences bool) {
	b.Helper()
	b.handle.Send(&wire.Request{Grant: &wire.Grant{Nonces: b.offer().GetNonce(), Length: durationpb.New(length), Fences: fences}})
}

// lapse lets the lease run out. A keeper refuses a shorter lease that comes late, so it may take several.
func (b *bench) lapse(fences bool) {
	b.Helper()
	const brief = 100 * time.Millisecond
	b.until("the lease runs out", func() bool {
		offer := b.offer()
		if offer.GetLength().AsDuration() != brief {
			b.renew(brief, fences)
		}
		return offer.GetRemaining().AsDuration() == 0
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
func (b *bench) order(job uint64, script string) *wire.Order {
	out := []byte(b.path(strconv.FormatUint(job, 10) + ".out"))
	return &wire.Order{
		Assignment: &peer.Assignment{Id: &peer.AttemptId{JobId: job, Attempt: 1}, MayRun: true},
		Plan: &wire.Plan{
			Node: "node1", KillWait: durationpb.New(time.Hour), UnkillableTimeout: durationpb.New(time.Hour),
			Launch: &peer.Launch{Spec: &rpc.JobSpec{}, Owner: owner()},
			Script: &wire.Script{
				Owner: owner(), Text: []byte("#!/bin/sh\n" + script), Umask: 0o022, WorkDir: []byte(b.work),
				Environment: [][]byte{[]byte("PATH=/usr/bin:/bin")},
				Stdin:       []byte("/dev/null"), Stdout: out, Stderr: out, Truncate: true,
			},
		},
	}
}

func (b *bench) send(order *wire.Order) {
	b.handle.Send(&wire.Request{Orders: []*wire.Order{proto.CloneOf(order)}})
}

func (b *bench) stop(order *wire.Order) {
	order.Assignment.Stop = &peer.Stop{Outcome: rpc.JobState_JOB_STATE_CANCELLED}
	b.send(order)
}

func (b *bench) reach(job uint64, phase peer.Phase) *peer.Report {
	b.Helper()
	for b.seen[job].GetPhase() < phase {
		report := receive(b, b.reports, phase.String())
		b.seen[report.GetId().GetJobId()] = report
	}
	return b.seen[job]
}

func (b *bench) ends(job uint64, ending peer.Ending, detail string) *peer.Report {
	b.Helper()
	report := b.reach(job, peer.Phase_PHASE_ENDED)
	if report.GetEnding() != ending || !strings.Contains(report.GetDetail(), detail) {
		b.Fatalf("got %v, want %v with %q", report, ending, detail)
	}
	return report
}

func (b *bench) path(name string) string { return filepath.Join(b.work, name) }

func (b *bench) read(name string) string {
	content, _ := os.ReadFile(b.path(name))
	return string(content)
}

func (b *bench) holds(name, want string) {
	b.Helper()
	if got := b.read(name); got != want {
		b.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (b *bench) until(what string, condition func() bool) {
	b.Helper()
	ticker, timeout := time.NewTicker(5*time.Millisecond), time.After(patience)
	defer ticker.Stop()
	for !condition() {
		select {
		case <-ticker.C:
		case <-timeout:
			b.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (b *bench) awaitText(name, text string) {
	b.Helper()
	b.until(name+" holds "+text, func() bool { return strings.Contains(b.read(name), text) })
}

// pid returns the id that a process of a job wrote to a file.
func (b *bench) pid(name string) int {
	b.Helper()
	b.awaitText(name, "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(b.read(name)))
	b.check(err)
	return pid
}

func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func (b *bench) signal(r role, signal syscall.Signal) int {
	b.Helper()
	pid, err := b.handle.home.occupant(r)
	if b.check(err); pid == 0 {
		b.Fatalf("there is no %s", r)
	}
	b.check(syscall.Kill(pid, signal))
	return pid
}

// hook does not return until no new child of this process can still hold the file open for writing.
func (b *bench) hook(name, script string, timeout time.Duration) *wire.Hook {
	b.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	b.check(os.WriteFile(b.path(name), []byte("#!/bin/sh\ncd '"+b.work+"'\n"+script), 0o755))
	return &wire.Hook{Path: b.path(name), Environment: []string{"PATH=/usr/bin:/bin"}, Timeout: durationpb.New(timeout)}
}

func (b *bench) bury() map[uint64]*wire.Record {
	b.Helper()
	remains, err := b.handle.CleanUp(b.Context(), func() time.Duration { return patience })
	b.check(err, remains.Damage)
	records := map[uint64]*wire.Record{}
	for _, record := range remains.Records {
		records[record.GetReport().GetId().GetJobId()] = record
	}
	return records
}

// daemon returns a command that leaves its session and its parent, and writes its id to a file.
func daemon(prefix, file string) string {
	return "(" + prefix + " setsid sh -c 'echo $$ >" + file + "; exec sleep 600' &); until [ -s " + file + " ]; do sleep 0.01; done\n"
}

const awaitGo = "until [ -e go ]; do sleep 0.02; done\n"

func (b *bench) proceed() { b.check(os.WriteFile(b.path("go"), nil, 0o644)) }
