package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// markerVariable is in the environment of every process that a Reaper starts. Its value is the
// Reaper's label, a dot, and a secret of the tree's.
const markerVariable = "QUORATE_MARKER"

// processKey names one process for as long as the host is up.
type processKey struct {
	pid   int
	start time.Duration
}

type process struct {
	processKey
	name            string
	parent, session int
	dead            bool // only its exit status is left
	// These include the children that it has reaped.
	user, system time.Duration
	majorFaults  uint64
}

func readProcess(pid int) (process, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	// The fields follow the name, which may itself hold any byte. proc(5) numbers the first of them 3.
	opened, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[closed+1:]))
	if len(fields) < 20 || closed <= opened {
		return process{}, fmt.Errorf("/proc/%d/stat is cut short", pid)
	}
	field := func(number int) int {
		value, _ := strconv.Atoi(fields[number-3])
		return value
	}
	return process{
		processKey: processKey{pid, time.Duration(field(22)) * tick},
		name:       string(stat[opened+1 : closed]),
		parent:     field(4),
		session:    field(6),
		// A process whose first thread has exited shows as a zombie while its other threads run.
		dead:        (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1,
		user:        time.Duration(field(14)+field(16)) * tick,
		system:      time.Duration(field(15)+field(17)) * tick,
		majorFaults: uint64(field(12) + field(13)),
	}, nil
}

// marker returns the marker in the environment that the process was started with, or "".
func (p process) marker() string {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid))
	for entry := range bytes.SplitSeq(environment, []byte{0}) {
		if value, ok := bytes.CutPrefix(entry, []byte(markerVariable+"=")); ok {
			return string(value)
		}
	}
	return ""
}

// cgroups returns the paths of the process's cgroups, a line each.
func (p process) cgroups() string {
	listing, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.pid))
	return string(listing)
}

// uid returns the process's real user id, or -1 if it is gone.
func (p process) uid() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	_, line, _ := bytes.Cut(status, []byte("\nUid:"))
	var uid int
	if _, err := fmt.Sscan(string(line), &uid); err != nil {
		return -1
	}
	return uid
}

// signal sends the signals, unless the process is gone. A process that refuses them is found again by the
// next scan, so there is no error to act on.
func (p process) signal(signals ...syscall.Signal) {
	found, err := os.FindProcess(p.pid) // It holds a descriptor of the process, where the kernel has those.
	if err != nil {
		return
	}
	defer func() { _ = found.Release() }()
	if now, err := readProcess(p.pid); err != nil || now.processKey != p.processKey {
		return
	}
	for _, signal := range signals {
		_ = found.Signal(signal)
	}
}

// table is the host's processes, by their parent's id.
type table map[int][]process

func readTable() (table, error) { return readTableExcept(nil) }

// readTableExcept leaves out the processes with some ids.
func readTableExcept(skipped map[int]bool) (table, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	t := table{}
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && !skipped[pid] {
			if p, err := readProcess(pid); err == nil {
				t[p.parent] = append(t[p.parent], p)
			}
		}
	}
	return t, nil
}

// withDescendants returns the live processes among tops and below them, parents first.
func (t table) withDescendants(tops ...process) []process {
	var live []process
	seen := map[int]bool{}
	for queue := append([]process(nil), tops...); len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if seen[p.pid] {
			continue
		}
		seen[p.pid] = true
		queue = append(queue, t[p.pid]...)
		if !p.dead {
			live = append(live, p)
		}
	}
	return live
}
