package proc

import (
	"bytes"
	"os"
	"strconv"
	"sync"
)

const (
	oomScoreFile = "/proc/self/oom_score_adj"
	// protectedScore makes a process the OOM killer's last choice. At -1000 it could not be chosen even if it
	// held all of the host's memory.
	protectedScore = "-999"
)

// ProtectFromOOM asks the kernel to kill other processes first when the host runs out of memory. It takes
// CAP_SYS_RESOURCE. Children inherit the protection, unless it is suspended while they start.
func ProtectFromOOM() error {
	return os.WriteFile(oomScoreFile, []byte(protectedScore), 0)
}

// suspension counts the callers that have suspended the protection, and holds the score to go back to.
var suspension struct {
	sync.Mutex
	callers int
	score   []byte // nil if there was no protection
}

// SuspendOOMProtection gives this process an ordinary score until resume is called, for a child to inherit.
// There is no other moment to set the child's score: Go can run nothing between fork and exec, and after the exec the child
// could have forked already. The kernel also keeps a child that inherits the score from lowering it again.
func SuspendOOMProtection() (resume func()) {
	suspension.Lock()
	defer suspension.Unlock()
	suspension.callers++
	if suspension.callers == 1 {
		suspension.score = nil
		text, _ := os.ReadFile(oomScoreFile) // Without the file there is no protection.
		score, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
		if score < 0 && os.WriteFile(oomScoreFile, []byte("0"), 0) == nil {
			suspension.score = text
		}
	}
	return func() {
		suspension.Lock()
		defer suspension.Unlock()
		suspension.callers--
		if suspension.callers == 0 && suspension.score != nil {
			_ = os.WriteFile(oomScoreFile, suspension.score, 0) // Whoever could set it can set it again.
		}
	}
}
