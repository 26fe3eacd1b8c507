package keeper

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Keepers and watchdogs are this binary under other names. The watchdog's has nothing in common with
// the daemons', so that killing them by name leaves it to kill the jobs.
const (
	keeperName   = "quorate-keeper"
	watchdogName = "job-watchdog"
	homeVariable = "KEEPER_HOME"
	self         = "/proc/self/exe" // stays this binary when its file is replaced
)

// Only initialisation is sure to run on the main thread, which the keeper's Reaper needs.
func init() {
	if os.Args[0] == keeperName {
		runtime.LockOSThread()
	}
}

// Intercept runs a keeper or a watchdog and exits, if this process was started as one. A program that
// starts keepers must call it first thing in main.
func Intercept() {
	name := os.Args[0]
	run := map[string]func(home, *slog.Logger) error{keeperName: runKeeper, watchdogName: runWatchdog}[name]
	if run == nil {
		return
	}
	h := home(os.Getenv(homeVariable))
	log := slog.New(slog.NewTextHandler(os.Stderr, nil)).With("process", name, "keeper", h.id())
	if err := os.WriteFile("/proc/self/comm", []byte(name), 0); err != nil {
		log.Warn("cannot take its name", "error", err)
	}
	if err := run(h, log); err != nil {
		log.Error("stopped", "error", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// environment returns all that a keeper or watchdog gets of the agent's environment.
func (h home) environment() []string {
	environment := []string{homeVariable + "=" + string(h)}
	if zone, ok := os.LookupEnv("TZ"); ok {
		environment = append(environment, "TZ="+zone)
	}
	return environment
}

// inherited returns the nth file that this process was given beyond the standard three.
func inherited(n int) *os.File {
	syscall.CloseOnExec(3 + n)
	return os.NewFile(uintptr(3+n), "inherited")
}

// closeLeakedFiles closes what whoever started the agent left open, which jobs would otherwise get
// too. All that Go opens is closed on exec, and a watchdog is given one file on purpose.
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
