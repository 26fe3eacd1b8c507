package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/quorate/quorate/rpc/auth"
)

// ownVariables are the settings that differ from daemon to daemon, and so are never inherited.
var ownVariables = []string{
	"QUORATE_SETTINGS", "QUORATE_NAME", "QUORATE_LISTEN", "QUORATE_CONTROLLERS", "QUORATE_CLUSTER_ID", "QUORATE_DATA_DIR",
	"QUORATE_SOCKET", "QUORATE_LOGIN", "QUORATE_CPUS", "QUORATE_MEMORY", "QUORATE_GPUS",
	"QUORATE_SOCKETS", "QUORATE_CORES_PER_SOCKET", "QUORATE_THREADS_PER_CORE",
}

func isOwn(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(ownVariables, name)
}

func isTuning(variable string) bool {
	return strings.HasPrefix(variable, "QUORATE_") && !isOwn(variable)
}

func (c *Cluster) process(d daemon) process {
	return readProcess(c.path(d.Name + ".pid"))
}

// spawn starts a daemon in a session of its own. If it ends while this process lives, onExit is told why.
func (c *Cluster) spawn(ctx context.Context, d daemon, onExit func(error)) error {
	if c.wiped(d) {
		if err := c.rejoin(ctx, d); err != nil {
			return err
		}
	}
	logPath := c.path(d.Name + ".log")
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}

	cmd := exec.Command(c.path("bin", "quorate"), c.arguments(d)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// Of two values for one name, the later wins.
	cmd.Env = slices.Concat(c.state.Tuning, slices.DeleteFunc(os.Environ(), isOwn),
		[]string{c.searchPath(), "QUORATE_SOCKET=" + c.socket(d.Name)})
	if err := startOn(c.ownCPUs(d), cmd); err != nil {
		return fmt.Errorf("start %s: %w", d.Name, err)
	}
	started, _ := identify(cmd.Process.Pid)
	if err := started.write(c.path(d.Name + ".pid")); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	go func() {
		_ = cmd.Wait() // ProcessState says the same, and covers a clean exit too
		onExit(fmt.Errorf("%s stopped (%v):\n%s", d.Name, cmd.ProcessState, lastLines(logPath, logStart)))
	}()
	return nil
}

func (c *Cluster) arguments(d daemon) []string {
	var controllers []string
	for _, controller := range c.daemons()[:c.state.Controllers] {
		controllers = append(controllers, controller.Name+"="+controller.address)
	}
	common := []string{
		"--name=" + d.Name, "--data-dir=" + c.path(d.Name), "--listen=" + d.address,
		"--controllers=" + strings.Join(controllers, ","), "--socket=" + c.socket(d.Name), "--settings=",
	}
	switch d.Role {
	case auth.RoleController:
		return slices.Concat([]string{"server"}, common)
	case auth.RoleLogin:
		return slices.Concat([]string{"agent", "--login"}, common)
	default:
		return slices.Concat([]string{"agent"}, common, c.state.Size.arguments())
	}
}

// lastLines returns the end of what a log has gained since it had this length.
func lastLines(path string, since int64) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text[min(since, int64(len(text))):])), "\n")
	return "  " + strings.Join(lines[max(0, len(lines)-5):], "\n  ")
}
