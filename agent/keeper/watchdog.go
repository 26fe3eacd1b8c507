package keeper

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
)

const (
	// watchdogGrace is how long a keeper has to kill its jobs once its lease has run out. The leader
	// allows at least a second.
	watchdogGrace = 500 * time.Millisecond
	// replacement is the argument of a watchdog that was started by its keeper.
	replacement = "replacement"
	// agentGrace is how much longer the agent waits, so that the watchdog acts first.
	agentGrace = 100 * time.Millisecond
	// deadlineName names the shared memory. Agents of other releases find it by this name.
	deadlineName = "alarm"
)

// sharedDeadline is eight bytes of shared memory: the uptime by which a keeper must have acted, or zero.
type sharedDeadline struct{ file *os.File }

func (d sharedDeadline) set(deadline time.Duration) {
	if _, err := d.file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(deadline)), 0); err != nil {
		panic("set the watchdog's deadline: " + err.Error())
	}
}

// left returns how long the keeper may still take.
func (d sharedDeadline) left() time.Duration {
	var content [8]byte
	if _, err := d.file.ReadAt(content[:], 0); err != nil {
		return 0
	}
	deadline := time.Duration(binary.NativeEndian.Uint64(content[:]))
	if deadline == 0 {
		return clockCheck
	}
	return deadline + watchdogGrace - proc.Uptime()
}

// runWatchdog starts a keeper and outlives it for as long as any of its jobs does.
func runWatchdog(dir directory, log *slog.Logger) error {
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	if err := errors.Join(closeLeakedFiles(), dir.lock(watchdogRole)); err != nil {
		return err
	}
	// The parent may have had its protection suspended when it started this process. A failure needs no report, since the
	// agent makes one for itself.
	_ = proc.ProtectFromOOM()
	killMarked := func() (int, error) { return proc.KillMarked(dir.id(), 0) }
	if len(os.Args) > 1 && os.Args[1] == replacement {
		watch(dir, sharedDeadline{inherited(0)}, nil, log)
		return killUntilNone(killMarked)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	fd, err := unix.MemfdCreate(deadlineName, unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("make the shared deadline: %w", err)
	}
	deadline := sharedDeadline{os.NewFile(uintptr(fd), deadlineName)}
	deadline.set(0)
	exited, err := startKeeper(deadline)
	if err != nil {
		return fmt.Errorf("start the keeper: %w", err)
	}
	watch(dir, deadline, exited, log)
	err = killUntilNone(func() (int, error) {
		found, err := proc.KillDescendants()
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		}
		return found, err
	})
	return errors.Join(err, killUntilNone(killMarked)) // An ssh session that has joined a job is no descendant.
}

// lifeline is the watchdog's end of a pipe, which the keeper reads in order to learn of its death.
var lifeline *os.File

func startKeeper(deadline sharedDeadline) (exited <-chan struct{}, err error) {
	socket := inherited(0)
	defer socket.Close()
	keepersEnd, ownEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer keepersEnd.Close()
	lifeline = ownEnd
	keeper := &exec.Cmd{
		Path: self, Args: []string{keeperName}, Stderr: os.Stderr,
		ExtraFiles: []*os.File{socket, deadline.file, keepersEnd}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := keeper.Start(); err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	done := make(chan struct{})
	go func() {
		_ = keeper.Wait() // However it ended, its jobs must die.
		close(done)
	}()
	return done, nil
}

// watch returns when the keeper is dead, or is overdue and has been sent SIGKILL. If exited is nil,
// the keeper's lock tells whether it lives.
func watch(dir directory, deadline sharedDeadline, exited <-chan struct{}, log *slog.Logger) {
	for {
		left := deadline.left()
		if left <= 0 {
			_, err := dir.kill(keeperRole)
			// A log on a hung disk must not hold up the kill.
			go log.Error("the keeper hangs past its lease; killing it and its jobs", "error", err)
			return
		}
		select {
		case <-exited:
			return
		case <-time.After(min(left, clockCheck)):
		}
		if exited == nil {
			if pid, err := dir.lockHolder(keeperRole); pid == 0 && err == nil {
				return
			}
		}
	}
}

// backUpWatchdog runs in the agent until ctx ends, and kills a keeper that is overdue. It reads the same
// deadline as the watchdog, so it needs no message from either, and an agent that is itself slow kills nothing by mistake.
func (dir directory) backUpWatchdog(ctx context.Context) {
	var deadline sharedDeadline
	for {
		pause := clockCheck
		if deadline.file == nil {
			deadline = dir.findDeadline()
			if deadline.file != nil {
				defer deadline.file.Close()
			}
		}
		if deadline.file != nil {
			if left := deadline.left() + agentGrace; left > 0 {
				pause = min(pause, left)
			} else {
				_, _ = dir.kill(keeperRole) // A failure is tried again.
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// findDeadline opens the shared deadline among the files of the watchdog or the keeper, if either has it yet.
func (dir directory) findDeadline() sharedDeadline {
	for _, r := range []role{watchdogRole, keeperRole} {
		pid, _ := dir.lockHolder(r)
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, link := range links {
			if target, _ := os.Readlink(link); target != "/memfd:"+deadlineName+" (deleted)" {
				continue
			}
			if file, err := os.Open(link); err == nil {
				if info, err := file.Stat(); err == nil && info.Size() > 0 {
					return sharedDeadline{file}
				}
				_ = file.Close() // It has not been set yet.
			}
		}
	}
	return sharedDeadline{}
}

// killUntilNone repeats a kill until it finds nothing twice in a row.
func killUntilNone(kill func() (found int, err error)) error {
	pause := time.Millisecond
	for empty := 0; empty < 2; empty++ {
		found, err := kill()
		if err != nil {
			return err
		}
		if found > 0 {
			empty = -1
			time.Sleep(pause)
			pause = min(2*pause, time.Second)
		}
	}
	return nil
}

// replaceWatchdog runs in a keeper, and starts another watchdog whenever it loses one. Such a watchdog
// inherits no orphans, so it finds the jobs by their markers.
func replaceWatchdog(dir directory, reaper *proc.Reaper, deadline sharedDeadline, lifeline *os.File, log *slog.Logger) {
	_, _ = io.Copy(io.Discard, lifeline)
	for ; ; time.Sleep(clockCheck) {
		log.Warn("the watchdog died; starting another")
		watchdog, err := reaper.Start(context.Background(), proc.Command{
			Args: []string{self, replacement}, Name: watchdogName, Env: dir.environment(),
			As: proc.OwnIdentity(), Helper: true,
			Prepare: func() ([]*os.File, error) { return proc.Duplicate(os.Stdin, os.Stdout, os.Stderr, deadline.file) },
		})
		if err != nil {
			log.Error("cannot start a watchdog", "error", err)
			continue
		}
		<-watchdog.Exited()
	}
}
