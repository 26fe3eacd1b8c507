package proc

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/agent/proc/starter"
)

// memory is what one process holds, in bytes.
type memory struct {
	pid, parent    int
	resident, peak uint64
	virtual        uint64
	code           uint64 // the size of its program and libraries
	mappedData     uint64 // the part of resident that is cached files, beyond code
}

var errNoMemory = errors.New("the process has exited")

func readMemory(pid int) (memory, error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return memory{}, err
	}
	kib := func(key string) uint64 { return valueOf(status, key) << 10 }
	m := memory{pid: pid, resident: kib("VmRSS"), peak: kib("VmHWM"), virtual: kib("VmSize"), code: kib("VmExe") + kib("VmLib")}
	if m.virtual == 0 {
		return memory{}, errNoMemory
	}
	files := min(kib("RssFile"), m.resident)
	m.mappedData = files - min(files, m.code)
	return m, nil
}

// awaitsExec reports whether a root still has the memory of this process or of a starter. A start returns once the exec has
// closed the root's descriptors, and on Debian's Linux 6.1 its memory may not have been replaced by then.
func awaitsExec(pid int) bool {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // It is empty during the rest of the exec, and after an exit.
	args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	return len(line) == 0 || slices.Equal(args, os.Args) || starter.Matches(args)
}

// withoutBorrowers leaves out the children of vfork, which show their parents' memory as their own until they exec.
func withoutBorrowers(held []memory) []memory {
	byPID := make(map[int]memory, len(held))
	for _, m := range held {
		byPID[m.pid] = m
	}
	return slices.DeleteFunc(held, func(m memory) bool {
		parent := byPID[m.parent]
		return m.virtual == parent.virtual && m.resident == parent.resident
	})
}

// heldTogether returns the memory of several processes, with each page that they share counted once. It returns zero if one of
// them exits meanwhile, since its share of those pages then passes to the others.
func heldTogether(held []memory) (sum uint64) {
	for _, m := range held {
		own := m.resident - m.mappedData
		// Only root can read this file of a process that may not be traced. Pss_File is missing before Linux 5.3.
		if rollup, err := os.ReadFile("/proc/" + strconv.Itoa(m.pid) + "/smaps_rollup"); err == nil {
			share, files := valueOf(rollup, "Pss")<<10, valueOf(rollup, "Pss_File")<<10
			own = min(own, share-min(share, files)+min(files, m.code))
		}
		sum += own
	}
	// A small process, such as a shell's sleep, has too little to pass on to matter.
	for _, m := range held {
		if _, err := readMemory(m.pid); err != nil && m.resident > sum/16 {
			return 0
		}
	}
	return sum
}

// readIO takes a process's file io, which also counts the children that it has reaped.
func readIO(file *os.File) (read, written uint64) {
	counters, _ := io.ReadAll(file) // A process that is gone has none.
	return valueOf(counters, "rchar"), valueOf(counters, "wchar")
}

// valueOf returns the number in a line "key: 12 kB", or zero if there is none.
func valueOf(listing []byte, key string) uint64 {
	_, rest, _ := strings.Cut("\n"+string(listing), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(line, "kB")), 10, 64)
	return value
}
