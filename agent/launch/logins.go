package launch

import (
	"errors"
	"sync"
	"time"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
)

// The pause between two looks at an attempt's logins doubles from the first of these to the second.
const firstLook, slowestLook = 20 * time.Millisecond, 30 * time.Second

// ErrLoginsEnded refuses a login to an attempt that is ending.
var ErrLoginsEnded = errors.New("the job has ended")

// logins is the ssh sessions that have joined an attempt on this node. They share a subgroup, named ssh.
type logins struct {
	mu        sync.Mutex
	processes proc.Adopted
	cgroup    *cgroup.Group // nil before the first, and if the attempt is not confined
	follower  *time.Timer   // nil before the first
	pause     time.Duration
	ended     bool
}

// Adopt makes a running process, and all that it starts, part of the attempt. SetUp must have returned.
func (l *Launcher) Adopt(pid int) (err error) {
	s := &l.logins
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return ErrLoginsEnded
	}
	if s.cgroup == nil {
		s.cgroup, err = l.cgroup.Subgroup("ssh", 0)
		if err != nil {
			return err
		}
	}
	if err := s.processes.Add(pid); err != nil {
		return err
	}
	if s.follower == nil {
		s.follower = time.AfterFunc(slowestLook, s.follow)
	}
	s.pause = firstLook
	s.follower.Reset(s.pause)
	return s.gather()
}

// gather puts every process of the logins in their cgroup.
func (s *logins) gather() error {
	live, err := s.processes.Live(s.cgroup.Members())
	if len(live) == 0 {
		s.follower.Stop()
	}
	return errors.Join(err, s.cgroup.Gather(live))
}

// follow notes the processes that the logins have started, and takes back any that has been moved to another cgroup. pam_systemd
// moves a session just after it is admitted, so the looks come quickly at first. Later they are rare, since each reads all of /proc.
func (s *logins) follow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.pause = min(2*s.pause, slowestLook)
		s.follower.Reset(s.pause)
		_ = s.gather() // The next look tries again.
	}
}

// KillLogins refuses new logins, and sends SIGKILL to the processes of those that there are. It reports whether it found none.
func (l *Launcher) KillLogins() (gone bool) {
	s := &l.logins
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.cgroup.Close()
	found, err := s.processes.Kill(s.cgroup.Members())
	return found == 0 && err == nil
}
