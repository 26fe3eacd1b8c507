package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/agent"
)

// Member is a daemon that a test sets up as an operator would, with quorate init or join. It has a loopback
// address and a directory of its own.
type Member struct {
	Name, Address string
	// Dir holds its settings, its socket, its log, and in data its data directory. Commands run there.
	Dir string

	t      testing.TB
	daemon *exec.Cmd
	exited chan struct{}
}

// NewMember returns a host that is not a member of anything. It is powered off when the test ends.
func NewMember(t testing.TB, name string) *Member {
	t.Helper()
	m := &Member{Name: name, Dir: TempDir(t), t: t}
	m.Address = fmt.Sprintf("127.%d.%d.%d:17917", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
	t.Cleanup(func() {
		m.PowerOff()
		if t.Failed() {
			lines := slices.Collect(strings.Lines(m.Log()))
			t.Logf("the end of the log of %s:\n%s", name, strings.Join(lines[max(0, len(lines)-30):], ""))
		}
	})
	return m
}

// DataDir returns the daemon's data directory.
func (m *Member) DataDir() string { return filepath.Join(m.Dir, "data") }

// Settings returns the path of the daemon's settings file.
func (m *Member) Settings() string { return filepath.Join(m.Dir, "settings.yaml") }

func (m *Member) socket() string { return filepath.Join(m.Dir, "socket") }

// Enrol runs a command that makes the host a member, such as init, with the flags that say where things go.
func (m *Member) Enrol(args ...string) Result {
	m.t.Helper()
	return m.Try("quorate", slices.Concat(args,
		[]string{"--name", m.Name, "--listen", m.Address, "--data-dir", m.DataDir(), "--settings", m.Settings(), "--socket", m.socket()})...)
}

// Command prepares quorate, or one of the Slurm commands, to run on this host.
func (m *Member) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(Quorate(m.t), args...)
	if program != "quorate" {
		cmd.Path, cmd.Args[0] = cmd.Path+"-slurm", program
	}
	cmd.Dir, cmd.Env = m.Dir, append(Environment(), "PWD="+m.Dir, "QUORATE_SOCKET="+m.socket(), "QUORATE_PATIENCE=30s")
	return cmd
}

// Try runs a Command that may fail.
func (m *Member) Try(program string, args ...string) Result {
	m.t.Helper()
	return Execute(m.t, m.Command(program, args...))
}

// Run runs a Command that must succeed, and returns its output without the last newline.
func (m *Member) Run(program string, args ...string) string {
	m.t.Helper()
	return m.Try(program, args...).Succeeded(m.t)
}

// Start starts the daemon, which is server or agent, and returns once it serves its socket.
func (m *Member) Start(kind string, flags ...string) {
	m.t.Helper()
	log, err := os.OpenFile(filepath.Join(m.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		m.t.Fatal(err)
	}
	defer log.Close()
	daemon, exited := m.Command("quorate", slices.Concat([]string{kind, "--settings", m.Settings()}, flags)...), make(chan struct{})
	daemon.Stdout, daemon.Stderr = log, log
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := daemon.Start(); err != nil {
		m.t.Fatal(err)
	}
	go func() {
		defer close(exited)
		_ = daemon.Wait() // ProcessState has the outcome
	}()
	m.daemon, m.exited = daemon, exited
	Await(m.t, m.Name+" to serve", func() bool {
		select {
		case <-exited:
			m.t.Fatalf("%s has stopped", m.Name)
		default:
		}
		conn, err := net.Dial("unix", m.socket())
		return err == nil && conn.Close() == nil
	})
}

// AwaitExit waits for the daemon to end, and returns its exit status.
func (m *Member) AwaitExit() int {
	m.t.Helper()
	select {
	case <-m.exited:
	case <-time.After(Patience):
		m.t.Fatalf("%s does not stop", m.Name)
	}
	return m.daemon.ProcessState.ExitCode()
}

// Kill ends the daemon with a signal, if it runs.
func (m *Member) Kill(signal syscall.Signal) {
	m.t.Helper()
	if m.daemon == nil {
		return
	}
	if err := m.daemon.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		m.t.Error(err)
	}
	m.AwaitExit()
}

// PowerOff kills the daemon and any jobs.
func (m *Member) PowerOff() {
	m.t.Helper()
	m.Kill(syscall.SIGKILL)
	if err := agent.PowerCut(m.DataDir()); err != nil {
		m.t.Error(err)
	}
}

// Log returns all that the daemon has logged.
func (m *Member) Log() string {
	text, _ := os.ReadFile(filepath.Join(m.Dir, "log")) // one that never ran has none
	return string(text)
}

// AwaitOutput runs a Command until it prints want, apart from white space at its ends.
func (m *Member) AwaitOutput(want, program string, args ...string) {
	m.t.Helper()
	Await(m.t, program+" to print "+want, func() bool { return strings.TrimSpace(m.Try(program, args...).Stdout) == want })
}

// JoinTokens are the tokens that quorate init prints, one for each role.
type JoinTokens struct{ Controller, Node, Login string }

// InitCluster starts ctl1, the first controller of a new cluster.
func InitCluster(t testing.TB) (*Member, JoinTokens) {
	t.Helper()
	first := NewMember(t, "ctl1")
	var tokens JoinTokens
	if err := json.Unmarshal([]byte(first.Enrol("init", "--json").Succeeded(t)), &tokens); err != nil {
		t.Fatal(err)
	}
	first.Start("server")
	return first, tokens
}

// JoinAgent joins a node or a login host to a cluster, and starts its agent.
func JoinAgent(t testing.TB, name, token string) *Member {
	t.Helper()
	host := NewMember(t, name)
	host.Enrol("join", token).Succeeded(t)
	host.Start("agent")
	return host
}
