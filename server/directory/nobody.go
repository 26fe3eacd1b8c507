package directory

import (
	"os"
	"os/exec"
	"syscall"
)

const nobody = 65534

// RunAsNobody makes a command run as nobody, with only a PATH, if it would run as root. It is for commands whose
// arguments a user has chosen.
func RunAsNobody(cmd *exec.Cmd) {
	if os.Geteuid() == 0 {
		cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH")}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
}
