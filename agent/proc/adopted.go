package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
)

// Adopted is processes that some other program started, such as sshd, and all that descends from them. The zero value is empty.
//
// Their orphans do not come to this process. One is found if an earlier scan has seen it, if it is in a session whose leader has
// been seen, if the caller names it, or if it has the audit session that pam_loginuid gave its login. No user can leave that.
type Adopted struct {
	mu     sync.Mutex
	known  map[processKey]bool // what the last scan found; true for one that was given to Add
	logins []string            // audit sessions
}

// noLogin is the audit session of a process that belongs to no login.
const noLogin = "4294967295"

// login returns the process's audit session, or "" if it has none.
func login(pid int) string {
	id, _ := os.ReadFile(fmt.Sprintf("/proc/%d/sessionid", pid))
	if id := string(bytes.TrimSpace(id)); id != noLogin {
		return id
	}
	return ""
}

// Add adopts a live process. It refuses this process and its ancestors, which include whoever inherits the host's orphans.
func (a *Adopted) Add(pid int) error {
	for own := os.Getpid(); own > 0; {
		if pid == own || pid == 1 {
			return fmt.Errorf("process %d is no ssh session", pid)
		}
		ancestor, _ := readProcess(own) // One that is gone has no parent.
		own = ancestor.parent
	}
	p, err := readProcess(pid)
	if err != nil {
		return fmt.Errorf("process %d has ended", pid)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.known == nil {
		a.known = map[processKey]bool{}
	}
	a.known[p.processKey] = true
	return nil
}

// Live returns the ids of those that live, given some that are known to be among them.
func (a *Adopted) Live(some []int) ([]int, error) {
	live, err := a.scan(some)
	pids := make([]int, len(live))
	for i, p := range live {
		pids[i] = p.pid
	}
	return pids, err
}

// Kill sends SIGKILL to those that live, given some that are known to be among them, and returns how many it found.
func (a *Adopted) Kill(some []int) (int, error) {
	live, err := a.scan(some)
	for _, p := range live {
		p.signal(syscall.SIGKILL)
	}
	return len(live), err
}

func (a *Adopted) scan(some []int) ([]process, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.known) == 0 && len(a.logins) == 0 && len(some) == 0 {
		return nil, nil
	}
	t, err := readTable()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var all []process
	for _, children := range t {
		all = append(all, children...)
	}
	leaders := map[int]bool{}
	for key := range a.known {
		leaders[key.pid] = true
	}
	for _, p := range all {
		added, known := a.known[p.processKey]
		if !known {
			delete(leaders, p.pid) // The id has been reused, so its old session is empty.
		}
		if added {
			a.noteLogin(p)
		}
	}
	tops := slices.DeleteFunc(all, func(p process) bool {
		_, known := a.known[p.processKey]
		return !known && !leaders[p.session] && !slices.Contains(some, p.pid) && (len(a.logins) == 0 || !slices.Contains(a.logins, login(p.pid)))
	})
	live, known := t.withDescendants(tops...), map[processKey]bool{}
	for _, p := range live {
		known[p.processKey] = a.known[p.processKey]
	}
	a.known = known
	return live, nil
}

// noteLogin leaves out an audit session that the process has only inherited, as from an administrator who started sshd by hand.
func (a *Adopted) noteLogin(p process) {
	id := login(p.pid)
	if id == "" || p.parent == 1 || slices.Contains(a.logins, id) {
		return
	}
	if inherited, err := os.ReadFile(fmt.Sprintf("/proc/%d/sessionid", p.parent)); err == nil && string(bytes.TrimSpace(inherited)) != id {
		a.logins = append(a.logins, id)
	}
}
