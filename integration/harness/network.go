package harness

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Network is a switch with hosts on it, all made of namespaces. Nothing in it can reach this machine's
// network, and all of it ends with the test or the test's process. It needs root, iproute2 and util-linux.
type Network struct {
	// Home is /home on every host.
	Home string

	t       testing.TB
	dir     string
	bridges namespaces
	hosts   []*Host
}

// Host has its own name, address and processes. Its /run is empty, and its /etc, /usr and /var are
// copies of this machine's whose changes are kept in memory. Other directories are this machine's.
type Host struct {
	Name, Address string
	namespaces
	port string // its port on the switch
}

// NewNetwork returns a network without hosts.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	n := &Network{t: t, dir: TempDir(t), Home: TempDir(t)}
	n.bridges = unshare(t, `for bridge in main apart; do ip link add $bridge up type bridge; done`)
	n.writeHostsFile()
	return n
}

const bootHost = `
hostname "$1"
ip link set lo up
mount -t tmpfs -o mode=755 layers /run
for dir in /etc /usr /var; do
	mkdir -p /run/upper$dir /run/work$dir
	mount -t overlay -o lowerdir=$dir,upperdir=/run/upper$dir,workdir=/run/work$dir overlay $dir
done
mount -t tmpfs -o mode=755 run /run
mount --bind "$2" /etc/hosts
mount --bind "$3" /home`

// AddHost adds a host, which every other finds by name. There may be 254.
func (n *Network) AddHost(name string) *Host {
	n.t.Helper()
	number := len(n.hosts) + 1
	h := &Host{Name: name, Address: fmt.Sprint("192.0.2.", number), port: fmt.Sprint("port", number)}
	h.namespaces = unshare(n.t, bootHost, name, filepath.Join(n.dir, "hosts"), n.Home)
	// Only the switch's network is entered, since the host's pid has no meaning among its processes.
	cable := exec.Command("nsenter", "--target", n.bridges.pid, "--net",
		"ip", "link", "add", h.port, "up", "master", "main", "type", "veth", "peer", "name", "eth0", "netns", h.pid)
	Execute(n.t, cable).Succeeded(n.t)
	h.Run("ip address add " + h.Address + "/24 dev eth0 && ip link set eth0 up")
	n.hosts = append(n.hosts, h)
	n.writeHostsFile()
	return h
}

func (n *Network) writeHostsFile() {
	n.t.Helper()
	lines := "127.0.0.1 localhost\n"
	for _, h := range n.hosts {
		lines += h.Address + " " + h.Name + "\n"
	}
	if err := os.WriteFile(filepath.Join(n.dir, "hosts"), []byte(lines), 0o644); err != nil {
		n.t.Fatal(err)
	}
}

// Partition silently drops every packet between these hosts and the rest. It replaces any earlier
// partition, so with no hosts it heals the network.
func (n *Network) Partition(apart ...*Host) {
	n.t.Helper()
	for _, h := range n.hosts {
		bridge := "main"
		if slices.Contains(apart, h) {
			bridge = "apart"
		}
		n.bridges.Run("ip link set " + h.port + " master " + bridge)
	}
}

// namespaces are those of one process, which is the first of its pid namespace. When its input is
// closed it exits, and the kernel kills whatever else runs there.
type namespaces struct {
	t   testing.TB
	pid string
}

// unshare makes namespaces, and runs a script in them to set them up.
func unshare(t testing.TB, script string, args ...string) namespaces {
	t.Helper()
	// With SIGCHLD ignored, orphans leave no zombies.
	script = "mount --make-rprivate /; mount -t proc proc /proc\n" + script + "\necho ready; exec env --ignore-signal=CHLD cat"
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = "/", hostEnvironment, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	lifeline, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatalf("make namespaces, which takes root: %v", err)
	}
	t.Cleanup(func() {
		if err := errors.Join(lifeline.Close(), cmd.Wait()); err != nil {
			t.Errorf("set up namespaces: %v\n%s", err, &stderr)
		}
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal("the namespaces could not be set up")
	}
	return namespaces{t, fmt.Sprint(cmd.Process.Pid)}
}

var hostEnvironment = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"}

// Command prepares a line of shell to run there, as root, in / and with a bare environment.
func (s namespaces) Command(line string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--target", s.pid, "--net", "--uts", "--mount", "--pid", "sh", "-c", line)
	cmd.Env = slices.Clone(hostEnvironment)
	return cmd
}

// Try runs a Command that may fail.
func (s namespaces) Try(line string) Result {
	s.t.Helper()
	return Execute(s.t, s.Command(line))
}

// Run runs a Command that must succeed, and returns its output without the last newline.
func (s namespaces) Run(line string) string {
	s.t.Helper()
	return s.Try(line).Succeeded(s.t)
}

// Path returns the path by which this process reaches a file there.
func (s namespaces) Path(file string) string { return filepath.Join("/proc", s.pid, "root", file) }
