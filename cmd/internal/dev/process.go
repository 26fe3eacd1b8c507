package dev

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// pollInterval is how often to check for things that raise no event, such as the end of a process that is not a
	// child of this one.
	pollInterval = 5 * time.Millisecond
	exitWait     = 30 * time.Second
)

// process identifies one process uniquely. A pid is reused, but not within one clock tick of one boot.
type process struct {
	pid   int
	birth string
}

// identify returns the process that has this pid now. A zombie counts as ended, because it may never be reaped. The
// exception is a zombie with threads that still run, since those hold its ports and locks.
func identify(pid int) (p process, running bool) {
	stat, statErr := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	// The fields after the name, which may itself hold spaces and brackets. See proc_pid_stat(5).
	const state, threads, startTime = 0, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if statErr != nil || bootErr != nil || len(fields) <= startTime {
		return process{}, false
	}
	p = process{pid: pid, birth: fields[startTime] + "@" + string(bytes.TrimSpace(boot))}
	return p, fields[state] != "Z" || fields[threads] != "1"
}

// readProcess returns the process that a pid file names. For a missing or damaged file, it returns a process that is
// not running.
func readProcess(path string) process {
	var p process
	text, _ := os.ReadFile(path)
	if _, err := fmt.Sscan(string(text), &p.pid, &p.birth); err != nil {
		return process{}
	}
	return p
}

func (p process) write(path string) error {
	return replaceFile(path, strings.NewReader(fmt.Sprintln(p.pid, p.birth)), 0o644)
}

func (p process) running() bool {
	now, running := identify(p.pid)
	return running && now == p
}

// signal returns os.ErrProcessDone if the process has ended.
func (p process) signal(signal syscall.Signal) error {
	// Get the handle before the check. A handle always refers to the same process, so the signal cannot reach another
	// that takes the pid after the check.
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return err
	}
	err = os.ErrProcessDone
	if p.running() {
		err = handle.Signal(signal)
	}
	return errors.Join(err, handle.Release())
}

func (p process) awaitExit() error {
	for deadline := time.Now().Add(exitWait); p.running(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d still runs after %v", p.pid, exitWait)
		}
	}
	return nil
}
