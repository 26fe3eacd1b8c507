package keeper

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/container"
	"github.com/quorate/quorate/agent/proc/prolog"
	"github.com/quorate/quorate/agent/receiver"
	"github.com/quorate/quorate/agent/step/label"
)

// Keepers and watchdogs are this binary under other names. The watchdog's name has nothing in common with
// the daemons' names, so that it survives if those are killed by name, and can then kill the jobs.
const (
	keeperName        = "quorate-keeper"
	watchdogName      = "job-watchdog"
	directoryVariable = "KEEPER_HOME"
	self              = "/proc/self/exe" // stays this binary when its file is replaced
)

// Only initialisation is sure to run on the main thread, which the keeper's Reaper needs.
func init() {
	if os.Args[0] == keeperName {
		runtime.LockOSThread()
	}
}

// Intercept runs a keeper, a watchdog or one of the helpers of a job and exits, if this process was started as one. A program that
// starts keepers must call it first thing in main.
func Intercept() {
	container.Intercept()
	prolog.Intercept()
	label.Intercept()
	receiver.Intercept()
	name := os.Args[0]
	run := map[string]func(directory, *slog.Logger) error{keeperName: runKeeper, watchdogName: runWatchdog}[name]
	if run == nil {
		return
	}
	dir := directory(os.Getenv(directoryVariable))
	log := slog.New(slog.NewTextHandler(os.Stderr, nil)).With("process", name, "keeper", dir.id())
	if err := os.WriteFile("/proc/self/comm", []byte(name), 0); err != nil {
		log.Warn("cannot take its name", "error", err)
	}
	if err := run(dir, log); err != nil {
		log.Error("stopped", "error", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// environment returns all that a keeper or watchdog gets of the agent's environment.
func (dir directory) environment() []string {
	environment := []string{directoryVariable + "=" + string(dir)}
	for _, name := range []string{"TZ", "PATH"} { // The PATH leads to nvidia-smi and Apptainer.
		if value, ok := os.LookupEnv(name); ok {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

// inherited returns the nth file that this process was given beyond the standard three.
func inherited(n int) *os.File {
	syscall.CloseOnExec(3 + n)
	return os.NewFile(uintptr(3+n), "inherited")
}

// closeLeakedFiles closes what whoever started the agent left open, which jobs would otherwise inherit.
// It spares descriptor 3, which a watchdog is given on purpose, and all that Go has opened, which is closed on exec.
func closeLeakedFiles() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 3 {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				_ = unix.Close(fd)
			}
		}
	}
	return err
}

// binaryID identifies the file that this process runs from.
func binaryID() (string, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(self, &stat); err != nil {
		return "", fmt.Errorf("stat %s: %w", self, err)
	}
	return fmt.Sprintf("%d:%d:%d", stat.Dev, stat.Ino, stat.Mtim.Nano()), nil
}
