package dev

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/auth"
)

const (
	stateFile = "cluster.json"
	loginName = "login"
	port      = 17817

	// The last byte of each daemon's address: ctl1 has 1, and node1 has nodeBase+1.
	loginByte = 9
	nodeBase  = 10
	maxNodes  = 254 - nodeBase
)

// ErrNoCluster means that a directory holds no cluster.
var ErrNoCluster = errors.New("there is no development cluster")

// Cluster is a development cluster, running or not.
type Cluster struct {
	dir   string // absolute
	state state
}

// state is what cluster.json holds.
type state struct {
	Network     string `json:"network"` // the first three bytes of every address
	Controllers int    `json:"controllers"`
	Nodes       int    `json:"nodes"`
	Size        size   `json:"size"`
	// SocketDir is set if the cluster's own directory is too deep for sockets.
	SocketDir string `json:"socket_dir,omitempty"`
	// Tuning holds the QUORATE_* variables of the last up, so that a daemon starts again as it was.
	Tuning []string `json:"tuning,omitempty"`
}

// size is the hardware that each node claims. A field that is zero is detected.
type size struct {
	CPUs     uint32 `json:"cpus"`
	MemoryMB uint64 `json:"memory_mb"`
	GPUs     uint32 `json:"gpus"`

	Sockets        uint32 `json:"sockets,omitempty"`
	CoresPerSocket uint32 `json:"cores_per_socket,omitempty"`
	ThreadsPerCore uint32 `json:"threads_per_core,omitempty"`
}

// DefaultDir returns the cluster whose copy of quorate is the running program, or else .dev. In a shell whose PATH
// points at a cluster, commands therefore apply to that cluster.
func DefaultDir() string {
	if program, err := os.Executable(); err == nil {
		dir := filepath.Dir(filepath.Dir(program))
		if _, err := Open(dir); err == nil {
			return dir
		}
	}
	return ".dev"
}

// Open returns the cluster in a directory.
func Open(dir string) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	return c, c.load()
}

func (c *Cluster) load() error {
	text, err := os.ReadFile(c.path(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w in %s", ErrNoCluster, c.dir)
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &c.state); err != nil {
		return fmt.Errorf("%s: %w", c.path(stateFile), err)
	}
	if net.ParseIP(c.state.Network+".1") == nil || c.state.Controllers < 1 {
		return fmt.Errorf("%s does not describe a development cluster", c.path(stateFile))
	}
	return nil
}

func (c *Cluster) save() error {
	text, err := json.MarshalIndent(c.state, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(c.path(stateFile), strings.NewReader(string(text)+"\n"), 0o644)
}

// lock keeps other commands from starting or stopping daemons until the result is closed.
func (c *Cluster) lock() (*os.File, error) {
	dir, err := os.Open(c.dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", c.dir, err), dir.Close())
	}
	return dir, nil
}

// Dir returns the absolute path of the cluster's directory.
func (c *Cluster) Dir() string { return c.dir }

// Environment returns the variables that point commands at the cluster, as NAME=value.
func (c *Cluster) Environment() []string {
	return []string{c.searchPath(), "QUORATE_SOCKET=" + c.socket(loginName)}
}

func (c *Cluster) searchPath() string {
	return "PATH=" + c.path("bin") + ":" + cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin")
}

func (c *Cluster) path(name ...string) string {
	return filepath.Join(c.dir, filepath.Join(name...))
}

func (c *Cluster) socket(name string) string {
	return filepath.Join(cmp.Or(c.state.SocketDir, c.dir), name+".sock")
}

// daemon is one member of a cluster.
type daemon struct {
	auth.Host
	address string
}

// daemons returns the controllers, the login agent and the nodes, in that order.
func (c *Cluster) daemons() []daemon {
	var all []daemon
	add := func(name string, role auth.Role, lastByte int) {
		all = append(all, daemon{auth.Host{Name: name, Role: role}, fmt.Sprintf("%s.%d:%d", c.state.Network, lastByte, port)})
	}
	for i := range c.state.Controllers {
		add("ctl"+strconv.Itoa(i+1), auth.RoleController, i+1)
	}
	add(loginName, auth.RoleLogin, loginByte)
	for i := range c.state.Nodes {
		add("node"+strconv.Itoa(i+1), auth.RoleNode, nodeBase+i+1)
	}
	return all
}

func (c *Cluster) daemon(name string) (daemon, error) {
	var names []string
	for _, d := range c.daemons() {
		if d.Name == name {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return daemon{}, fmt.Errorf("there is no daemon %q; the cluster has %s", name, hostlist.Compress(names))
}
