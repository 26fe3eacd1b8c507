package replica

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/server/stall"
)

// residentKB returns how much of a file that this process has mapped is resident.
func residentKB(t *testing.T, path string) (kilobytes int) {
	t.Helper()
	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(mappings), path+"\n")
	_, rest, _ = strings.Cut(rest, "Rss:")
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		t.Fatalf("%s is not mapped: %v", path, err)
	}
	return kilobytes
}

func TestTheLogDoesNotStayInResidentMemory(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	files, err := createDisk(dir, "cluster", "member")
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	log := strictDisk{files, new(stall.Watch), slog.New(slog.DiscardHandler)}
	appendEntries := func(first, last uint64) {
		var entries []*raft.Log
		for index := first; index <= last; index++ {
			entries = append(entries, &raft.Log{Index: index, Data: make([]byte, 1024)})
		}
		_ = log.StoreLogs(entries) // A strictDisk exits instead of failing.
	}
	readAll := func(first, last uint64) {
		for index := first; index <= last; index++ {
			if err := files.GetLog(index, new(raft.Log)); err != nil {
				t.Fatal(err)
			}
		}
		if size := residentKB(t, files.path); size < 1024 {
			t.Fatalf("reading the log made only %d kB of it resident", size)
		}
	}

	appendEntries(1, unmapEvery-1)
	readAll(1, unmapEvery-1)
	appendEntries(unmapEvery, unmapEvery)
	if size := residentKB(t, files.path); size > 256 {
		t.Errorf("%d kB of the log are resident after %d entries", size, unmapEvery)
	}
	readAll(1, unmapEvery)
	_ = log.DeleteRange(1, 10)
	if size := residentKB(t, files.path); size > 256 {
		t.Errorf("%d kB of the log are resident after a compaction", size)
	}
}
