package agent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// rebooter runs the site's reboot_program, once for each time that the leader asks.
type rebooter struct{ lastIssued time.Time }

func (r *rebooter) configure(n *node, settings *peer.NodeSettings) {
	issued := settings.GetRebootTime()
	if issued == nil || issued.AsTime().Equal(r.lastIssued) {
		return
	}
	r.lastIssued = issued.AsTime()
	var output wire.Tail
	command := exec.Command(settings.GetConfig().GetRebootProgram())
	command.Env, command.Dir, command.Stdout, command.Stderr = n.planner.siteEnvironment().Strings(), "/", &output, &output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.WaitDelay = time.Second
	n.log.Warn("rebooting", "program", command.Path)
	// The agent does not wait for the program, which may well be waiting for the agent to stop.
	go func() {
		err := command.Run()
		exit, ran := errors.AsType[*exec.ExitError](err)
		killed := ran && !exit.Exited() // The shutdown that the program began may have killed it.
		if err == nil || errors.Is(err, exec.ErrWaitDelay) || killed {
			return
		}
		n.inbox.Put(func() {
			n.reconciler.Drain(fmt.Sprintf("reboot program %s failed (%v)%s", command.Path, err, output.Suffix()))
		})
	}()
}

// fakeBootFile is what a PowerCut leaves in a data directory, in place of the kernel's new boot id.
const fakeBootFile = "power-cut"

func fakeReboot(dataDir string) error {
	err := os.WriteFile(filepath.Join(dataDir, fakeBootFile), []byte("+"+rand.Text()), 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // no agent has run there
	}
	return err
}

func readBootID(dataDir string) (string, error) {
	kernel, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	fake, _ := os.ReadFile(filepath.Join(dataDir, fakeBootFile)) // a real node has none
	return strings.TrimSpace(string(kernel)) + string(fake), err
}
