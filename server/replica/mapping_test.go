package replica

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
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
	for _, size := range []int{1 << 10, 1 << 20} {
		log := newTestLog(t)
		count := 3 * mostMapped / max(size, leastMapped)
		log.add(1, count, size)
		for index := range uint64(count) {
			must(t, log.disk.GetLog(index+1, new(raft.Log)))
			if (index+2)%uint64(count/3) != 0 {
				continue
			}
			if resident := residentKB(t, log.disk.file.path) << 10; resident > mostMapped+4*size {
				t.Fatalf("%d bytes of the log are resident after reading %d entries of %d", resident, index+1, size)
			}
		}
		must(t, log.disk.file.GetLog(1, new(raft.Log)))
		must(t, log.DeleteRange(1, 10))
		if resident := residentKB(t, log.disk.file.path); resident > 256 {
			t.Errorf("%d kB of the log are resident after a compaction", resident)
		}
	}
}
