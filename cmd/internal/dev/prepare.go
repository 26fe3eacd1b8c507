package dev

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/quorate/quorate/agent/step/pmix"
	"github.com/quorate/quorate/cmd/internal/slurm"
	"github.com/quorate/quorate/rpc/peer"
)

const slurmProgram = "quorate-slurm"

// chooseNetwork picks a /24 of loopback in which no other cluster runs.
func (c *Cluster) chooseNetwork() (err error) {
	for range 20 {
		c.state.Network = fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
		err = c.addressesFree()
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("find free addresses on loopback: %w", err)
}

func (c *Cluster) addressesFree() error {
	for _, d := range c.daemons() {
		for _, address := range []string{d.address, peer.RaftAddress(d.address), peer.GossipAddress(d.address)} {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			if err := listener.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseSocketDir finds a short path for the sockets, if the cluster's own directory is not one.
func (c *Cluster) chooseSocketDir() (err error) {
	if len(c.path(fmt.Sprintf("node%d.sock", maxNodes))) <= peer.MaxSocketPath {
		c.state.SocketDir = ""
		return nil
	}
	if c.ownsSocketDir() {
		return nil
	}
	// Use /tmp, because a long $TMPDIR may be why the cluster's path is too long.
	c.state.SocketDir, err = os.MkdirTemp("/tmp", "quorate-sockets-")
	if err != nil {
		return err
	}
	return os.Chmod(c.state.SocketDir, 0o755)
}

// ownsSocketDir reports whether the sockets' directory still exists and is this user's. Once it has been removed,
// anyone may make another of that name.
func (c *Cluster) ownsSocketDir() bool {
	info, err := os.Lstat(c.state.SocketDir)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && int(stat.Uid) == os.Geteuid()
}

// admitUsers lets every local user into the directory of a cluster that root starts, and warns if a
// directory above still keeps them out.
func (c *Cluster) admitUsers(warnings io.Writer) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(c.dir)
	if err != nil {
		return err
	}
	for above := c.dir; above != "/"; {
		above = filepath.Dir(above)
		if info, err := os.Stat(above); err == nil && info.Mode()&0o001 == 0 {
			fmt.Fprintf(warnings, "quorate: warning: other users cannot enter %s, so they cannot use this cluster\n", above)
			break
		}
	}
	return os.Chmod(c.dir, info.Mode()|0o011)
}

// installPrograms fills bin, so that a rebuild of the originals does not change a running cluster.
func (c *Cluster) installPrograms() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := makePublicDir(c.path("bin")); err != nil {
		return err
	}
	if err := copyProgram(filepath.Join(filepath.Dir(self), slurmProgram), c.path("bin", slurmProgram)); err != nil {
		return fmt.Errorf("%s must be beside %s (make build makes both): %w", slurmProgram, self, err)
	}
	// Only jobs that use PMIx need this one, and they are told if it is missing.
	if err := copyProgram(filepath.Join(filepath.Dir(self), pmix.Program), c.path("bin", pmix.Program)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range slurm.Links() {
		if err := os.Symlink(slurmProgram, c.path("bin", name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return copyProgram(self, c.path("bin", "quorate"))
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	original, err := source.Stat()
	if err != nil {
		return err
	}
	if target, err := os.Stat(to); err == nil && os.SameFile(original, target) {
		return nil
	}
	return replaceFile(to, source, 0o755)
}

// makePublicDir makes a directory that all may enter, whatever the umask.
func makePublicDir(path string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

// replaceFile puts a file in place in one step, so that no one reads or runs half of it.
func replaceFile(path string, content io.Reader, mode fs.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, content)
	if err := errors.Join(err, temp.Chmod(mode), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return os.Rename(temp.Name(), path)
}
