package harness

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/client"
)

// Options describe a cluster. The zero value is one controller and one node of 4 CPUs and 4096 MiB.
type Options struct {
	Controllers, Nodes   int
	CPUs, MemoryMB, GPUs int
	Config               string   // the cluster document
	Env                  []string // variables for the daemons, as NAME=value
	Quorate              string   // the program to start it with, if not this source's
	Wrapper              []string // a command that runs quorate dev, such as unshare

	// The shape that each node claims, whatever the host's is. By default it is one socket with a core for each CPU. With
	// CoresPerSocket, CPUs is by default all the threads.
	Sockets, CoresPerSocket, ThreadsPerCore int
	// Detect leaves the CPUs, their shape and the memory to be detected.
	Detect bool
}

// size returns the flags of quorate dev that say what each node claims.
func (o Options) size() []string {
	flags := []string{fmt.Sprint("--gpus=", o.GPUs)}
	if o.Detect {
		return flags
	}
	if o.CoresPerSocket == 0 {
		o.CPUs = cmp.Or(o.CPUs, 4)
	}
	flags = append(flags, fmt.Sprint("--cpus=", o.CPUs), fmt.Sprint("--memory=", cmp.Or(o.MemoryMB, 4096)))
	if o.Quorate != "" { // An older release cannot claim a shape.
		return flags
	}
	return append(flags, fmt.Sprint("--sockets=", cmp.Or(o.Sockets, 1)),
		fmt.Sprint("--cores-per-socket=", o.CoresPerSocket), fmt.Sprint("--threads-per-core=", cmp.Or(o.ThreadsPerCore, 1)))
}

// Cluster is a running cluster that belongs to one test.
type Cluster struct {
	// Client talks to the login agent, as the user who runs the test.
	Client *client.Client
	// Dir is the directory of quorate dev.
	Dir string
	// Work is where commands, and so jobs, run. Every user may write there.
	Work string

	t       testing.TB
	socket  string
	wrapper []string
}

// Start returns a cluster that takes jobs, and that is taken down when the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	root := TempDir(t)
	c := &Cluster{t: t, Dir: filepath.Join(root, "dev"), Work: filepath.Join(root, "work"), wrapper: options.Wrapper}
	if err := errors.Join(os.Mkdir(c.Work, 0o777), os.Chmod(c.Work, 0o777|os.ModeSticky), linkPrebuilt(c.Dir)); err != nil {
		t.Fatal(err)
	}
	args := []string{
		cmp.Or(options.Quorate, Quorate(t)), "dev", "run", "--dir", c.Dir,
		fmt.Sprint("--controllers=", cmp.Or(options.Controllers, 1)), fmt.Sprint("--nodes=", cmp.Or(options.Nodes, 1)),
	}
	args = append(args, options.size()...)
	if options.Config != "" {
		args = append(args, "--config", c.WriteFile("cluster.yaml", options.Config))
	}
	// The cluster lasts until cat's input is closed, which the death of this process also does.
	args = slices.Concat(c.wrapper, args, []string{"--", "sh", "-c", `echo "$QUORATE_SOCKET"; exec cat`})
	cmd := exec.Command(args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(Environment(), options.Env...), &stderr
	lifeline, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(lifeline.Close(), cmd.Wait()); err != nil {
			t.Errorf("quorate dev run: %v\n%s", err, &stderr)
		}
		if t.Failed() {
			c.dumpLogs()
		}
	})
	socket, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal("the cluster did not start")
	}
	c.socket = strings.TrimSuffix(socket, "\n")
	c.Client = c.Connect("login")
	return c
}

func (c *Cluster) dumpLogs() {
	logs, _ := filepath.Glob(filepath.Join(c.Dir, "*.log"))
	for _, log := range logs {
		text, _ := os.ReadFile(log)
		lines := slices.Collect(strings.Lines(string(text)))
		c.t.Logf("the end of %s:\n%s", filepath.Base(log), strings.Join(lines[max(0, len(lines)-40):], ""))
	}
}

// Socket returns the path of one daemon's local socket.
func (c *Cluster) Socket(daemon string) string {
	return filepath.Join(filepath.Dir(c.socket), daemon+".sock")
}

// Connect returns a client of one daemon's local socket.
func (c *Cluster) Connect(daemon string) *client.Client {
	c.t.Helper()
	sdk, err := client.New(client.WithSocket(c.Socket(daemon)), client.WithPatience(Patience))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

// PID returns the process id of a daemon's latest run, in digits.
func (c *Cluster) PID(daemon string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.Dir, daemon+".pid"))
	if err != nil {
		c.t.Fatal(err)
	}
	pid, _, _ := strings.Cut(string(text), " ")
	return pid
}

// Command prepares one of the cluster's programs, such as sbatch or quorate, to run in Work. Any
// other program takes an absolute path, and finds the cluster's first on its PATH.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	bin := filepath.Join(c.Dir, "bin")
	if !filepath.IsAbs(program) {
		program = filepath.Join(bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = c.Work
	cmd.Env = append(Environment(), "PATH="+bin+":"+os.Getenv("PATH"), "PWD="+c.Work, "QUORATE_SOCKET="+c.socket)
	return cmd
}

// Try runs a Command that may fail.
func (c *Cluster) Try(program string, args ...string) Result {
	c.t.Helper()
	return Execute(c.t, c.Command(program, args...))
}

// Run runs a Command that must succeed, and returns its output without the last newline.
func (c *Cluster) Run(program string, args ...string) string {
	c.t.Helper()
	return c.Try(program, args...).Succeeded(c.t)
}

// Shell runs a line of shell that may fail, as a Command.
func (c *Cluster) Shell(line string) Result {
	c.t.Helper()
	return c.Try("/bin/sh", "-c", line)
}

// Dev runs a subcommand of quorate dev on this cluster, as in Dev("kill", "leader").
func (c *Cluster) Dev(args ...string) string {
	c.t.Helper()
	cmd := c.Command("quorate", slices.Concat([]string{"dev", "--dir", c.Dir}, args)...)
	if len(c.wrapper) > 0 {
		wrapped := exec.Command(c.wrapper[0], slices.Concat(c.wrapper[1:], cmd.Args)...)
		wrapped.Env, wrapped.Dir = cmd.Env, cmd.Dir
		cmd = wrapped
	}
	return Execute(c.t, cmd).Succeeded(c.t)
}

// WriteFile writes an executable file in Work, and returns its path.
func (c *Cluster) WriteFile(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.Work, name)
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// ReadFile returns a file in Work without its last newline, or "" if it does not exist.
func (c *Cluster) ReadFile(name string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.Work, name))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		c.t.Fatal(err)
	}
	return strings.TrimSuffix(string(text), "\n")
}

// AwaitFile waits until a file in Work has content, and returns it as ReadFile does.
func (c *Cluster) AwaitFile(name string) (content string) {
	c.t.Helper()
	Await(c.t, "the file "+name, func() bool {
		content = c.ReadFile(name)
		return content != ""
	})
	return content
}
