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
		log.disk.dropMappedPages()
		// The kernel decides how many pages a read maps, so the test checks how often they are all dropped.
		for read := 1; read <= count; read++ {
			must(t, log.disk.GetLog(uint64(read), new(raft.Log)))
			if period := count / 3; read%period == period-1 || read%period == 0 {
				if resident := residentKB(t, log.disk.file.path); (resident <= 256) != (read%period == 0) {
					t.Fatalf("%d kB of the log are resident after reading %d entries of %d bytes", resident, read, size)
				}
			}
		}
		must(t, log.disk.file.GetLog(1, new(raft.Log)))
		must(t, log.DeleteRange(1, 10))
		if resident := residentKB(t, log.disk.file.path); resident > 256 {
			t.Errorf("%d kB of the log are resident after a compaction", resident)
		}
	}
}
